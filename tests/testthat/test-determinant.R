test_devices("the modulus and the sign are base R's", {
  for (n in c(0:6, 64, 301)) {
    a <- gaussian_matrix(n, n)
    expect_like(gpuDeterminant, determinant, list(a), list(a / 8, logarithm = FALSE))
  }
  for (logarithm in c(TRUE, FALSE)) {
    expect_like(
      function(x) gpuDeterminant(x, logarithm),
      function(x) determinant(x, logarithm),
      list(matrix(1:4, 2)),
      list(diag(3)[3:1, ] > 0),
      list(cbind(3:1, 0, -1)),
      list(diag(c(-1e300, 1e300, 1e-300))),
      list(diag(c(-1e-300, 1e-300))),
      list(diag(c(1, NA))),
      list(matrix(c(1, Inf, 2, 1), 2))
    )
  }
  a <- positive_definite(100)
  expect_equal(gpuDeterminant(a, useSingle = TRUE), determinant(a), tolerance = 1e-6)
})

test_devices("what has no determinant is named", {
  expect_input_error(gpuDeterminant(matrix(1:6, 2)), "square")
  expect_input_error(gpuDeterminant(diag(2) * 1i), "complex")
  expect_input_error(gpuDeterminant(diag(2), NA), "`logarithm`")
})
