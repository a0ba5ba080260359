# `dense` is the matrix as centred and scaled.
expect_leading <- function(found, dense, k, tol = 1e-5) {
  values <- svd(dense, 0, 0)$d
  allowed <- tol * values[seq_len(k)] + 1e-13 * values[1]
  testthat::expect_true(all(abs(found$d - values[seq_len(k)]) <= allowed))
  residuals <- rbind(
    dense %*% found$v - sweep(found$u, 2, found$d, "*"),
    crossprod(dense, found$u) - sweep(found$v, 2, found$d, "*")
  )
  testthat::expect_true(all(sqrt(colSums(residuals^2)) <= 3 * max(allowed)))
  testthat::expect_equal(
    c(crossprod(found$u), crossprod(found$v)),
    c(diag(k), diag(k)),
    tolerance = 1e-11
  )
}

test_devices("dense, resident and sparse matrices give svd()'s leading values", {
  skip_if_not_installed("Matrix")
  for (round in local_rounds(24)) {
    shape <- sample(c(3, 12, 90, 260), 2, TRUE)
    x <- gaussian_matrix(shape[1], shape[2]) * rbinom(prod(shape), 1, 0.3)
    x[1, ] <- seq_len(shape[2]) / shape[2]
    k <- min(sample(c(1, 4, 15), 1), shape)
    center <- sample(list(FALSE, TRUE, rnorm(shape[2])), 1)[[1]]
    scale <- sample(list(FALSE, TRUE, runif(shape[2]) + 0.5), 1)[[1]]
    tol <- sample(c(1e-3, 1e-5, 1e-10), 1)
    given <- if (round %% 2) Matrix::Matrix(x, sparse = TRUE) else x
    given <- if (round %% 3) given else gpuMatrix(given)
    found <- gpuIrlba(given, k, tol = tol, center = center, scale = scale)
    expect_identical(gpuLastRun()$device, device)
    expect_leading(found, scale(x, center, scale), k, tol)
  }
})

test_devices("equal, close and zero values are all found, at any size", {
  rest <- seq(5, 1, length.out = 95)
  spectra <- list(
    c(9, 9, 9, 9, 8, rest),
    c(9 + 1e-7 * (1:5), rest),
    c(3, 2),
    rep(1, 100),
    10^-(0:14)
  )
  for (values in spectra) {
    x <- with_singular_values(300, 120, values)
    expect_leading(gpuIrlba(x, 5), x, 5)
  }
  expect_equal(gpuIrlba(diag(c(7, 7, 7, rest)), 4)$d, c(7, 7, 7, 5), tolerance = 1e-5)
  expect_identical(gpuIrlba(matrix(0, 50, 40), 2)$d, c(0, 0))
  for (size in c(1e-200, 1e200)) {
    expect_equal(gpuIrlba(volcano * size, 3)$d / size, svd(volcano)$d[1:3])
  }
})

test_devices("a value that repeats or nearly does is found among values that lie close", {
  for (round in local_rounds(30)) {
    values <- sort(10 - runif(70)^2 * sample(c(0.5, 9), 1), TRUE)
    k <- sample(6, 1)
    twin <- sample(k, 1)
    values[twin + 1] <- values[twin] * (1 - sample(c(0, 1e-7, 1e-5, 3e-5), 1))
    x <- with_singular_values(150, 70, values)
    x <- if (round %% 2) x else t(x)
    expect_leading(gpuIrlba(x, k, work = k + sample(c(7, 30), 1)), x, k)
  }
})

test_devices("the result is irlba's up to signs, and so are the draws", {
  skip_if_not_installed("irlba")
  x <- with_singular_values(200, 80, 0.9^(1:80))
  means <- colMeans(x)
  ours <- with_generator(quote(gpuIrlba(x, 4, 2, tol = 1e-10, center = means)))$value
  theirs <- with_generator(quote(irlba::irlba(x, 4, 2, tol = 1e-10, center = means)))$value
  expect_named(ours[[1]], names(theirs[[1]]))
  expect_equal(lapply(ours[[1]][1:3], abs), lapply(theirs[[1]][1:3], abs), tolerance = 1e-7)
  expect_identical(ours[[2]], theirs[[2]])
  expect_true(all(apply(ours[[1]]$v, 2, \(v) v[which.max(abs(v))]) > 0))
  expect_identical(gpuIrlba(x, 3, 0, v = 1:80), gpuIrlba(x, 3, 0, v = 1:80))
})

test_that("bad input is refused with its cause, and too few restarts give a warning", {
  expect_input_error(gpuIrlba(replace(volcano, 5, NA)), "missing or infinite")
  expect_input_error(gpuIrlba(replace(volcano, 5, Inf), center = TRUE), "missing or infinite")
  expect_input_error(gpuIrlba(volcano, 62), "no 62 singular vectors")
  expect_input_error(gpuIrlba(cbind(volcano, 1), center = TRUE, scale = TRUE), "column 62")
  expect_input_error(gpuIrlba(volcano, center = 1:3), "`center`")
  expect_input_error(gpuIrlba(volcano, v = numeric(61)), "`v`")
  expect_warning(gpuIrlba(diag(sqrt(1:300)), maxit = 1), "did not converge")
})
