test_devices("up to order 512 the result is base R's, signs included", {
  shapes <- list(c(1, 1), c(9, 1), c(9, 6), c(20000, 1), c(3000, 33), c(500, 260), c(1100, 512))
  for (shape in c(shapes, lapply(shapes, rev))) {
    x <- named(gaussian_matrix(shape[1], shape[2]))
    expect_like(gpuSvd, svd, list(x), list(x, 0, 0), list(x, nu = 0, nv = 1), tolerance = 1e-8)
  }
  for (x in list(gaussian_matrix(7, 4), gaussian_matrix(600, 30), gaussian_matrix(30, 600))) {
    expect_like(gpuSvd, svd, list(x, nrow(x), 0), list(x, 2, ncol(x)), list(x, 1000, 31))
  }
  expect_like(gpuSvd, svd, list(trees), list(1:3), list(diag(3) > 0), list(x[1:3, 1:2] * 1i))
})

test_devices("above it the signs are base R's too", {
  for (shape in list(c(513, 513), c(700, 520), c(1300, 520), c(520, 700), c(520, 1300))) {
    x <- gaussian_matrix(shape[1], shape[2])
    expected <- svd(x)
    expect_equal(gpuSvd(x), expected, tolerance = 1e-8)
    few <- list(d = expected$d, v = expected$v[, 1:3])
    expect_equal(plain(svd(gpuMatrix(x), 0, 3)), few, tolerance = 1e-8)
    expect_equal(gpuSvd(x, 0, 0), expected[1], tolerance = 1e-13)
    expect_equal(gpuSvd(x, useSingle = TRUE)$d, expected$d, tolerance = 1e-4)
  }
  expect_identical(gpuSvd(x), gpuSvd(x))
  whole <- gpuSvd(x[, 1:600], nv = 600)$v
  expect_equal(crossprod(whole), diag(600))
})

test_devices("tiny and zero values have LAPACK's accuracy", {
  for (order in c(40, 520)) {
    falling <- 10^seq(0, -20, length.out = order)
    for (values in list(falling, falling * 1e-200, rep(1, order), rep(1:0, c(3, order - 3)))) {
      x <- with_singular_values(1100, order, values)
      found <- gpuSvd(x)
      expect_lt(max(abs(found$d - values)) / values[1], 5e-14)
      expect_lt(max(abs(found$u %*% (found$d * t(found$v)) - x)) / values[1], 1e-14)
      for (side in found[-1]) {
        expect_lt(max(abs(crossprod(side) - diag(order))), 1e-13)
      }
    }
  }
})

test_devices("a matrix of whole blocks or of one value keeps orthonormal vectors", {
  blocks <- kronecker(diag(13), matrix(1, 45, 40))
  for (x in list(matrix(1, 530, 520), blocks, t(blocks) * 1e-90, diag(520:1, 520, 530))) {
    found <- gpuSvd(x)
    expect_lt(max(abs(found$u %*% (found$d * t(found$v)) - x)) / found$d[1], 1e-13)
    expect_lt(max(abs(crossprod(found$u) - diag(520)), abs(crossprod(found$v) - diag(520))), 1e-12)
  }
})

test_devices("a large order takes several launches, and many columns a block", devices = "gpu", {
  reflected <- function(x, v = rnorm(nrow(x))) x - outer(v, 2 * colSums(v * x) / sum(v^2))
  values <- seq(2, 1, length.out = 4500)
  x <- reflected(t(reflected(diag(values, 4500, 4700))))
  found <- gpuSvd(x, 5, 5)
  expect_equal(found$d, values, tolerance = 1e-13)
  expect_lt(max(abs(x %*% found$v - found$u %*% diag(values[1:5]))), 1e-12)
})

test_devices("a long matrix need not fit on the card", devices = "gpu", {
  x <- gaussian_matrix(20000, 30)
  large <- gaussian_matrix(12000, 520)
  expected <- gpuSvd(large, 2, 2)
  local_device_memory(8 * length(x) / 5)
  for (call in expression(svd(x), svd(t(x)), prcomp(x + 5, scale. = TRUE))) {
    expect_equal(eval(bquote(withGpu(.(call)))), eval(call))
    expect_match(gpuLastRun()$reason, "tiles")
  }
  local_device_memory(8 * length(large) * 0.7)
  expect_equal(gpuSvd(large, 2, 2), expected)
  expect_match(gpuLastRun()$reason, "tiles")
})

test_devices("what has no singular values is named", {
  expect_input_error(gpuSvd(airquality), "NA in row 5, column 1 .*Ozone")
  expect_input_error(gpuSvd(matrix(0, 0, 3)), "0 x 3")
  expect_input_error(gpuSvd(diag(2), -1), "`nu`")
  expect_input_error(gpuSvd(diag(2), LINPACK = TRUE), "defunct")
})
