information_by_splines <- function(x, y, bins, order) {
  spans <- bins - order + 1
  knots <- c(rep(0, order - 1), 0:spans, rep(spans, order - 1))
  weights <- function(v) {
    z <- if (max(v) > min(v)) (v - min(v)) / (max(v) - min(v)) * spans else 0 * v
    splines::splineDesign(knots, pmin(z, spans - 1e-13), order)
  }
  entropy <- function(p) -sum(p[p > 0] * log2(p[p > 0]))
  pair <- function(j, i) {
    joint <- t(weights(x[, i])) %*% weights(y[, j]) / nrow(x)
    entropy(rowSums(joint)) + entropy(colSums(joint)) - entropy(joint)
  }
  outer(seq_len(ncol(y)), seq_len(ncol(x)), Vectorize(pair))
}

test_devices("mutual information equals a plain version's", {
  x <- cbind(gaussian_matrix(90, 3), sample(0:4, 90, TRUE), 7)
  y <- cbind(x[, 1]^2, runif(90))
  for (setting in list(c(2, 1), c(4, 1), c(10, 3), c(4, 4), c(1, 1))) {
    expect_equal(
      gpuMi(x, y, setting[1], setting[2]),
      information_by_splines(x, y, setting[1], setting[2])
    )
    expect_equal(
      gpuMi(x, NULL, setting[1], setting[2]),
      information_by_splines(x, x, setting[1], setting[2])
    )
  }
  expect_identical(gpuLastRun()$device, device)
  expect_equal(gpuMi(c(0, 0, 1, 1)), matrix(1))
  expect_identical(dimnames(gpuMi(cars, iris[1:50, 1:3])), list(names(iris)[1:3], names(cars)))
})

test_that("bad input is named", {
  expect_input_error(gpuMi(airquality), "missing")
  expect_input_error(gpuMi(cars, bins = 2, splineOrder = 3), "bins")
  expect_input_error(gpuMi(cars, trees), "rows")
})
