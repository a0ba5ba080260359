test_devices("fits of real data equal lm's in every field", {
  skip_if_not_installed("MASS")
  calls <- expression(
    lm(mpg ~ wt * hp, mtcars),
    lm(medv ~ ., MASS::Boston, x = TRUE, y = TRUE),
    lm(Ozone ~ Wind + poly(Temp, 2), airquality, subset = Month > 5, na.action = na.exclude),
    lm(cbind(mpg, qsec) ~ wt + offset(hp / 100), mtcars, weights = gear),
    lm(cbind(mpg, qsec) ~ wt, mtcars, weights = am),
    lm(mpg ~ wt + I(2 * wt) + hp, mtcars, weights = carb - 1, offset = log(disp)),
    lm(mpg ~ 0, mtcars, offset = wt),
    lm(mpg ~ 1, mtcars, model = FALSE, qr = FALSE),
    lm(am == 1 ~ ., mtcars[1:4, ]),
    lm(Employed ~ ., longley),
    lm(Nile ~ time(Nile)),
    lm("dist ~ speed", cars, tol = 0.5)
  )
  for (call in calls) {
    theirs <- eval(call)
    call[[1]] <- quote(gpuLm)
    expect_same_fit(eval(call), theirs)
  }
  expect_identical(gpuLastRun()$device, device)
  expect_same_fit(
    gpuLm(yield ~ block + N * P * K, npk, contrasts = list(block = "contr.sum")),
    lm(yield ~ block + N * P * K, npk, contrasts = list(block = "contr.sum")),
    up_to_signs = TRUE
  )
  expect_identical(
    gpuLm(mpg ~ wt, mtcars, method = "model.frame"),
    lm(mpg ~ wt, mtcars, method = "model.frame")
  )
})

test_devices("the matrix interfaces equal lm.fit and lm.wfit", {
  for (trial in 1:24) {
    n <- sample(c(3, 40, 257), 1)
    x <- gaussian_matrix(n, 6)
    if (trial %% 2) {
      x[, 3] <- x[, 1] - x[, 2]
    }
    y <- if (trial %% 3) rnorm(n) else gaussian_matrix(n, 9)
    w <- c(1, 1, rpois(n - 2, 2))
    offset <- if (trial %% 4 == 0) rnorm(n)
    expect_same_fit(gpuLm.fit(x, y, offset = offset), lm.fit(x, y, offset))
    if (n > 3) expect_same_fit(gpuLm.fit(x, y, w, offset), lm.wfit(x, y, w, offset))
  }
  expect_equal(gpuLm.fit(matrix(0, 3, 0), 1:3), lm.fit(matrix(0, 3, 0), 1:3))
  expect_equal(gpuLm.fit(matrix(1, 3), 1:3, numeric(3)), lm.wfit(matrix(1, 3), 1:3, numeric(3)))
})

test_devices("rank is decided by R's rule at any size and scale", {
  group <- rbinom(2e6, 1, 0.3)
  fit <- gpuLm.fit(cbind(1, group, 1 - group), rnorm(2e6) + group)
  expect_identical(unname(is.na(fit$coefficients)), c(FALSE, FALSE, TRUE))
  x <- gaussian_matrix(100, 3) %*% diag(c(1e-12, 1, 1e6))
  y <- rnorm(100)
  expect_same_fit(gpuLm.fit(x, y), lm.fit(x, y))
  year <- 1990:2020
  expect_same_fit(
    gpuLm(y[1:31] ~ year + I(year^2) + I(year^3)),
    lm(y[1:31] ~ year + I(year^2) + I(year^3)),
    1e-5
  )
})

test_devices("a row of zero or tiny weight is fitted by the coefficients", {
  x <- 1:6
  y <- c(9, 2, 3.1, 3.9, 5.2, 6)
  for (first in c(0, 1e-40)) {
    fit <- gpuLm(y ~ x, weights = c(first, rep(1, 5)))
    expect_equal(unname(fitted(fit)), drop(cbind(1, x) %*% coef(lm(y[-1] ~ x[-1]))))
  }
})

