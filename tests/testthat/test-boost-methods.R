test_devices("new data is matched by name, label and unit", {
  data <- boost_data(400, "poisson")
  data$wait <- as.difftime(round(data$w * 8), units = "hours")
  fit <- gpuBoost(y ~ a + f + text + flag + day + wait + offset(o), poisson, data, 10)
  expected <- predict(fit, data)
  expect_identical(expected, predict(fit))
  expect_equal(predict(fit, data, "response"), exp(expected))
  expect_identical(predict(fit, data, nrounds = 4), predict(update(fit, nrounds = 4)))
  other <- rev(data)
  other$f <- factor(other$f, c("unused", rev(levels(data$f))))
  other$text <- factor(other$text)
  other$flag <- as.integer(other$flag)
  other$day <- format(other$day)
  units(other$wait) <- "mins"
  expect_identical(expect_silent(predict(fit, other)), expected)
  expect_identical(predict(fit, other[9, ]), expected[9])
  expect_length(predict(fit, other[0, ], "response"), 0L)
})

test_devices("unseen levels count as missing, with one warning", {
  data <- boost_data(400)
  fit <- gpuBoost(y ~ a + f + text, gaussian, data, 10, subset = !f %in% "level 2")
  gapped <- transform(data, f = replace(f, f %in% "level 2", NA), text = replace(text, 390, NA))
  data$text[390] <- "{new}"
  for (newdata in list(data, chunks_of(data, 50))) {
    found <- outcome(predict(fit, newdata))
    expect_identical(unname(found$value), unname(predict(fit, gapped)))
    expect_length(found$warnings, 1L)
    expect_match(found$warnings, "`f` has \"level 2\"; `text` has \"{new}\"", fixed = TRUE)
  }
  expect_warning(update(fit, data = gapped, validation = data), "level 2")
})

test_that("new data that cannot be used is refused by name", {
  withr::local_options(gpurs.device = "cpu")
  data <- withr::with_seed(1, boost_data(100))
  a <- o <- w <- data$a
  fit <- gpuBoost(y ~ a + f + offset(o), gaussian, data, 3, offset = log(w))
  for (name in c("a", "f", "o", "w")) {
    lacking <- data[names(data) != name]
    expect_input_error(predict(fit, lacking), sprintf("no column `%s`", name))
    expect_input_error(
      predict(fit, gpuCsv(local_csv_files(lacking))),
      sprintf("no column `%s`", name)
    )
  }
  exposure <- data$w
  expect_input_error(predict(update(fit, offset = exposure), data), "`exposure`")
  expect_input_error(predict(update(fit, offset = data$w), data), "`data`")
  expect_input_error(predict(fit, transform(data, a = text)), "`a` was fitted as numeric")
  expect_input_error(predict(fit, transform(data, a = day)), "`a` was fitted as numeric")
  expect_input_error(predict(fit, transform(data, o = text)), "offset")
  expect_input_error(predict(fit, data, nrounds = 4), "`nrounds`.*1 to 3")
  expect_input_error(predict(fit, nrounds = 2), "`newdata`")
  expect_input_error(predict(fit, data, "class"), "`type`")
  expect_input_error(predict(fit, 1:3), "`newdata`")
  expect_input_error(residuals(fit), "keep no response")
  expect_input_error(predict(`[[<-`(fit, "version", 3L), data), "later version")
  for (column in c("left", "predictor")) {
    damaged <- fit
    damaged$trees[[column]][1] <- 1000L
    expect_input_error(predict(damaged, data), "damaged")
  }
})

test_that("a summary ranks the predictors by gain, and fits print and plot", {
  withr::local_options(gpurs.device = "cpu")
  data <- withr::with_seed(1, boost_data(500))
  data$y[1] <- NA
  fit <- gpuBoost(y + 9 * (text == "x") ~ a + text + I(0 * a), gaussian, data, 5, validation = data)
  importance <- summary(fit)$importance
  expect_identical(importance$predictor, c("text", "a", "I(0 * a)"))
  gains <- rowsum(na.omit(fit$trees[c("gain", "cover")]), na.omit(fit$trees$predictor))
  expect_equal(importance$gain, c(rev(gains$gain) / sum(gains$gain), 0))
  expect_identical(sum(importance$splits), sum(!is.na(fit$trees$left)))
  expect_identical(summary(fit, nrounds = 2)[-1], summary(update(fit, nrounds = 2))[-1])
  expect_output(
    print(fit),
    "5 trees of the gaussian family, on 499 rows and 3 predictors.*1 row[.]"
  )
  expect_output(print(summary(fit), most = 2), "Importance.*text.*and 1 more")

  withr::local_pdf(NULL)
  expect_identical(expect_silent(plot(fit, main = "Both")), fit)
  expect_identical(par("mfrow"), c(1L, 1L))
  plot(fit, "loss", xaxs = "i", yaxs = "i")
  expect_equal(par("usr"), c(1, 5, range(fit$loss[-1])))
  expect_silent(plot(update(fit, gamma = 1e9, validation = NULL)))
  expect_input_error(plot(fit, "trees"), "`which`")
})
