test_that("the stationary covariance and the filter have R's bits, whatever the orders", {
  skip_if_not(R.version$arch == "x86_64")
  draw <- function(count) rnorm(count, 0, 0.5 / sqrt(count + 1)) * (runif(count) < 0.6)
  for (round in local_rounds(150)) {
    counts <- sample(c(0, 0, 1, 2, 5, 13, 26), 2, TRUE)
    delta <- sample(list(numeric(), 1, c(2, -1), c(1, 0, 0, 1, -1), c(numeric(11), 1)), 1)[[1]]
    model <- makeARIMA(draw(counts[1]), draw(counts[2]), delta)
    y <- replace(cumsum(rnorm(60)), sample(60, sample(0:5, 1)), NA)
    if (length(model$phi) > 1) {
      expect_identical(
        checked(native_arima_covariance(model$phi, model$theta)),
        .Call(stats:::C_getQ0, model$phi, model$theta)
      )
    }
    ours <- arima_routines$ARIMA_Like(y, model, 0L, FALSE)
    theirs <- .Call(stats:::C_ARIMA_Like, y, model, 0L, FALSE)
    expect_identical(ours, if (all(is.finite(theirs))) theirs)
  }
  expect_true(has_arima_bits())
})

test_that("arima() gives R's very fit, warnings and errors", {
  # A card that is forced would take its small solves.
  withr::local_options(gpurs.device = "cpu")
  calls <- expression(
    arima(log(AirPassengers), c(2, 1, 1), c(1, 1, 1)),
    arima(
      presidents,
      c(2, 0, 1),
      c(1, 0, 0),
      fixed = c(NA, NA, 0.5, NA, 50),
      transform.pars = FALSE
    ),
    arima(USAccDeaths, c(1, 0, 0), c(2, 0, 0), xreg = seq_along(USAccDeaths), method = "ML"),
    arima(nottem, c(1, 0, 0), c(1, 1, 0), SSinit = "Rossignol2011", optim.method = "Nelder-Mead"),
    predict(arima(ldeaths, c(0, 0, 2), c(0, 1, 1), optim.control = list(maxit = 2)), 6),
    arima(replace(co2, 9, NaN), c(0, 1, 1), c(0, 1, 1)),
    arima(replace(ldeaths, 9, Inf), c(1, 1, 0), c(0, 1, 1), method = "ML")
  )
  for (call in calls) {
    expect_identical(all_of(bquote(withGpu(.(call))), environment()), all_of(call, environment()))
  }
  skip_if_not(R.version$arch == "x86_64")
  expect_as_base(calls[[1]], "arima", tolerance = 1e-12)
  expect_warning(suppressMessages(withGpu(eval(calls[[1]]), compare = TRUE)), NA)
})