test_devices("float32 is refined to float64's coefficients, or gives way", {
  x <- cbind(1, gaussian_matrix(5000, 20))
  y <- drop(x %*% rnorm(21)) + rnorm(5000)
  fields <- c("coefficients", "residuals", "rank")
  expect_equal(gpuLm.fit(x, y, useSingle = TRUE)[fields], lm.fit(x, y)[fields], tolerance = 1e-10)
  expect_no_match(gpuLastRun()$reason, "float64")
  expect_same_fit(gpuLm(Employed ~ ., longley, useSingle = TRUE), lm(Employed ~ ., longley))
  if (device == "gpu") {
    expect_match(gpuLastRun()$reason, "float64")
  }
  expect_identical(c(gpuLm.defaultTol(), gpuLm.defaultTol(TRUE)), c(1e-7, 1e-4))
})

test_devices("fits run in tiles under a memory cap", devices = "gpu", {
  x <- gaussian_matrix(5003, 9)
  x[, 4] <- x[, 1] + x[, 2]
  y <- gaussian_matrix(5003, 2)
  w <- rpois(5003, 2)
  local_device_memory(2e4)
  expect_same_fit(gpuLm.fit(x, y), lm.fit(x, y))
  expect_match(gpuLastRun()$reason, "tiles")
  expect_same_fit(gpuLm.fit(x, y[, 1], w), lm.wfit(x, y[, 1], w))
})

test_devices("R's and other packages' tools give what they give for lm", {
  data <- transform(mtcars, cyl = factor(cyl))
  ours <- gpuLm(mpg ~ wt + cyl + qsec + drat, data)
  theirs <- lm(mpg ~ wt + cyl + qsec + drat, data)
  tools <- list(
    anova,
    drop1,
    confint,
    hatvalues,
    cooks.distance,
    dfbetas,
    rstudent,
    effects,
    logLik,
    model.matrix,
    function(fit) without_call(summary(fit)),
    function(fit) predict(fit, data[1:3, ], interval = "prediction"),
    function(fit) coef(update(fit, . ~ . - wt)),
    function(fit) coef(step(fit, trace = 0)),
    function(fit) coef(unserialize(serialize(fit, NULL)))
  )
  for (tool in tools) {
    expect_equal(tool(ours), tool(theirs))
  }
  withr::local_pdf(NULL)
  expect_silent(plot(ours))
  for (package in c("broom", "sandwich", "car", "emmeans")) {
    skip_if_not_installed(package)
  }
  means <- function(fit) as.data.frame(emmeans::emmeans(fit, "cyl"))
  for (tool in list(broom::tidy, broom::glance, sandwich::vcovHC, car::Anova, car::vif, means)) {
    expect_equal(tool(ours), tool(theirs))
  }
})

test_devices("bad data is named", {
  expect_input_error(gpuLm(mpg ~ wt + log(am), mtcars), "log\\(am\\)")
  expect_input_error(gpuLm(log(am) ~ wt, mtcars), "response")
  expect_input_error(gpuLm(mpg ~ wt, mtcars, weights = wt - 3), "negative")
  expect_input_error(gpuLm(Species ~ ., iris), "numeric")
  expect_input_error(gpuLm(~wt, mtcars), "response")
  expect_input_error(gpuLm(mpg ~ absent, mtcars), "absent")
  expect_input_error(gpuLm(mpg ~ wt, mtcars, subset = wt < 0), "no complete rows")
  expect_input_error(gpuLm.fit(diag(3), 1:2), "conform")
  expect_error(
    gpuLm(mpg ~ wt + I(-wt), mtcars, singular.ok = FALSE),
    "I\\(-wt\\)",
    class = "gpurs_error_singular"
  )
})

test_devices("dates and times are responses, as in lm", {
  data <- data.frame(x = c(1, 2, 4, 7), day = as.Date("2020-01-01") + c(1, 3, 4, 9))
  for (formula in c(day ~ x, as.POSIXct(day) ~ x, I(day - day[1]) ~ x, day ~ x + offset(x / 2))) {
    expect_same_fit(gpuLm(formula, data), lm(formula, data))
  }
})
