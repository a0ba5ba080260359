test_devices("solutions and inverses equal solve's", {
  for (n in c(1, 2, 31, 64, 129, 700)) {
    a <- gaussian_matrix(n, n)
    b <- gaussian_matrix(n, 3)
    expect_equal(gpuSolve(a), solve(a), tolerance = 1e-9)
    expect_equal(gpuSolve(a, b), solve(a, b), tolerance = 1e-9)
    expect_equal(gpuSolve(a, b[, 1]), solve(a, b[, 1]), tolerance = 1e-9)
  }
  expect_identical(gpuLastRun()$device, device)
  a <- cov(swiss)
  rownames(a) <- letters[1:6]
  expect_equal(gpuSolve(a), solve(a))
  expect_equal(gpuSolve(a, 1:6), solve(a, 1:6))
  expect_equal(gpuSolve(a, cbind(u = 1:6)), solve(a, cbind(u = 1:6)))
  expect_equal(gpuSolve(matrix(c(2L, 0L, 1L, 3L), 2), c(1, NA)), c(NA_real_, NA))
})

test_devices("the condition number is judged as solve judges it", {
  hilbert <- function(n) 1 / outer(1:n, 1:n - 1, "+")
  for (a in list(hilbert(6), gaussian_matrix(40, 40), diag(10^(1:8)), cov(longley))) {
    expect_equal(gpuSolve(a, tol = 0.99 * rcond(a)), solve(a), tolerance = 1e-6)
    expect_error(
      gpuSolve(a, tol = 1.01 * rcond(a)),
      "condition number",
      class = "gpurs_error_singular"
    )
  }
  expect_error(gpuSolve(hilbert(14)), class = "gpurs_error_singular")
  expect_error(gpuSolve(matrix(1, 3, 3)), "pivot 2", class = "gpurs_error_singular")
})

test_devices("a singular system is refused even if its right-hand side hides that", {
  for (n in rep(c(3, 20, 150), 4)) {
    a <- gaussian_matrix(n, n)
    a[, n] <- a[, -n] %*% rnorm(n - 1)
    for (b in list(a[, 1], numeric(n), a[, rep(1, 9)])) {
      expect_error(gpuSolve(a, b, tol = 1e-14), class = "gpurs_error_singular")
    }
  }
})

test_devices("few right-hand sides and many give the same solutions, missing values included", {
  a <- gaussian_matrix(70, 70)
  b <- gaussian_matrix(70, 10)
  b[5, 2] <- NaN
  for (count in c(1, 2, 8, 9)) {
    expect_equal(gpuSolve(a, b[, 1:count]), solve(a, b[, 1:count]))
  }
})

test_devices("tall systems give least squares and the pseudo-inverse", {
  x <- as.matrix(mtcars[2:6])
  expect_equal(gpuSolve(x, mtcars$mpg), qr.solve(x, mtcars$mpg))
  expect_equal(gpuSolve(x, mtcars[7:8]), qr.solve(x, as.matrix(mtcars[7:8])))
  expect_equal(gpuSolve(x), solve(t(x) %*% x, t(x)))
  expect_error(gpuSolve(cbind(x, x[, 1])), "rank 5", class = "gpurs_error_singular")
  expect_error(gpuSolve(cbind(x, x[, 1]), mtcars$mpg), "rank 5", class = "gpurs_error_singular")
})

test_devices("float32 gives way when it is not enough", {
  a <- gaussian_matrix(100, 100) + 30 * diag(100)
  expect_equal(gpuSolve(a, useSingle = TRUE), solve(a), tolerance = 1e-5)
  expect_equal(
    gpuSolve(a[, 1:9], useSingle = TRUE),
    qr.solve(a[, 1:9], diag(100)),
    tolerance = 1e-5
  )
  hard <- 1 / outer(1:7, 0:6, "+")
  expect_equal(gpuSolve(hard, useSingle = TRUE), solve(hard), tolerance = 1e-7)
})

test_devices("a system too large for one library call is solved in parts", devices = "cpu", {
  skip_on_cran()
  a <- gaussian_matrix(3300, 3300)
  b <- gaussian_matrix(3300, 2)
  expect_equal(a %*% gpuSolve(a) %*% b, b, tolerance = 1e-8)
})

test_devices("a system that does not fit is refused, or moved under auto", devices = "gpu", {
  a <- gaussian_matrix(300, 300)
  resident <- gpuMatrix(a)
  local_device_memory(8e5)
  expect_error(gpuSolve(a), class = "gpurs_error_memory")
  withr::local_options(gpurs.device = "auto")
  expect_equal(as.matrix(gpuSolve(resident)), solve(a))
  expect_identical(gpuLastRun()$device, "cpu")
  expect_match(gpuLastRun()$reason, "memory")
})

test_devices("bad systems are named", {
  expect_input_error(gpuSolve(matrix(1:6, 2)), "square or tall")
  expect_input_error(solve(gpuMatrix(matrix(1:6, 3))), "must be square")
  expect_input_error(gpuSolve(diag(2), 1:3), "conform")
  expect_input_error(gpuSolve(matrix(c(NA, 1, 1, 1), 2)), "missing or infinite")
  expect_input_error(gpuSolve(diag(2), tol = -1), "tol")
  expect_equal(gpuSolve(diag(2) * 2i), solve(diag(2) * 2i))
})
