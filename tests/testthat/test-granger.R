granger_by_lmtest <- function(x, y, lag, column) {
  testthat::skip_if_not_installed("lmtest")
  test <- function(i, j) {
    if (identical(x[, i], y[, j])) NA else lmtest::grangertest(y[, j], x[, i], lag)[2, column]
  }
  outer(seq_len(ncol(x)), seq_len(ncol(y)), Vectorize(test))
}

test_devices("every pair equals grangertest", {
  x <- apply(gaussian_matrix(80, 3), 2, cumsum) + 100
  y <- cbind(
    c(0, x[-80, 1]) + rnorm(80),
    x[, 2] + 1e-3 * rnorm(80),
    round(rnorm(80)),
    c(100, x[-1, 3] + 1e-3 * rnorm(79))[c(2:80, 1)]
  )
  for (lag in c(1, 3, 7)) {
    result <- gpuGranger(x, y, lag)
    expect_equal(
      result$fStatistics / granger_by_lmtest(x, y, lag, "F"),
      matrix(1, 3, 4),
      tolerance = 1e-7
    )
    expect_equal(result$pValues, granger_by_lmtest(x, y, lag, "Pr(>F)"), tolerance = 1e-7)
  }
  expect_identical(gpuLastRun()$device, device)
  returns <- unclass(diff(log(EuStockMarkets)))
  expected <- granger_by_lmtest(returns, returns, 2, "F")
  diag(expected) <- 0
  dimnames(expected) <- list(colnames(returns), colnames(returns))
  expect_equal(gpuGranger(returns, lag = 2)$fStatistics, expected)
})

test_devices("collinear series give NA, and bad ones an error", {
  x <- rnorm(30)
  expect_identical(c(gpuGranger(x, cbind(1, 2 * x, 1:30), 2)$fStatistics), rep(NA_real_, 3))
  expect_identical(c(gpuGranger(rep(1, 30), x, 1)$pValues), NA_real_)
  expect_input_error(gpuGranger(gaussian_matrix(10, 2), lag = 3), "at least 11 rows")
  expect_input_error(gpuGranger(c(x, NA), lag = 1), "missing")
  expect_input_error(gpuGranger(x, lag = 0), "lag")
  expect_input_error(gpuGranger(x), "lag")
})
