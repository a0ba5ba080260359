skip_if_not_installed("sandwich")

robust_calls <- expression(
  lm(y ~ x * g + gappy),
  lm(y ~ x + I(2 * x) + flag + offset(z), weights = w, subset = year > 2001),
  lm(y ~ 0 + poly(x, 2):g),
  lm(y ~ 1),
  glm(count ~ x + g + gappy + offset(log(w)), poisson),
  glm(flag ~ x + I(-x) + z, binomial("probit")),
  glm(cbind(count, w) ~ g + x, quasibinomial),
  glm(size ~ scale(x) + g, Gamma("log"), weights = w)
)

test_devices("robust and clustered covariances are sandwich's", {
  data <- panel_data()
  csv <- gpuCsv(local_csv_files(data, 3), chunkBytes = 3000)
  for (call in robust_calls) {
    fits <- both_fits(call, data, csv)
    for (type in paste0("HC", 0:3)) {
      expect_equal(vcov(fits$ours, FALSE, type = type), sandwich::vcovHC(fits$theirs, type))
    }
    for (cluster in c(~firm, ~name, ~g, ~ name + year)) {
      expected <- sandwich::vcovCL(fits$theirs, cluster)
      expect_equal(vcov(fits$ours, FALSE, cluster = cluster), expected)
    }
    for (type in c("HC0", "HC1")) {
      expected <- sandwich::vcovCL(fits$theirs, ~ firm + year, type)
      expect_equal(vcov(fits$ours, FALSE, type = type, cluster = ~ firm + year), expected)
    }
    expect_identical(is.na(vcov(fits$ours, type = "HC1")), is.na(vcov(fits$theirs)))
    expect_alike(
      fits,
      expression(
        sandwich::vcovHC(fit),
        sandwich::bread(fit),
        `rownames<-`(sandwich::estfun(fit), NULL),
        sandwich::sandwich(fit),
        sandwich::vcovCL(fit, seq_len(nobs(fit)) %% 7),
        sandwich::vcovCL(fit, seq_len(nobs(fit)) %% 7, "HC0")
      )
    )
  }
})

withr::local_options(gpurs.device = "cpu")

test_that("rows of zero weight, levels and labels count as they do in sandwich", {
  data <- transform(panel_data(), level = factor(firm, 0:31), day = as.Date("2020-01-01") + year)
  data$mixed <- c(data$firm[-240], "other")
  data$signed <- rep(c(0, -0, 1, 2), 60)
  data$both <- ifelse(data$flag, data$name, iconv(data$name, "UTF-8", "latin1"))
  fits <- both_fits(quote(lm(y ~ x, weights = w - 2, subset = w > 1)), data)
  expect_equal(vcov(fits$ours, type = "HC1"), sandwich::vcovHC(fits$theirs, "HC1"))
  for (cluster in c(~level, ~day, ~mixed, ~signed, ~flag, ~ level + day)) {
    expect_equal(vcov(fits$ours, cluster = cluster), sandwich::vcovCL(fits$theirs, cluster))
  }
  expect_equal(vcov(fits$ours, cluster = ~both), vcov(fits$ours, cluster = ~name))
  # The term is numeric in most chunks, and must stay text while the labels become so.
  csv <- gpuCsv(local_csv_files(data, 2), chunkBytes = 2000)
  fits <- both_fits(bquote(lm(y ~ x + ifelse(z == .(data$z[200]), "high", flag + 0))), data, csv)
  expect_equal(vcov(fits$ours, cluster = ~mixed), sandwich::vcovCL(fits$theirs, ~mixed))
  expect_equal(
    vcov(fits$ours, cluster = ~ paste(g, year)),
    sandwich::vcovCL(fits$theirs, paste(data$g, data$year))
  )
})

test_that("many clusters are summed across chunks", {
  data <- data.frame(id = sample(5e4, 2e5, TRUE), x = rnorm(2e5))
  data$y <- sin(data$id) + rnorm(2e5)
  fits <- both_fits(quote(lm(y ~ x)), data, frames_source(split(data, rep(1:2, each = 1e5))))
  expect_equal(vcov(fits$ours, cluster = ~id), sandwich::vcovCL(fits$theirs, ~id))
})

