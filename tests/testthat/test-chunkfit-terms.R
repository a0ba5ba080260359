test_devices("the terms of a linear model get lm's tests", {
  data <- panel_data()
  csv <- gpuCsv(local_csv_files(data, 2), chunkBytes = 5000)
  for (call in expression(
    lm(y ~ x * g + flag + gappy),
    lm(y ~ x + I(2 * x) + g + offset(z), weights = w - 1, contrasts = list(g = "contr.sum")),
    lm(y ~ 0 + g + poly(x, 2), subset = year > 2002),
    lm(y ~ 0 + x)
  )) {
    expect_alike(
      both_fits(call, data, csv),
      expression(
        anova(fit),
        drop1(fit),
        drop1(fit, ~., test = "F", k = 3),
        drop1(fit, scale = 2, test = "Chisq"),
        add1(fit, ~ . + splines::ns(size, 3) + factor(year), test = "F"),
        add1(fit, c("I(gappy^2)", "count"), test = "Chisq"),
        anova(update(fit, . ~ . + size), fit, test = "Cp"),
        extractAIC(fit, k = 3),
        family(fit)[1:2],
        formula(fit)
      )
    )
  }
})

test_devices("the terms of a generalised linear model get glm's tests", {
  data <- panel_data()
  csv <- gpuCsv(local_csv_files(data, 2))
  for (call in expression(
    glm(count ~ x * g + offset(log(w)), poisson, weights = w - 1),
    glm(cbind(count, w) ~ x + I(-x) + gappy, binomial),
    glm(size ~ 0 + g + scale(x), Gamma("log"), weights = w),
    glm(flag ~ 0 + z, quasibinomial)
  )) {
    expect_alike(
      both_fits(call, data, csv),
      expression(
        anova(fit),
        anova(fit, test = "F"),
        anova(fit, test = "Rao"),
        drop1(fit, test = "LRT"),
        drop1(fit, test = "Rao"),
        add1(fit, ~ . + poly(year, 2) + I(gappy^2), test = "Rao"),
        anova(fit, update(fit, . ~ . + firm), test = "Chisq"),
        anova(update(fit, . ~ . + firm), fit, test = "Rao"),
        extractAIC(fit, k = 3),
        family(fit)[1:2]
      ),
      1e-6
    )
  }
})

withr::local_options(gpurs.device = "cpu")

test_that("step() takes R's path and prints R's trace", {
  data <- panel_data()
  csv <- gpuCsv(local_csv_files(data, 2))
  for (call in expression(lm(y ~ x * g + z + flag + w), glm(count ~ x + g + z, poisson))) {
    expect_alike(
      both_fits(call, data, csv),
      expression(
        step(fit, trace = 0)[c("coefficients", "anova")],
        head(capture.output(invisible(step(fit, ~ . + I(sin(firm)) + size, k = 3))), -1)
      )
    )
  }
})

test_that("sub-models of a linear model read no file", {
  data <- panel_data()
  data$y[is.na(data$gappy)] <- NA
  counted <- local_counted_csv(data)
  files <- counted$csv$files
  note <- counted$csv$transform
  formula <- y ~ g * x + splines::ns(z, 3) + flag + gappy
  fits <- list(ours = gpuLm(formula, gpuCsv(files, note)), theirs = lm(formula, data))
  tools <- expression(
    anova(fit),
    drop1(fit),
    coef(summary(update(fit, . ~ . - g - gappy))),
    predict(update(fit, . ~ 0 + x:g + splines::ns(z, 3)), data),
    add1(update(fit, . ~ x), formula),
    step(fit, formula, trace = 0)$anova
  )
  counted$rows()
  expect_alike(fits, tools)
  expect_identical(counted$rows(), 0)
  skip_if_not_installed("sandwich")
  smaller <- lapply(fits, function(fit) update(fit, . ~ x + g))
  expect_equal(vcov(smaller$ours, cluster = ~firm), sandwich::vcovCL(smaller$theirs, ~firm))
  unlink(files)
  expect_alike(fits, tools)
})

