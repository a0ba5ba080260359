expect_same_multinom <- function(call, newdata) {
  testthat::skip_if_not_installed("nnet")
  ours <- eval(call, parent.frame())
  call[[1]] <- quote(nnet::multinom)
  call[c("trace", "reltol", "maxit", "Hess")] <- list(FALSE, 1e-15, 5000, TRUE)
  theirs <- eval(call, parent.frame())
  tools <- list(
    coef,
    vcov,
    deviance,
    AIC,
    logLik,
    predict,
    function(fit) summary(fit)$standard.errors,
    function(fit) predict(fit, type = "probs"),
    function(fit) predict(fit, newdata),
    function(fit) predict(fit, newdata, type = "probs")
  )
  for (tool in tools) {
    testthat::expect_equal(tool(ours), tool(theirs), tolerance = 1e-4)
  }
}

test_devices("fits agree with nnet's", {
  skip_if_not_installed("MASS")
  expect_same_multinom(
    quote(gpuMultinom(Sat ~ Infl + Type + Cont, MASS::housing, weights = Freq)),
    MASS::housing[1:5, ]
  )
  expect_identical(gpuLastRun()$device, device)
  expect_same_multinom(quote(gpuMultinom(Species ~ Sepal.Width, iris, subset = -(1:9))), iris[70, ])
  expect_same_multinom(quote(gpuMultinom(factor(am) ~ wt, mtcars)), mtcars[1:3, ])
  expect_same_multinom(quote(gpuMultinom(factor(Month) ~ Ozone, airquality)), airquality[1:6, ])
})

test_devices("counts, offsets and two classes agree with glm", {
  fit <- gpuMultinom(cbind(ncontrols, ncases) ~ alcgp + offset(unclass(agegp) / 3), esoph)
  expected <- glm(
    cbind(ncases, ncontrols) ~ alcgp + offset(unclass(agegp) / 3),
    binomial,
    esoph,
    epsilon = 1e-13
  )
  expect_equal(coef(fit)["ncases", ], coef(expected))
  expect_equal(unname(vcov(fit)), unname(vcov(expected)), tolerance = 1e-6)
  expect_equal(predict(fit, esoph, "probs")[, 2], fitted(expected))
})

test_devices("aliased columns, separation and float32 are handled", {
  plain <- gpuMultinom(Species ~ Sepal.Width, iris)
  aliased <- gpuMultinom(Species ~ Sepal.Width + I(-Sepal.Width), iris)
  expect_equal(coef(aliased), cbind(coef(plain), "I(-Sepal.Width)" = NA))
  expect_equal(
    coef(gpuMultinom(Species ~ Sepal.Width, iris, useSingle = TRUE)),
    coef(plain),
    tolerance = 1e-6
  )
  expect_equal(deviance(gpuMultinom(Species ~ ., iris)), 11.8985, tolerance = 1e-4)
  expect_output(print(summary(plain)), "Std. Errors")
  expect_warning(gpuMultinom(Species ~ ., iris, maxit = 2), "converge")
  expect_input_error(gpuMultinom(Species ~ ., iris[1:9, ]), "two classes")
  expect_input_error(gpuMultinom(gear ~ log(am), mtcars), "log\\(am\\)")
})
