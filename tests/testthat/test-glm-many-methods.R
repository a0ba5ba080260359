others <- cbind(as.matrix(mtcars[c("hp", "qsec", "drat")]), constant = 2, broken = Inf)
many <- function(family) {
  suppressWarnings(gpuGlmMany(carb ~ wt, family, mtcars, predictors = others))
}
single <- function(family, name) {
  glm(carb ~ wt + predictor, family, cbind(mtcars, predictor = others[, name]))
}

test_that("the long table and the intervals are those of each glm", {
  for (family in list(poisson, quasipoisson, gaussian)) {
    fits <- many(family)
    table <- as.data.frame(fits)
    expect_named(table, c("fit", "term", "estimate", "std.error", "statistic", "p.value"))
    expect_identical(table$term, rep(c("(Intercept)", "wt", "predictor"), 5))
    for (name in colnames(others)[1:4]) {
      fit <- single(family, name)
      rows <- table[table$fit == name & !is.na(table$estimate), -(1:2)]
      expect_equal(as.matrix(rows), coef(summary(fit)), ignore_attr = TRUE)
      expect_equal(confint(fits, level = 0.8)[, name, ], confint.default(fit, level = 0.8))
    }
    expect_true(all(is.na(table[12:15, -(1:2)])))
    expect_equal(as.data.frame(fits, parm = 3), table[1:5 * 3, ], ignore_attr = "row.names")
    expect_identical(confint(fits, "wt"), confint(fits)["wt", , , drop = FALSE])
    expect_identical(data.frame(fits), table)
    expect_identical(deviance(fits), fits$deviance)
  }
  expect_input_error(confint(fits, "weight"), "`parm` must name")
  expect_input_error(confint(fits, level = 95), "`level`")
  expect_warning(as.data.frame(fits, term = "wt"), "disregarded")
})

test_that("the summary describes each coefficient over the fits that estimate it", {
  fits <- many(gaussian)
  found <- summary(fits, level = 0.9)$coefficients["predictor", ]
  tests <- sapply(colnames(others)[1:3], function(name) coef(summary(single(gaussian, name)))[3, ])
  expected <- c(
    3,
    mean(tests[1, ]),
    sd(tests[1, ]),
    quantile(tests[1, ], c(0.05, 0.5, 0.95)),
    median(tests[2, ]),
    sum(p.adjust(tests[4, ], "BH") <= 0.1)
  )
  expect_equal(unname(found), unname(expected))
  expect_output(print(summary(fits)), "5 fits.*Median SE.*rate of 5%.*1 of 5 fits failed")
  expect_output(print(fits), "gaussian.*predictor.*1: the predictor has infinite values")
  counts <- withr::with_seed(1, rmultinom(50, 32, rep(1, 32)))
  fits <- gpuGlmMany(mpg ~ 1, data = mtcars, resamples = counts)
  expect_equal(summary(fits)$coefficients[, "SD"], sd(colSums(counts * mtcars$mpg) / 32))
  expect_output(print(fits), "first 5")
})

test_that("plots span their values, even where a p-value underflows", {
  withr::local_pdf(NULL)
  spans <- function(...) {
    plot(...)
    graphics::par("usr")
  }
  x <- seq(0, 1, length.out = 2000)
  fits <- gpuGlmMany(~x, responses = outer(x, c(1, 5, 9)) + sin(1e4 * x^2) / 10)
  expect_identical(min(as.data.frame(fits)$p.value), 0)
  expect_equal(spans(fits, xaxs = "i", xlab = "Slope")[1:2], range(coef(fits)["x", ]))
  expect_gt(spans(fits)[4], 400)
  expect_equal(spans(fits, which = "qq", xaxs = "i")[1:2], range(-log10(ppoints(3))))
  expect_lt(spans(fits, 1, "histogram", main = "Intercepts")[2], 0.1)
  expect_input_error(plot(fits, 1:2), "one coefficient")
  expect_input_error(plot(gpuGlmMany(~ I(0 * x), responses = x)), "anything to plot")
})
