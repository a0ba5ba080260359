test_devices("the object is base R's", {
  x <- named(gaussian_matrix(3000, 12)) %*% diag(12:1) + 100
  expect_like(
    gpuPrcomp,
    prcomp,
    list(x),
    list(x, scale = TRUE),
    list(x, FALSE, FALSE, TRUE),
    list(x, center = 1:12, scale. = 12:1),
    list(x, rank. = 3),
    list(x, tol = 0.5, rank. = 99),
    list(scale(x), center = FALSE),
    list(t(x), rank. = 11),
    list(USArrests, scale. = TRUE),
    list(x > 100),
    list(x[, 1]),
    list(ts(x[1:20, 1:2])),
    list(x[1:5, 1:2] * 1i)
  )
  expect_equal(predict(gpuPrcomp(USArrests), USArrests[1:2, ]), prcomp(USArrests)$x[1:2, ])
  expect_equal(plain(summary(prcomp(gpuMatrix(x)))), summary(prcomp(x)))
})

test_devices("the formula form takes data, a subset and missing values", {
  least <- 60
  wrapper <- function(...) gpuPrcomp(...)
  calls <- expression(
    f(~., USArrests, scale = TRUE),
    f(formula = ~ log(Ozone) + Wind * Temp, data = airquality, subset = Temp > least),
    f(~ Ozone + Wind, airquality, na.action = na.exclude, rank. = 1),
    f(~ . - Species, iris, retx = FALSE),
    f(~ as.matrix(trees))
  )
  for (call in calls) {
    expected <- eval(call, list(f = prcomp))
    found <- eval(call, list(f = gpuPrcomp))
    expect_equal(without_call(found), without_call(expected))
    expect_equal(found$call[-1], expected$call[-1])
  }
  expect_equal(wrapper(~., trees, rank. = 1)$x, prcomp(~., trees, rank. = 1)$x)
})

test_devices("small components keep their accuracy at a large order", {
  values <- 10^seq(0, -12, length.out = 520)
  x <- with_singular_values(1500, 520, values)
  found <- gpuPrcomp(x, center = FALSE, rank. = 5)
  expect_lt(max(abs(found$sdev * sqrt(1499) / values - 1)), 1e-3)
  expect_equal(found$x, prcomp(x, center = FALSE, rank. = 5)$x)
})

test_devices("what has no components is named", {
  error <- expect_input_error(
    gpuPrcomp(cbind(trees, same = 0.1), scale. = TRUE),
    "4 .*same.*constant"
  )
  expect_identical(error$places, 4L)
  expect_input_error(gpuPrcomp(airquality), "row 5, column 1")
  expect_input_error(gpuPrcomp(~., iris), "Species")
  expect_input_error(gpuPrcomp(Girth ~ ., trees), "without a response")
  expect_input_error(gpuPrcomp(~1, trees), "rows and columns")
  expect_input_error(gpuPrcomp(trees, rank. = 0), "`rank.`")
  expect_input_error(gpuPrcomp(trees, center = c(1, NA, 1)), "finite")
  expect_warning(gpuPrcomp(trees, bogus = 1), "bogus")
})
