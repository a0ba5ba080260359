test_devices("every kind of family gives glm's fit", {
  n <- 240
  data <- data.frame(
    x = runif(n),
    g = rep(c("c", "b", "a"), each = 80),
    w = rpois(n, 3) + 1,
    o = runif(n) / 9
  )
  data <- transform(
    data,
    size = rgamma(n, 5, 5 / exp(x)),
    count = rpois(n, exp(x)),
    hit = x > runif(n),
    answer = rep(c("yes", "no", "yes", "no"), c(50, 20, 70, 100)),
    x2 = -x
  )
  own <- poisson()
  own$variance <- function(mu) mu^1.5
  calls <- expression(
    glm(hit ~ g * x, binomial),
    glm(hit ~ 0 + x, binomial("probit"), weights = w - 1),
    glm(factor(answer) ~ x, binomial),
    glm(cbind(count, w) ~ g + x + x2, binomial),
    glm(count ~ g + x + offset(o), poisson),
    glm(count ~ x, quasipoisson, offset = o, start = c(0.1, 1)),
    glm(count ~ g + x, own, mustart = count + 1),
    glm(size ~ g + x, gaussian("log"), weights = w),
    glm(size ~ g + x, Gamma, weights = w),
    glm(size ~ x, inverse.gaussian("log"), etastart = o),
    glm(count ~ x, MASS::negative.binomial(2), subset = g != "c")
  )
  csv <- gpuCsv(local_csv_files(data, 2), chunkBytes = 5000)
  for (call in calls) {
    call$data <- quote(data)
    theirs <- eval(call)
    call[[1]] <- quote(gpuGlm)
    call$data <- quote(csv)
    ours <- eval(call)
    expect_as_joined(ours, theirs, 1e-7)
    expect_equal(confint.default(ours), confint.default(theirs), tolerance = 1e-7)
    new <- data[81:240, ]
    expect_equal(
      suppressWarnings(predict(ours, new, "response", TRUE)),
      suppressWarnings(predict(theirs, new, "response", TRUE)),
      tolerance = 1e-7
    )
  }
  expect_output(print(summary(ours)), "Negative Binomial.*Null deviance")
  expect_equal(
    coef(gpuGlm(answer ~ x, binomial, csv)),
    coef(glm(factor(answer) ~ x, binomial, data))
  )
})

test_devices("the warnings are glm's, once each", {
  data <- data.frame(x = 1:40, y = rep(0:1, each = 20))
  expect_identical(
    outcome(gpuGlm(y ~ x, binomial, chunks_of(data, 10)))$warnings,
    outcome(glm(y ~ x, binomial, data))$warnings
  )
  expect_length(capture_warnings(gpuGlm(x / 41 ~ y, binomial, chunks_of(data, 10))), 1)
  expect_input_error(gpuGlm(x ~ y, binomial, chunks_of(data, 10)), "y values")
})

test_devices("the data is read once, wherever it has to be kept", {
  data <- data.frame(gaussian_matrix(9000, 4), y = rpois(9000, 2))
  expected <- glm(y ~ ., poisson, data)
  withr::defer(store_limits$host <- NULL)
  for (room in c(1e9, 5e4, 0)) {
    local_device_memory(6e5)
    store_limits$host <- room
    calls <- files <- 0
    source <- chunks_of(data, 1000)
    counted <- function(reset) {
      calls <<- calls + 1
      files <<- length(dir(dir(tempdir(), "^gpurs", full.names = TRUE)))
      source(reset)
    }
    expect_as_joined(gpuGlm(y ~ ., poisson, counted), expected)
    expect_identical(c(calls, files > 0), c(11, room < 1e9))
    expect_length(dir(tempdir(), "^gpurs"), 0)
  }
})

test_that("confint() profiles the likelihood, as it does in memory", {
  withr::local_options(gpurs.device = "cpu")
  skip_if_not_installed("MASS")
  data <- transform(mtcars, twice = 2 * wt)
  for (call in expression(glm(am ~ wt, binomial), glm(carb ~ wt + twice + hp, quasipoisson))) {
    tools <- expression(confint(fit), confint(fit, "wt", 0.9), confint(fit, 2:1))
    suppressMessages(expect_alike(both_fits(call, data), tools, 1e-6))
  }
})
