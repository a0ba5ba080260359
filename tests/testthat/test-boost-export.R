skip_if_not_installed("jsonlite")
withr::local_options(gpurs.device = "cpu")

test_that("an exported model names its predictors and codings, and is refused a bad path", {
  data <- withr::with_seed(1, boost_data(100))
  levels(data$f)[1] <- "a \"quoted\" \u00e9"
  fit <- gpuBoost(y ~ a + f, gaussian, data, 3)
  file <- withr::local_tempfile(fileext = ".json")
  expect_identical(expect_silent(gpuBoostExport(fit, file, 2)), file)
  learner <- jsonlite::fromJSON(file)$learner
  expect_identical(learner$feature_names, c("a", "f"))
  expect_identical(jsonlite::fromJSON(learner$attributes$codings), list(f = levels(data$f)))
  expect_identical(learner$gradient_booster$model$trees$id, 0:1)
  connections <- nrow(showConnections(all = TRUE))
  expect_input_error(gpuBoostExport(fit, file.path(file, "below")), "`file` cannot be written")
  expect_lte(nrow(showConnections(all = TRUE)), connections)
  expect_input_error(gpuBoostExport(fit, NA), "`file`")
  expect_input_error(gpuBoostExport(lm(y ~ a, data), file), "`fit`")
  expect_input_error(gpuBoostExport(update(fit, 1e50 * y ~ .), file), "too large for float32")
  expect_warning(gpuBoostExport(update(fit, ~ I(a + 1e9)), file), "`I\\(a \\+ 1e\\+09\\)`.*float32")
})

test_that("xgboost predicts exported models as we do", {
  skip_if_not(has_xgboost(), "no R with xgboost")
  skip_on_cran()
  withr::local_seed(1)
  for (family in c("gaussian", "binomial", "poisson")) {
    data <- boost_data(3000, family, levels = 300)
    data$time <- as.POSIXct("2024-01-01", "UTC") + runif(3000, 0, 3e7)
    formula <- y ~ a + b + f + text + flag + day + time
    if (family == "poisson") {
      formula <- update(formula, ~ . + offset(o))
    }
    fit <- gpuBoost(formula, family, data, 30, subset = 1:1000, min_child_weight = 0.1)
    file <- expect_silent(gpuBoostExport(fit, withr::local_tempfile(fileext = ".json")))
    # Some values lie at thresholds and just below them.
    cuts <- fit$trees$threshold[fit$trees$predictor %in% 1L]
    data$a[1001:3000] <- c(sample(cuts, 1500, TRUE) * (1 + c(0, -2^-52, 2^-52)), rep(NA, 500))
    expect_warning(expected <- predict(fit, data, "response"), "not seen")
    predictions <- function(xgb, file, rows) {
      model <- xgb$xgb.load(file)
      x <- xgb$xgb.DMatrix(rows$x, base_margin = rows$offset)
      list(
        response = predict(model, x),
        first = predict(model, x, outputmargin = TRUE, iterationrange = c(1, 5)),
        explained = rowSums(predict(model, x, predcontrib = TRUE)),
        gain = xgb$xgb.importance(model = model)[["Gain"]]
      )
    }
    theirs <- with_xgboost(predictions, file, xgboost_rows(fit, data))
    expect_lt(max(abs(theirs$response - expected) / pmax(1, expected)), 1e-5)
    link <- function(...) suppressWarnings(predict(fit, data, ...))
    expect_lt(max(abs(theirs$first - link(nrounds = 5))), 1e-5)
    expect_lt(max(abs(theirs$explained - link())), 1e-4)
    expect_equal(theirs$gain, summary(fit)$importance$gain, tolerance = 1e-5)
  }
})

test_that("xgboost takes any term's name, and never codes a factor by the order of its levels", {
  skip_if_not(has_xgboost(), "no R with xgboost")
  skip_on_cran()
  withr::local_seed(1)
  withr::local_options(OutDec = ",", scipen = -5)
  data <- boost_data(2000, "binomial", levels = 12)
  data$m <- cbind(data$w)
  fit <- gpuBoost(y ~ f + I(a < 0) + m[, 1] + text, binomial, data, 10)
  file <- gpuBoostExport(fit, withr::local_tempfile(fileext = ".json"))
  rows <- xgboost_rows(fit, data)$x
  expected <- unname(predict(fit, data, "response"))
  expect_lt(max(abs(python_predictions(file, rows) - expected)), 1e-5)
  for (levels in list(rev(levels(rows$f)), sample(levels(rows$f), 5))) {
    rows$f <- factor(rows$f, levels)
    rows$text <- factor(rows$text, c("z", "x", "y"))
    kept <- data$f %in% c(levels, NA)
    expect_lt(max(abs(python_predictions(file, rows[kept, ]) - expected[kept])), 1e-5)
    scored <- function(xgb, file, rows) {
      model <- xgb$xgb.load(file)
      names(rows) <- xgb$getinfo(model, "feature_name")
      tryCatch(predict(model, rows), error = function(error) NULL)
    }
    in_r <- with_xgboost(scored, file, rows[kept, ])
    expect_true(is.null(in_r) || max(abs(in_r - expected[kept])) < 1e-5)
  }
})

test_that("on public data, the held-out loss is within 2% of xgboost's", {
  skip_if_not(has_xgboost(), "no R with xgboost")
  skip_on_cran()
  lapply(c("ggplot2", "carData", "survival"), skip_if_not_installed)
  sets <- boost_data_sets()
  penalised <- list(eta = 0.1, max_depth = 4, min_child_weight = 5, lambda = 3, alpha = 0.5)
  for (name in names(sets)) {
    for (parameters in list(list(), penalised)) {
      losses <- held_out_losses(sets[[name]], parameters)
      expect_lt(losses[["gpurs"]], 1.02 * losses[["xgboost"]], label = name)
    }
  }
})
