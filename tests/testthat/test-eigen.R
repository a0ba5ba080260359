test_devices("up to order 512 the result is base R's, signs included", {
  for (n in c(1, 2, 7, 100, 512)) {
    a <- named(positive_definite(n))
    expect_like(gpuEigen, eigen, list(a), list(a, only.values = TRUE), tolerance = 1e-12)
  }
  a <- gaussian_matrix(6, 6)
  expect_like(
    gpuEigen,
    eigen,
    list(a),
    list(a, TRUE),
    list(a, only.values = TRUE),
    list(crossprod(a), FALSE),
    list(a + 1i * t(a)),
    list(crossprod(a) + 1i * (a - t(a))),
    list(diag(3) > 0),
    list(matrix(1L, 4, 4)),
    list(as.data.frame(cor(trees))),
    list(3)
  )
})

test_devices("above it the signs are base R's wherever its own are stable", {
  inputs <- list(
    positive_definite(513) - diag(300, 513),
    cor(tied_matrix(900, 560, "scores") + rnorm(900)),
    exp(-as.matrix(dist(runif(700)))) + diag(700),
    0.9^abs(outer(1:600, 1:600, "-")) * tcrossprod(seq(1, 2, length.out = 600))
  )
  for (a in inputs) {
    expected <- eigen(a)
    stable <- stable_eigenvectors(a)
    lower <- gpuMatrix(replace(a, upper.tri(a), 0))
    for (found in list(gpuEigen(a), plain(eigen(lower, TRUE)))) {
      signs <- relative_signs(found$vectors, expected$vectors)
      expect_true(all(signs[which(stable)[1:20]] == 1))
      # A few of those that twelve trials found stable are not. The trials find fewer with the
      # reference BLAS, whose signs R with OpenBLAS then shares for only 94%.
      expect_gt(mean(signs[stable] == 1), if (native_algebra()$reference) 0.92 else 0.97)
      found$vectors <- sweep(found$vectors, 2, signs, "*")
      expect_equal(found, expected, tolerance = 1e-6)
    }
    expect_equal(gpuEigen(a, only.values = TRUE), eigen(a, only.values = TRUE), tolerance = 1e-13)
    expect_equal(gpuEigen(a, useSingle = TRUE)$values, expected$values, tolerance = 1e-4)
  }
  expect_identical(gpuEigen(a), gpuEigen(a))
})

test_devices("repeated, zero and extreme values have LAPACK's accuracy", {
  low_rank <- tcrossprod(gaussian_matrix(520, 5))
  for (a in list(low_rank, low_rank * 1e-200, low_rank * 1e200, diag(520), matrix(0, 520, 520))) {
    found <- gpuEigen(a)
    size <- max(found$values, 1e-300)
    expect_lt(max(abs(crossprod(found$vectors) - diag(520))), 1e-11)
    expect_lt(max(abs(a %*% found$vectors - t(found$values * t(found$vectors)))) / size, 1e-13)
  }
})

test_devices("symmetry is judged as isSymmetric() judges it", {
  for (trial in 1:150) {
    n <- sample(2:40, 1)
    a <- positive_definite(n) * 10^sample(c(-20, 0, 8), 1)
    cells <- sample(n^2, sample(n^2, 1))[seq_len(sample(c(1, 3, n^2), 1))]
    cells <- cells[!is.na(cells)]
    a[cells] <- a[cells] * (1 + 10^runif(length(cells), -16.5, runif(1, -15, -12)))
    expect_identical(c(is_symmetric(a), is_symmetric(gpuMatrix(a))), rep(isSymmetric(a), 2))
  }
})

test_devices("what has no eigenvalues is named", {
  a <- replace(named(diag(3)), 8, NaN)
  for (x in list(a, gpuMatrix(a))) {
    error <- expect_input_error(gpuEigen(x, TRUE), "NaN in row 2 .*r2.*, column 3 .*c3")
    expect_identical(error$places, 2:3)
  }
  expect_input_error(gpuEigen(diag(c(1i, Inf))), "row 2, column 2")
  expect_input_error(gpuEigen(matrix(1:6, 2)), "square")
  expect_input_error(gpuEigen(matrix(0, 0, 0)), "not empty")
  expect_input_error(gpuEigen(diag(2), NA), "`symmetric`")
})
