withr::local_options(gpurs.device = "cpu")

test_that("a dispersion is used, whether an argument or the family gives it", {
  fits <- both_fits(quote(glm(breaks ~ wool, poisson)), warpbreaks)
  for (tool in list(
    function(fit) summary(fit, dispersion = 4)$coefficients,
    function(fit) summary(fit, correlation = TRUE)[c("correlation", "cov.scaled")],
    function(fit) vcov(fit, dispersion = 4),
    function(fit) predict(fit, warpbreaks, se.fit = TRUE, dispersion = 4)$se.fit
  )) {
    expect_equal(tool(fits$ours), tool(fits$theirs))
  }
  family <- poisson()
  family$dispersion <- 4
  expect_equal(
    coef(summary(gpuGlm(breaks ~ wool, family, chunks_of(warpbreaks, 20)))),
    coef(summary(fits$theirs, dispersion = 4))
  )
  fits <- both_fits(quote(glm(breaks ~ wool, Gamma)), warpbreaks)
  expect_equal(coef(summary(fits$ours, 1)), coef(summary(fits$theirs, 1)))
})

test_that("other packages get the distribution, degrees of freedom and likelihood", {
  skip_if_not_installed("lmtest")
  skip_if_not_installed("car")
  for (call in expression(
    glm(am ~ wt, binomial),
    glm(carb ~ wt, quasipoisson),
    glm(carb ~ wt, poisson, weights = gear - 3),
    glm(mpg ~ wt, Gamma),
    lm(mpg ~ wt, weights = gear - 3)
  )) {
    fits <- both_fits(call, mtcars)
    null <- both_fits(`[[<-`(call, 2, update(eval(call[[2]]), . ~ 1)), mtcars)
    tools <- function(fit, null) {
      list(
        unclass(lmtest::coeftest(fit))[, 1:4],
        lmtest::coefci(fit),
        as.matrix(lmtest::waldtest(fit, null)),
        if (!is.na(AIC(fit))) as.matrix(lmtest::lrtest(fit, null)),
        utils::tail(unlist(car::linearHypothesis(fit, "wt = 1")), 1),
        c(BIC(fit), sigma(fit), attr(logLik(fit), "df"))
      )
    }
    expect_equal(tools(fits$ours, null$ours), tools(fits$theirs, null$theirs), tolerance = 1e-7)
  }
})

test_that("R squared leaves an offset out", {
  fit <- gpuLm(mpg ~ wt + offset(qsec), chunks_of(mtcars, 20))
  expect_equal(summary(fit)$r.squared, summary(lm(mpg - qsec ~ wt, mtcars))$r.squared)
})

test_that("an aliased fit warns of predictions that rest on its aliases", {
  fit <- gpuLm(mpg ~ wt + twice, chunks_of(transform(mtcars, twice = 2 * wt), 20))
  expect_warning(predict(fit, transform(mtcars, twice = 1)), "rank-deficient")
  found <- suppressWarnings(predict(fit, transform(mtcars, twice = NA)))
  expect_equal(found, fitted(lm(mpg ~ wt, mtcars)))
})

test_that("arguments that need the rows are not passed over", {
  source <- chunks_of(mtcars, 20)
  expect_warning(gpuLm(mpg ~ wt, source, x = TRUE, qr = TRUE), "`x`, `qr` will be disregarded")
  expect_no_warning(gpuGlm(mpg ~ wt, gaussian, source, model = FALSE))
  expect_input_error(gpuLm(mpg ~ wt, source, method = "model.frame"), "`method`")
  expect_input_error(gpuGlm(mpg ~ wt, gaussian, source, method = function(...) 1), "`method`")
  expect_input_error(model.matrix(gpuLm(mpg ~ wt, source)), "keeps no rows")
  expect_identical(model.matrix(gpuLm(mpg ~ wt, source), mtcars), model.matrix(mpg ~ wt, mtcars))
  expect_input_error(weights(gpuLm(mpg ~ wt, source, weights = hp)), "keeps no rows")
  expect_input_error(vcov(gpuLm(mpg ~ wt, source), dispersion = 2), "`dispersion`")
})
