test_devices("the factor and its inverse are base R's", {
  for (n in c(1, 2, 63, 130, 700)) {
    a <- positive_definite(n)
    expect_like(gpuChol, chol, list(a), list(replace(a, lower.tri(a), NA)))
    expect_like(gpuChol2inv, chol2inv, list(chol(a)), list(a / n + diag(n), size = (n + 1) %/% 2))
  }
  a <- named(positive_definite(5))
  expect_like(
    gpuChol,
    chol,
    list(a),
    list(`attr<-`(a, "note", 1)),
    list(as.data.frame(a)),
    list(4),
    list(diag(3) > 0),
    list(matrix(c(2L, 1L, 1L, 2L), 2)),
    list(a, pivot = TRUE),
    list(a, TRUE, tol = 3),
    list(tcrossprod(gaussian_matrix(5, 2)), pivot = TRUE)
  )
  expect_like(gpuChol2inv, chol2inv, list(a), list(2), list(gaussian_matrix(7, 3)), list(a, 2.5))
})

test_devices("values that are not finite give what R's own LAPACK gives", {
  for (cell in c(1, 6, 13, 25)) {
    for (value in c(NA, NaN, Inf)) {
      a <- replace(positive_definite(5), cell, value)
      expect_equal(outcome(gpuChol(a)), outcome(chol(a)))
      expect_equal(outcome(gpuChol2inv(a)), outcome(chol2inv(a)))
    }
  }
})

test_devices("on the edge of definiteness the verdict is R's own", {
  for (trial in 1:60) {
    a <- crossprod(gaussian_matrix(sample(4, 1), 5))
    expect_equal(outcome(gpuChol(a)), outcome(chol(a)))
  }
})

test_devices("float32 is used only where it is enough", {
  a <- positive_definite(200) + diag(200, 200)
  expect_equal(gpuChol(a, useSingle = TRUE), chol(a), tolerance = 1e-5)
  expect_equal(gpuChol2inv(chol(a), useSingle = TRUE), solve(a), tolerance = 1e-5)
  hilbert <- 1 / (outer(1:8, 1:8, "+") - 1)
  expect_equal(gpuChol(hilbert, useSingle = TRUE), chol(hilbert), tolerance = 1e-7)
  expect_equal(as.matrix(chol(gpuMatrix(a, useSingle = TRUE))), chol(a), tolerance = 1e-13)
})

test_devices("what has no factor or no inverse is named", {
  error <- expect_error(gpuChol(diag(c(1, 1, -1))), "order 3", class = "gpurs_error_singular")
  expect_identical(error$order, 3)
  large <- replace(positive_definite(700), cbind(600, 600), 0)
  expect_error(chol(gpuMatrix(large)), "order 600", class = "gpurs_error_singular")
  expect_error(gpuChol2inv(diag(c(1, 0))), "value 2", class = "gpurs_error_singular")
  expect_input_error(gpuChol(matrix(1:6, 2)), "square")
  expect_input_error(gpuChol(matrix(0, 0, 0)), "not empty")
  expect_input_error(gpuChol(diag(2) * 1i), "complex")
  expect_input_error(gpuChol(diag(2), LINPACK = FALSE), "defunct")
  expect_input_error(gpuChol2inv(diag(2), 3), "`size`")
  expect_warning(gpuChol(diag(2), bogus = 1), "bogus")
})
