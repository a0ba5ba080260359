test_devices("every use and method is base R's, or fails where that does", {
  for (trial in 1:25) {
    rows <- sample(c(0:3, 12, 70), 1)
    draw <- function(cols) {
      odd <- sample(list(NULL, NA, c(NA, NaN), Inf), 1)[[1]]
      values <- sample(c(round(rnorm(12), 1) + 1e3, odd), rows * cols, TRUE)
      matrix(values, rows, cols, dimnames = if (runif(1) < 0.5) list(NULL, letters[seq_len(cols)]))
    }
    x <- cbind(draw(3), rep(0.1, rows))
    y <- list(NULL, draw(2), c(draw(1)))[[trial %% 3 + 1]]
    for (use in missing_value_rules) {
      for (method in pair_methods) {
        expected <- outcome(cov(x, y, use, method))
        label <- paste(trial, use, method)
        expect_equal(outcome(gpuCov(x, y, use, method)), expected, label = label)
        expect_equal(plain(outcome(gpuCov(gpuMatrix(x), y, use, method))), expected, label = label)
      }
    }
  }
})

test_devices("other shapes and types are base R's", {
  x <- gaussian_matrix(5000, 70) + 1e8
  expect_like(
    gpuCov,
    cov,
    list(x),
    list(x, x[, 1:3] > 1e8),
    list(replace(x, sample(length(x), 1e4), NA), use = "pair"),
    list(x[1:300, 1:5], method = "k"),
    list(1:10, c(2, 5:13)),
    list(c(1, NA, 3), 1:3),
    list(longley),
    list(x[, 0]),
    list(cbind(c(1e200, -1e200, 0), 1:3))
  )
  expect_identical(gpuCov(1:3, 1:3), 1)
  expect_equal(gpuCov(x, useSingle = TRUE), cov(x), tolerance = 1e-4)
})

test_devices("bad arguments are named", {
  expect_input_error(gpuCov(1:3), "unless `y`")
  expect_input_error(gpuCov(trees, 1:3), "31 rows")
  expect_input_error(gpuCov(trees, use = "pairwise", method = "kendall"), "Pearson")
  expect_input_error(gpuCov(airquality, use = "all.obs"), "missing values")
  expect_input_error(gpuCov(iris), "Species")
})
