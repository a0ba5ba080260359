# A fit notices when a value that its code has read is no longer the same.
skip_if_not_installed("data.table")
withr::local_options(gpurs.device = "cpu")

test_that("update() reads again after any enclosed value has changed, and only then", {
  data <- panel_data()
  files <- local_csv_files(data, 2)
  settings <- list(limit = 2.5)
  table <- data.frame(firm = 1:2e4, rate = 1)
  state <- list2env(list(shift = 0))
  helpers <- list(scaled = function(x) x * times)
  times <- 1
  power <- 1
  changes <- list(
    list(quote(pmin(x, settings$limit)), quote(settings$limit <- 2)),
    list(quote(x * table$rate[firm]), quote(table$rate[7] <- 2)),
    list(quote(x^get(tolower("POWER"))), quote(power <- 2)),
    list(quote(x^getOption("gpurs_test", 1)), quote(options(gpurs_test = 3))),
    list(quote(log(x + state$shift)), quote(state$shift <- 1), is_opaque = TRUE),
    list(quote(helpers$scaled(x)), quote(times <- 2), is_opaque = TRUE)
  )
  withr::local_options(gpurs_test = NULL)
  for (change in changes) {
    runs <- 0
    made <- eval(bquote(function(d) {
      runs <<- runs + 1
      transform(d, v = .(change[[1]]))
    }))
    fit <- gpuLm(y ~ v + z, gpuCsv(files, made))
    runs <- 0
    update(fit, . ~ . - z)
    expect_identical(runs > 0, isTRUE(change$is_opaque))
    eval(change[[2]])
    expect_as_joined(update(fit, . ~ . - z), lm(y ~ v, made(data)))
    expect_input_error(vcov(fit, type = "HC0"), "the data has changed")
  }
})

test_that("update() reads a function again, since its rows may have changed", {
  source <- chunks_of(mtcars, 20)
  fit <- gpuLm(mpg ~ wt + hp, source)
  environment(source)$data$wt[3] <- 9
  expect_as_joined(update(fit, . ~ . - hp), lm(mpg ~ wt, environment(source)$data))
})

test_that("predict() refuses a term or a transform that no longer means the same", {
  files <- local_csv_files(mtcars, 2)
  for (has_workers in c(FALSE, TRUE)) {
    if (has_workers) {
      skip_on_cran()
      local_workers()
    }
    knot <- 3
    most <- 200
    least <- 12
    bent <- function(x) pmax(x, knot)
    capped <- function(d) transform(d, hp = pmin(hp, most))
    csv <- gpuCsv(files, capped)
    fits <- list(
      gpuLm(mpg ~ bent(wt) + hp, csv, subset = mpg > least),
      gpuBoost(mpg ~ bent(wt) + hp, data = csv, nrounds = 2)
    )
    expected <- lapply(fits, predict, capped(mtcars))
    least <- 0
    expect_equal(lapply(fits, predict, csv), lapply(expected, unname))
    most <- 100
    for (fit in fits) {
      expect_input_error(predict(fit, csv), "`most` has another value")
      expect_length(predict(fit, mtcars), 32)
    }
    knot <- 4
    for (fit in fits) {
      expect_input_error(predict(fit, mtcars), "`knot` has another value")
    }
  }
})

test_that("one maker may give transforms for the fit and for new data", {
  files <- local_csv_files(mtcars)
  part <- function(kind) gpuCsv(files, function(d) d[d$am == kind, ])
  expected <- predict(lm(mpg ~ wt, mtcars, am == 0), mtcars[mtcars$am == 1, ])
  expect_equal(predict(gpuLm(mpg ~ wt, part(0)), part(1)), unname(expected))
})

test_that("the user's functions get the levels of all the rows at any depth", {
  data <- data.frame(y = sin(1:9), g = rep(c("c", "b", "a"), each = 3))
  nested <- function(x, depth) if (depth) nested(x, depth - 1) else as.integer(factor(x))
  expect_equal(coef(gpuLm(y ~ nested(g, 9), chunks_of(data, 3))), coef(lm(y ~ nested(g, 9), data)))
})
