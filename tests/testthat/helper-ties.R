# Matrices in which a last digit decides something.
tied_kinds <- c("scores", "binary", "decimals", "rescaled", "normal")

tied_matrix <- function(rows, cols, kind = sample(tied_kinds, 1)) {
  count <- rows * cols
  values <- switch(
    kind,
    scores = sample(5, count, TRUE),
    binary = rbinom(count, 1, 0.3),
    decimals = round(rnorm(count), 1) + 1e6,
    rescaled = sample(4, count, TRUE) * 10^sample(c(-300, -170, -3, 160, 307), 1),
    normal = rnorm(count)
  )
  matrix(values, rows, cols)
}

# The same with some missing or infinite values, or a constant column.
awkward_matrix <- function(rows, cols) {
  x <- tied_matrix(rows, cols)
  odd <- sample(list(NULL, NULL, NA, NaN, c(Inf, -Inf)), 1)[[1]]
  x[sample(length(x), length(odd) * ceiling(length(x) / 40))] <- odd %or% 0
  x[, if (runif(1) < 0.2) sample(cols, 1)] <- 0.1
  x
}

# expect_identical() takes NA for NaN.
expect_same_bits <- function(ours, theirs, label = NULL) {
  testthat::expect_identical(ours, theirs, label = label)
  testthat::expect_true(identical(ours, theirs), label = label)
}

# The sign of each column of `ours` beside that of `theirs`.
relative_signs <- function(ours, theirs) sign(colSums(ours * theirs))

# Which of R's eigenvectors keep their signs when the last digits of the matrix change.
stable_eigenvectors <- function(a, trials = 12) {
  expected <- eigen(a, TRUE)$vectors
  agrees <- replicate(trials, {
    nudged <- a * (1 + sample(-1:1, length(a), TRUE) * .Machine$double.eps)
    relative_signs(eigen(nudged, TRUE)$vectors, expected) > 0
  })
  rowSums(!agrees) == 0
}
