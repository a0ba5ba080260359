local_few_cells <- function(env = parent.frame()) {
  old <- quantile_limits$cells
  quantile_limits$cells <- 8
  withr::defer(quantile_limits$cells <- old, env)
}

test_devices("scale(), poly() and splines get the constants of all the rows", {
  local_few_cells()
  data <- transform(panel_data(), day = as.Date("2020-01-01") + firm * w, far = 1e6 + x)
  data <- data[order(data$x), ]
  csv <- gpuCsv(local_csv_files(data, 2), chunkBytes = 4000)
  ns <- splines::ns
  degree <- 3
  for (formula in c(
    scale(y) ~ scale(gappy) + scale(x, FALSE) + scale(z, scale = FALSE) + scale(size, center = 1),
    y ~ scale(cbind(x, z)) * g + scale(day),
    y ~ poly(far, degree) + poly(log(size), degree = 6) + poly(day, 2),
    y ~ poly(x, z, degree = 2) + poly(cbind(w, size), 2),
    y ~ ns(x, 4) * g + ns(gappy, df = 2) + ns(day, 3) + ns(year, knots = 2004),
    y ~ splines::bs(z, 6) + splines::bs(x, degree = 2) + ns(size, 3, Boundary.knots = c(1, 3))
  )) {
    fits <- both_fits(bquote(lm(.(formula), subset = firm > 3)), data, csv)
    expect_as_joined(fits$ours, fits$theirs, 1e-7)
    new <- transform(data[c(1, 100), ], x = x + 1)
    # R cannot predict from scale() with a second argument that has no name.
    if (length(formula[[2]]) == 1L) {
      expect_alike(fits, expression(predict(fit, new)))
    }
    expect_equal(predict(fits$ours, data[names(fitted(fits$theirs))[1], ]), fitted(fits$theirs)[1])
  }
  fits <- both_fits(quote(glm(count ~ ns(x, 3) + poly(z, 2), poisson)), data, csv)
  expect_as_joined(fits$ours, fits$theirs)
})

withr::local_options(gpurs.device = "cpu")

test_that("a call within another keeps its constants too", {
  data <- panel_data()
  formula <- y ~ I(scale(x)^2) + splines::ns(scale(z), 2) + c(scale(w)) + poly(scale(size), 2)
  fits <- both_fits(bquote(lm(.(formula))), data)
  expect_as_joined(fits$ours, fits$theirs)
  expect_equal(predict(fits$ours, data[1:2, ]), fitted(fits$theirs)[1:2])
})

test_that("an unchanged script gets the same whole model", {
  data <- panel_data()
  script <- quote({
    fit <- lm(y ~ scale(x) + splines::ns(z, 2) + poly(size, 2) + g, rows)
    list(anova(fit), add1(fit, ~ . + w), step(fit, trace = 0)$anova, predict(fit, data))
  })
  rows <- data
  expected <- eval(script)
  rows <- chunks_of(data, 100)
  expect_equal(eval(call("withGpu", script)), expected)
})

test_that("knots are exact, whatever the values", {
  local_few_cells()
  draws <- list(
    function(n) rnorm(n),
    function(n) 1.6e9 + runif(n),
    function(n) sample(c(-1, 1), n, TRUE) * 10^runif(n, -30, 30),
    function(n) c(rep(0, n / 3), rnorm(n - n / 3)),
    function(n) sample(40, n, TRUE)
  )
  for (draw in rep(draws, 3)) {
    x <- draw(3 * sample(5:200, 1))
    shares <- seq_len(count <- sample(5, 1)) / (count + 1)
    question <- c(quantile_question(shares, NULL), expression = quote(x), label = "x")
    source <- chunks_of(data.frame(x = x), sample(30:300, 1))
    found <- answer_questions(as_source(source), list(env = baseenv()), list(question))$answers[[1]]
    expect_identical(found, rep(quantile(x, c(0, shares, 1), names = FALSE), each = 3))
  }
})

test_that("all constants share their passes, and given ones take none", {
  counted <- local_counted_csv(panel_data(4000), chunkBytes = 1e5)
  passes <- function(formula) {
    gpuLm(formula, counted$csv)
    counted$rows() %/% 4000
  }
  expect_identical(passes(y ~ scale(x, 1, 2) + poly(z, 2, raw = TRUE)), 1)
  expect_identical(passes(y ~ scale(x) + poly(z, 2) + splines::ns(size, 3)), 2)
  local_few_cells()
  for (fitter in c(gpuGlm, gpuBoost)) {
    fitter(count ~ scale(x) + splines::ns(size, 3), poisson, counted$csv)
    expect_identical(counted$rows() %/% 4000, 1)
    expect_length(dir(tempdir(), "^gpurs"), 0)
  }
})

test_that("constants that cannot be found are refused by name", {
  source <- chunks_of(panel_data(), 100)
  refusals <- c(
    "poly(gappy, 2)" = "no missing values",
    "poly(year, 8)" = "less than the number of distinct",
    "scale(g)" = "needs numbers",
    "scale(log(count))" = "infinite",
    "splines::ns(x, 3, Boundary.knots = c(8, 9))" = "no value within",
    "poly(x, 0)" = "degree"
  )
  for (term in names(refusals)) {
    error <- expect_input_error(gpuLm(paste("y ~", term), source), refusals[[term]])
    expect_match(conditionMessage(error), term, fixed = TRUE)
  }
  rows <- 100
  growing <- function(reset) {
    if (reset) {
      source <<- chunks_of(panel_data(rows <<- rows + 1), 50)
    }
    source(reset)
  }
  expect_input_error(gpuLm(y ~ scale(x), growing), "the data has changed")
})