test_that("update() reads again where the rows may differ", {
  data <- panel_data()
  files <- local_csv_files(data)
  csv <- gpuCsv(files)
  fit <- gpuLm(y ~ x + gappy + offset(z), csv)
  theirs <- lm(y ~ x + gappy + offset(z), data)
  for (change in c(. ~ . - gappy, . ~ x + gappy, log(size) ~ ., . ~ . + x:gappy)) {
    expect_as_joined(update(fit, change), update(theirs, change))
  }
  coded <- both_fits(quote(lm(y ~ x + g, contrasts = list(g = "contr.sum"))), data, csv)
  expect_alike(coded, expression(coef(update(update(fit, . ~ x), . ~ . + g))))
  expect_as_joined(update(fit, . ~ . - x, weights = w), update(theirs, . ~ . - x, weights = w))
  call <- update(fit, . ~ . - x, evaluate = FALSE)
  expect_identical(deparse1(call), "gpuLm(formula = y ~ gappy + offset(z), data = csv)")
  call$subset <- quote(flag)
  expect_identical(nobs(eval(call)), sum(data$flag & !is.na(data$gappy)) + 0)
  csv <- gpuCsv(local_csv_files(data[1:100, ]))
  expect_identical(nobs(update(fit, . ~ . - x)), 98)
  csv <- gpuCsv(files)
  write.csv(data[1:40, ], files)
  expect_identical(nobs(update(fit, . ~ . - x)), 39)
})

test_that("update() notices a change to what the model or the transform refers to", {
  data <- panel_data()
  power <- 2
  least <- 1
  chunks <- 0
  kept <- function(d) d[d$x > least, ]
  csv <- gpuCsv(local_csv_files(data), function(d) {
    chunks <<- chunks + 1
    kept(d)
  })
  for (change in expression(power <- 3, least <- 2, kept <- function(d) d[d$flag, ])) {
    fit <- gpuLm(y ~ I(x^power) + z, csv)
    chunks <- 0
    update(fit, . ~ . - z)
    expect_identical(chunks, 0)
    eval(change)
    expect_as_joined(update(fit, . ~ . - z), lm(y ~ I(x^power), kept(data)))
  }
})

test_that("predictions have lm's errors and intervals", {
  data <- panel_data()
  for (call in expression(lm(y ~ x * g + gappy), lm(y ~ poly(x, 2) + offset(z), weights = w))) {
    fits <- both_fits(call, data)
    expect_alike(
      fits,
      expression(
        predict(fit, data, se.fit = TRUE),
        predict(fit, data, interval = "confidence", level = 0.9),
        predict(fit, data[1, ], se.fit = TRUE, interval = "prediction")[-2],
        predict(fit, data, interval = "prediction", weights = ~w),
        predict(fit, data, interval = "prediction", pred.var = 2)
      )
    )
  }
  expect_equal(
    predict(fits$ours, chunks_of(data, 50), interval = "confidence"),
    `rownames<-`(predict(fits$theirs, data, interval = "confidence"), NULL)
  )
  far <- both_fits(quote(lm(y ~ year + I(year^2))), data)
  expect_alike(far, expression(predict(fit, data, se.fit = TRUE)$se.fit))
  expect_input_error(predict(fits$ours, data, interval = "pred", weights = 1:2), "`weights`")
  expect_warning(predict(fits$ours, data, weights = 2), "`weights` will be disregarded")
  glm <- gpuGlm(count ~ x, poisson, chunks_of(data, 50))
  expect_input_error(predict(glm, data, interval = "confidence"), "`interval` is for linear")
})

test_that("what the tables cannot do is not passed over", {
  fits <- both_fits(quote(lm(mpg ~ wt + hp)), mtcars)
  expect_equal(anova(fits$ours, lm(mpg ~ wt, mtcars)), anova(fits$theirs, lm(mpg ~ wt, mtcars)))
  expect_warning(anova(fits$ours, cluster = ~cyl), "`cluster` will be disregarded")
  expect_warning(drop1(fits$ours, cluster = ~cyl), "`cluster` will be disregarded")
  expect_input_error(anova(fits$ours, lm(mpg ~ wt, mtcars[-1, ])), "same size")
  expect_input_error(anova(fits$ours, glm(mpg ~ wt, data = mtcars)), "all be linear")
  expect_input_error(drop1(fits$ours, "qsec"), "scope")
  expect_input_error(add1(fits$ours, ~ . + absent), "no column `absent`")
  expect_input_error(add1(fits$ours, ~wt), "scope")
})
