# A hundred steps of power iteration on a resident matrix of 1e6 rows and 5e7 non-zeros.
source("bench/sparse-matrices.R", local = TRUE)
a <- spread_evenly(rep(50, 1e6), 1e6)
iterate <- function(a, v) {
  for (step in 1:100) {
    v <- a %*% v
    v <- v / sqrt(sum(v^2))
  }
  as.vector(v)
}
kept <- gpuMatrix(a)
start <- gpuMatrix(rep(1, 1e6))
is_eigenvector <- function(v) {
  image <- as.vector(a %*% v)
  agrees(image / sqrt(sum(image^2)), v)
}
measure("power iteration 5e7", function() iterate(kept, start), is_eigenvector, function() {
  iterate(a, rep(1, 1e6))
})