test_that("tables and intervals take the same arguments, and one pass each", {
  skip_if_not_installed("lmtest")
  data <- panel_data()
  counted <- local_counted_csv(data)
  for (call in robust_calls[c(1, 5)]) {
    fits <- both_fits(call, data, counted$csv)
    covariance <- sandwich::vcovCL(fits$theirs, ~firm)
    expected <- lmtest::coeftest(fits$theirs, covariance)[, 1:4]
    counted$rows()
    summary <- summary(fits$ours, cluster = ~firm, correlation = TRUE)
    expect_identical(counted$rows(), 240)
    expect_equal(coef(summary), expected)
    expect_equal(summary$correlation, cov2cor(covariance))
    expect_output(print(summary), "Standard errors: HC[01], clustered by firm \\(30 clusters\\)")
    expect_equal(lmtest::coeftest(fits$ours, cluster = ~firm)[, 1:4], expected)
    expect_alike(fits, expression(lmtest::coeftest(fit, sandwich::vcovCL, cluster = ~year)[, 1:4]))
    expected <- lmtest::coefci(fits$theirs, "x", 0.9, sandwich::vcovHC)
    expect_equal(confint(fits$ours, "x", 0.9, type = "HC3"), expected)
    expect_equal(lmtest::coefci(fits$ours, "x", 0.9, sandwich::vcovHC), expected)
  }
  fits <- both_fits(quote(lm(y ~ x + z)), data)
  expect_equal(
    summary(fits$ours, type = "HC1")$fstatistic[["value"]],
    lmtest::waldtest(fits$theirs, vcov = function(fit) sandwich::vcovHC(fit, "HC1"))$F[2]
  )
  expect_identical(summary(fits$ours, cluster = ~flag)$fstatistic[["value"]], NA_real_)
})

test_that("what cannot be a cluster is refused by name", {
  data <- transform(panel_data(), one = 1, long = 2^55 + 1024 * firm)
  csv <- gpuCsv(local_csv_files(data, 2))
  fit <- gpuLm(y ~ x, csv)
  expect_input_error(vcov(fit, cluster = ~gappy), "part1.csv.*gappy` has a missing label")
  expect_input_error(vcov(fit, cluster = ~ firm + absent), "no column `absent`")
  expect_input_error(vcov(fit, cluster = ~one), "one` has only one cluster")
  expect_input_error(vcov(fit, cluster = ~long), "long` has numbers too long")
  expect_input_error(vcov(fit, cluster = ~ rank(x)), "rank\\(x\\)` depends on all the rows")
  for (cluster in list("firm", data$firm, y ~ firm, ~1, ~ firm + year + g)) {
    expect_input_error(vcov(fit, cluster = cluster), "`cluster` must be a formula")
  }
  expect_input_error(vcov(fit, cluster = ~firm, type = "HC3"), "`type` must be \"HC0\" or")
  expect_input_error(vcov(fit, type = "HC4"), "`type` must be one of")
  expect_input_error(vcov(fit, type = "HC0", dispersion = 1), "`dispersion`")
  expect_input_error(sandwich::vcovCL(fit, ~firm), "vcov\\(fit, cluster")
  # A row that the model drops needs no label.
  expect_true(all(is.finite(vcov(gpuLm(y ~ gappy, csv), cluster = ~ round(gappy)))))
  top <- max(data$z)
  alone <- gpuLm(y ~ I(z == top) + x, chunks_of(data, 100))
  expect_warning(vcov(alone, type = "HC3"), "1 of the rows.*leverage")
})

test_that("data that has changed or gone is refused", {
  data <- panel_data()
  for (call in robust_calls[c(1, 5)]) {
    files <- local_csv_files(data, 2)
    least <- 0
    fit <- both_fits(call, data, gpuCsv(files, function(d) d[d$x > least, ]))$ours
    least <- 1.1
    expect_input_error(vcov(fit, type = "HC0"), "the data has changed")
    write.csv(data[1:100, ], files[2], row.names = FALSE)
    expect_input_error(vcov(fit, type = "HC0"), "part2.csv\" has changed")
    expect_input_error(add1(fit, ~ . + z), "part2.csv\" has changed")
    unlink(files[1])
    expect_input_error(summary(fit, cluster = ~firm), "part1.csv\" is gone")

    source <- chunks_of(data, 100)
    fit <- both_fits(call, data, source)$ours
    environment(source)$data$x[7] <- 9
    expect_input_error(vcov(fit, cluster = ~firm), "the data has changed")
    environment(source)$data$x <- "text"
    expect_input_error(vcov(fit, cluster = ~firm), "the data has changed")
    environment(source)$data <- transform(data, x = rev(x))
    if (!is_linear(fit)) expect_input_error(drop1(fit), "the data has changed")
  }
})
