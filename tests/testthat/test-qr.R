expect_same_qr <- function(x, ..., tolerance = 1e-10) {
  testthat::expect_equal(
    without_noise(gpuQr(x, ...)),
    without_noise(qr(x, ...)),
    tolerance = tolerance
  )
}

test_devices("tall, square and wide matrices equal qr's", {
  shapes <- list(
    c(1, 1),
    c(1, 4),
    c(4, 1),
    c(10, 31),
    c(33, 33),
    c(1000, 100),
    c(65, 63),
    c(700, 600),
    c(0, 3),
    c(3, 0)
  )
  for (shape in shapes) {
    expect_same_qr(gaussian_matrix(shape[1], shape[2]))
  }
  expect_identical(gpuLastRun()$device, device)
  expect_same_qr(longley)
  expect_same_qr(scale(USArrests))
  expect_same_qr(matrix(c(3L, 1L, 4L, 1L, 5L, 9L), 3))
})

test_devices("columns move by qr's rule", {
  for (trial in 1:30) {
    rows <- sample(c(5, 12, 80), 1)
    x <- gaussian_matrix(rows, 14)
    colnames(x) <- letters[1:14]
    for (col in sample(14, sample(8, 1))) {
      x[, col] <- x[, seq_len(col - 1), drop = FALSE] %*% rbinom(col - 1, 1, 0.5)
    }
    expect_same_qr(x)
  }
  expect_same_qr(matrix(0, 4, 3))
  expect_same_qr(gaussian_matrix(9, 8), tol = 0.7)
  expect_identical(gpuQr(outer(1990:2020, 0:3, "^"))$rank, 3L)
})

test_devices("signs are qr's for triangular input and signed zeros", {
  upper <- gaussian_matrix(6, 6) * upper.tri(diag(6), TRUE)
  for (x in list(
    diag(4),
    upper,
    rbind(upper, 0),
    upper[1:3, ],
    cbind(c(-0, 1, 2), 1:3),
    cbind(c(0, 1, 2), 1:3)
  )) {
    expect_same_qr(x)
  }
})

test_devices("scaling does not change the rank", {
  x <- gaussian_matrix(50, 3)
  for (scales in list(c(1e-12, 1, 1e6), c(1e-170, 1, 1e170))) {
    scaled <- x %*% diag(scales)
    expect_identical(gpuQr(scaled)$rank, 3L)
    expect_equal(qr.Q(gpuQr(scaled)), qr.Q(qr(scaled)))
  }
})

test_devices("float32 keeps the rank and five digits", {
  x <- gaussian_matrix(300, 20)
  expect_equal(gpuQr(x, useSingle = TRUE), qr(x), tolerance = 1e-4)
  expect_identical(gpuQr(cbind(x, x[, 1] + 1e-6 * rnorm(300), x[, 2]), useSingle = TRUE)$rank, 21L)
})

test_devices("a matrix too large for one library call is factored in parts", devices = "cpu", {
  skip_on_cran()
  x <- gaussian_matrix(4500, 1700)
  y <- rnorm(4500)
  expect_equal(qr.coef(gpuQr(x), y), drop(solve(base::crossprod(x), base::crossprod(x, y))))
})

test_devices("tall matrices are factored in tiles under a memory cap", devices = "gpu", {
  x <- gaussian_matrix(3001, 12)
  local_device_memory(3e4)
  expect_same_qr(x)
  expect_match(gpuLastRun()$reason, "tiles")
  expect_same_qr(cbind(x[, 1:5], x[, 2] - x[, 3], x[, 6:12]))
  expect_error(gpuQr(gaussian_matrix(100, 100)), class = "gpurs_error_memory")
})

test_devices("the column with a missing value is named", {
  x <- as.matrix(trees)
  for (bad in c(NA, Inf)) {
    expect_input_error(gpuQr(replace(x, 40, bad)), "column 2 \\(\"Height\"\\)")
  }
  expect_input_error(gpuQr(replace(t(x), 90, NaN)), "column 30")
})

test_devices("a very wide matrix is factored in parts", {
  for (rows in c(1, 3)) {
    x <- gaussian_matrix(rows, 3e5)
    ours <- gpuQr(x)
    expect_identical(ours$rank, as.integer(rows))
    picks <- c(1:4, 2e5, 3e5)
    expect_equal(ours$qr[, picks, drop = FALSE], qr(x[, picks, drop = FALSE])$qr)
  }
})

test_devices("a very tall matrix is factored in parts", {
  skip_on_cran()
  x <- cbind(c(1, numeric(14e5 - 1)), matrix(runif(14e5 * 11), ncol = 11))
  y <- x[, 2:5] + runif(14e5)
  expect_same_fit(gpuLm.fit(x, y), lm.fit(x, y))
})
