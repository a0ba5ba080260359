withr::local_options(gpurs.device = "cpu")

package_calls <- expression(
  lm(y ~ x * g + flag + gappy),
  lm(log(size) ~ poly(x, 2) + g + factor(year) + I(count > 2), weights = w, subset = year > 2002),
  lm(y ~ x + I(2 * x) + g + I(z > 0)),
  glm(count ~ g + splines::ns(x, 2) + offset(log(w)), poisson),
  glm(size ~ g * x, Gamma("log"))
)

test_that("broom's tables are those of the fit in memory", {
  skip_if_not_installed("broom")
  skip_if_not_installed("MASS")
  data <- panel_data()
  for (call in c(package_calls, quote(lm(y ~ 1)), quote(glm(flag ~ 0 + z, binomial)))) {
    expect_alike(
      both_fits(call, data, chunks_of(data, 150)),
      expression(
        broom::tidy(fit),
        broom::tidy(fit, conf.int = TRUE, conf.level = 0.9, exponentiate = TRUE),
        lapply(broom::glance(fit), as.double)
      ),
      1e-6
    )
  }
  fit <- gpuGlm(count ~ x, poisson, chunks_of(data, 150))
  table <- broom::tidy(fit, conf.int = TRUE, cluster = ~firm)
  expect_equal(as.matrix(table[6:7]), confint(fit, cluster = ~firm), ignore_attr = TRUE)
})

test_that("emmeans has the grid, the weights and the estimates of the fit in memory", {
  skip_if_not_installed("emmeans")
  data <- transform(panel_data(), w = ifelse(z > 2, 40, w), two = 3 + 2 * (z > 0.5))
  csv <- gpuCsv(local_csv_files(data, 2), chunkBytes = 4000)
  table <- function(grid) suppressMessages(as.data.frame(summary(grid, infer = TRUE)))
  for (call in c(package_calls, quote(lm(y ~ two * g + log(x))))) {
    expect_alike(
      both_fits(call, data, csv),
      expression(
        emmeans::ref_grid(fit)@grid,
        table(pairs(emmeans::emmeans(fit, ~g, type = "response"))),
        table(emmeans::emmeans(fit, ~1, weights = "proportional")),
        table(emmeans::emmeans(fit, ~ g | x, cov.reduce = range)),
        table(emmeans::emmeans(fit, ~g, at = list(x = 2)))
      )
    )
  }
  expect_alike(
    both_fits(package_calls[[2]], data, csv),
    expression(
      table(emmeans::emmeans(fit, ~g, data = data[data$year > 2002, ])),
      table(emmeans::emmeans(fit, ~year, nuisance = "g", wt.nuis = "proportional")),
      table(emmeans::emtrends(fit, ~g, "x"))
    )
  )
  fits <- both_fits(package_calls[[3]], data, csv)
  robust <- vcov(fits$ours, cluster = ~firm)
  expect_equal(
    table(emmeans::emmeans(fits$ours, ~g, vcov. = robust)),
    table(emmeans::emmeans(fits$theirs, ~g, vcov. = robust[-3, -3]))
  )
})

test_that("the usual grid takes few rows", {
  data <- data.frame(y = rnorm(5000), x = runif(5000), g = c("a", "b"))
  rows <- grid_rows(gpuLm(y ~ x + g, chunks_of(data, 1000)), c("x", "g"), TRUE)
  expect_lt(nrow(rows), 10)
  expect_equal(c(range(rows$x), mean(rows$x)), c(range(data$x), mean(data$x)))
})

test_that("car and lmtest test hypotheses as they do in memory", {
  skip_if_not_installed("car")
  skip_if_not_installed("lmtest")
  data <- panel_data()
  for (call in package_calls[c(1, 5)]) {
    fits <- both_fits(call, data, chunks_of(data, 150))
    expect_alike(
      fits,
      expression(
        car::linearHypothesis(fit, c("x = 1", "gb = gc")),
        car::linearHypothesis(fit, "x", test = "Chisq", vcov. = 2 * vcov(fit))[2, ][[3]],
        lmtest::coeftest(fit)[, 1:4]
      )
    )
  }
  fits <- both_fits(package_calls[[1]], data)
  expect_alike(fits, expression(car::linearHypothesis(fit, "x", white.adjust = "hc1")$F))
})
