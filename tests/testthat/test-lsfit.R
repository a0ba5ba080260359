test_devices("gpuLsfit equals lsfit", {
  x <- as.matrix(mtcars[c("wt", "hp")])
  y <- as.matrix(mtcars[c("mpg", "qsec")])
  cases <- list(
    list(stack.x, stack.loss),
    list(cars$speed, cars$dist, intercept = FALSE),
    list(unname(x), y),
    list(x, y, wt = mtcars$carb - 1, yname = c("u", "v")),
    list(x, y[, 1], yname = "mpg"),
    list(airquality[2:4], airquality$Ozone, wt = airquality$Day),
    list(cbind(x[, 1], x), y[, 1])
  )
  for (arguments in cases) {
    ours <- outcome(do.call(gpuLsfit, arguments))
    theirs <- outcome(do.call(lsfit, arguments))
    expect_identical(ours$warnings, theirs$warnings)
    ours$value$qr <- without_noise(ours$value$qr)
    theirs$value$qr <- without_noise(theirs$value$qr)
    expect_equal(ours$value, theirs$value)
  }
  expect_equal(ls.diag(gpuLsfit(stack.x, stack.loss)), ls.diag(lsfit(stack.x, stack.loss)))
  expect_input_error(gpuLsfit(diag(2), 1:2), "only 2")
  expect_input_error(gpuLsfit(1:3, 1:3, wt = c(1, -1, 1)), "negative")
})
