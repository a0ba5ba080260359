test_devices("every triangle and shape of right-hand side is base R's", {
  for (trial in 1:40) {
    n <- sample(c(1:6, 65, 300), 1)
    r <- named(gaussian_matrix(n + trial %% 2, n) / n + diag(2, n + trial %% 2, n))
    x <- if (trial %% 3) named(gaussian_matrix(n + 1, sample(5, 1))) else c(last = 1, rnorm(n))
    flags <- list(upper.tri = runif(1) < 0.5, transpose = runif(1) < 0.5)
    expect_like(gpuBacksolve, backsolve, list(r, x), c(list(r, x, sample(n, 1)), flags))
    expect_like(gpuForwardsolve, forwardsolve, list(r, x), c(list(r, x, sample(n, 1)), flags))
  }
  r <- chol(cov(trees))
  expect_like(
    gpuBacksolve,
    backsolve,
    list(as.data.frame(r), trees[1]),
    list(r, matrix(0, 3, 0)),
    list(replace(r, lower.tri(r), NA), 1:3),
    list(replace(r, 4, NA), diag(3)),
    list(r, cbind(c(1, NaN, 1), c(Inf, 0, 1), 1)),
    list(r, c(1i, 2, 3))
  )
  expect_equal(gpuBacksolve(r, diag(3), useSingle = TRUE), backsolve(r, diag(3)), tolerance = 1e-5)
})

test_devices("bad triangles are named", {
  error <- expect_error(gpuBacksolve(diag(c(1, 0, 1)), 1:3), class = "gpurs_error_singular")
  expect_identical(error$pivot, 2)
  expect_input_error(gpuBacksolve(diag(3), 1:2), "`k` must be a number from 1 to 2")
  expect_input_error(gpuForwardsolve(diag(3), 1:3, 0), "`k`")
  expect_input_error(gpuBacksolve(diag(3), 1:3, transpose = NA), "`transpose`")
})
