# A hundred steps of power iteration on a resident matrix of 1e6 rows and 5e7 non-zeros.
source("bench/sparse-matrices.R", local = TRUE)
a <- spread_evenly(rep(50, 1e6), 1e6)
iterate <- function(a, v, normalise) {
  for (step in 1:100) {
    v <- normalise(a %*% v)
  }
  as.vector(v)
}
kept <- gpuMatrix(a)
start <- gpuMatrix(rep(1, 1e6))
is_eigenvector <- function(v) {
  image <- as.vector(a %*% v)
  agrees(image / sqrt(sum(image^2)), v)
}

# As in CuPy, the norm can stay on the card. sum() brings it to R, and so waits at every step.
by_product <- function(v) v %*% crossprod(v)^-0.5
by_sum <- function(v) v / sqrt(sum(v^2))
measure(
  "power iteration 5e7",
  function() iterate(kept, start, by_product),
  is_eigenvector,
  function() iterate(a, rep(1, 1e6), by_sum)
)
measure("the same, with sum()", function() iterate(kept, start, by_sum), is_eigenvector)
