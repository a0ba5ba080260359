test_devices("every kind of centre and scale is base R's", {
  x <- named(gaussian_matrix(50, 4)) * 3 + 1e6
  tables <- list(
    x,
    replace(x, c(3, 70), c(NA, NaN)),
    x > 1e6,
    matrix(1:8, 2),
    scale(x),
    trees[c(1:3, 1)]
  )
  settings <- list(TRUE, FALSE, c(a = 1, b = 2, c = -3, d = 0), 4:1, c(1, NA, 1, Inf))
  for (table in tables) {
    for (center in settings) {
      for (by in settings) {
        expect_like(gpuScale, scale, list(table, center, by))
      }
    }
  }
  expect_like(
    gpuScale,
    scale,
    list(c(a = 1, b = 5, c = 2)),
    list(cbind(0.1, 0, 1:7)),
    list(cbind(NA, c(1, Inf, 2), c(NA, NA, 1), 1e308)),
    list(x[1, , drop = FALSE]),
    list(x[0, ]),
    list(x[, 0]),
    list(x, as.data.frame(x)[1, ]),
    list(gaussian_matrix(70001, 2)),
    list(gaussian_matrix(3, 40000)),
    list(ts(x)),
    list(x * 1i, scale = FALSE)
  )
})

test_devices("the result does not depend on the threads", {
  x <- gaussian_matrix(70001, 3)
  expect_identical(withr::with_options(list(gpurs.threads = 1), gpuScale(x)), gpuScale(x))
})

test_devices("bad centres and scales are named", {
  expect_input_error(gpuScale(trees, 1:2), "`center` .* 3 columns")
  expect_input_error(gpuScale(trees, scale = c(TRUE, FALSE, TRUE)), "`scale`")
  expect_input_error(gpuScale(iris), "Species")
})
