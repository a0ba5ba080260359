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
  expect_warning(separated <- gpuMultinom(Species ~ ., iris), "numerically 0 or 1")
  expect_equal(deviance(separated), 11.8985, tolerance = 1e-4)
  expect_output(print(summary(plain)), "Std. Errors")
  expect_warning(gpuMultinom(Species ~ ., iris, maxit = 2), "converge")
  expect_input_error(gpuMultinom(Species ~ ., iris[1:9, ]), "two classes")
  expect_input_error(gpuMultinom(gear ~ log(am), mtcars), "log\\(am\\)")
})

multinom_data <- function(n = 300) {
  data <- data.frame(x = round(1024 * rnorm(n)) / 1024, g = gl(2, 1, n), w = runif(n))
  data$y <- cut(data$x + rlogis(n), c(-Inf, -1, 1, Inf), c("a", "b", "c"))
  data
}

test_devices("the origin and unit of a predictor, and the unit of weights, change nothing", {
  data <- multinom_data()
  slopes <- function(fit, scale = 1) {
    table <- summary(fit)
    columns <- grep("x", colnames(coef(fit)))
    list(
      scale * table$coefficients[, columns],
      scale * table$standard.errors[, columns],
      fitted(fit)
    )
  }
  for (formula in c(y ~ x + g, y ~ x * g, y ~ 0 + g + x, y ~ x + I(2 * x) + g)) {
    plain <- gpuMultinom(formula, data)
    for (shift in c(1e3, 8e6, 1.7e9, 1e12)) {
      expect_no_warning(moved <- gpuMultinom(formula, transform(data, x = x + shift)))
      # Products with so large a number are themselves rounded.
      expect_equal(slopes(moved), slopes(plain), tolerance = max(1e-8, 1e-15 * shift))
    }
    for (scale in c(1e-100, 1e-9, 1e100)) {
      expect_equal(
        slopes(gpuMultinom(formula, transform(data, x = x * scale)), scale),
        slopes(plain)
      )
    }
  }
  plain <- gpuMultinom(y ~ x, data, w)
  for (scale in c(1e-14, 1e14)) {
    weighted <- gpuMultinom(y ~ x, data, w * scale)
    expect_equal(list(coef(weighted), scale * vcov(weighted)), list(coef(plain), vcov(plain)))
  }
  expect_true(all(is.na(coef(gpuMultinom(y ~ g + I(as.integer(g) / 3 + 1e9), data))[, 3])))
})

test_devices("separated classes give a fit and a warning", {
  data <- multinom_data(60)
  empty_cell <- transform(data, g = y == "a" & x > median(x[y == "a"]))
  for (call in expression(
    gpuMultinom(y ~ x, data.frame(x = c(1, 3, 100), y = factor(1:3))),
    gpuMultinom(x > 0 ~ x, data),
    gpuMultinom(cut(x, 4) ~ x + g, data),
    gpuMultinom(y ~ g, empty_cell),
    gpuMultinom(y ~ x, data, weights = as.numeric(y != "b"))
  )) {
    expect_warning(fit <- eval(call), "numerically 0 or 1")
    expect_true(all(is.finite(c(coef(fit), summary(fit)$standard.errors, residuals(fit)))))
    expect_gt(max(summary(fit)$standard.errors), 100)
  }
})

test_devices("methods and other packages' tools give what they give for nnet's fit", {
  for (package in c("nnet", "broom", "emmeans", "lmtest", "car")) {
    skip_if_not_installed(package)
  }
  data <- multinom_data()
  data$x[3] <- NA
  tools <- list(
    confint,
    extractAIC,
    BIC,
    function(fit) confint(fit, "x", 0.9),
    function(fit) unname(residuals(fit)),
    function(fit) unname(fitted(fit)),
    function(fit) c(model.frame(fit))[1:3],
    function(fit) summary(fit, TRUE, Wald.ratios = TRUE)[c("correlation", "Wald.ratios")],
    function(fit) broom::tidy(fit, conf.int = TRUE, exponentiate = TRUE),
    function(fit) broom::glance(fit),
    function(fit) car::Anova(fit),
    function(fit) car::linearHypothesis(fit, c(0, 1, 0, 0, 0, 1))$Chisq,
    function(fit) summary(emmeans::emmeans(fit, ~g, mode = "latent", data = data))[-1]
  )
  calls <- expression(
    gpuMultinom(y ~ x + g, data),
    gpuMultinom(y ~ x + g, data, weights = w, na.action = na.exclude),
    gpuMultinom(y ~ x + g, data, weights = round(2 * w))
  )
  for (call in c(calls, quote(gpuMultinom(y ~ x + g, data, weights = w, subset = y != "c")))) {
    ours <- eval(call)
    call[[1]] <- quote(nnet::multinom)
    call[c("trace", "reltol", "maxit", "Hess")] <- list(FALSE, 1e-15, 5000, TRUE)
    theirs <- suppressWarnings(eval(call))
    for (tool in if (is.null(call$subset)) tools else tools[c(1:6, 9:10)]) {
      expect_equal(tool(ours), tool(theirs), tolerance = 1e-4, label = deparse1(c(call, tool)))
    }
  }

  ours <- lapply(c(Species ~ Sepal.Length, Species ~ 1), function(f) {
    eval(bquote(gpuMultinom(.(f), iris)))
  })
  theirs <- lapply(ours, function(fit) {
    eval(bquote(nnet::multinom(.(formula(fit)), iris, trace = FALSE, reltol = 1e-15)))
  })
  expect_equal(c(do.call(anova, ours)), c(do.call(anova, theirs)), tolerance = 1e-6)
  expect_equal(
    unname(lmtest::coeftest(ours[[1]])[, 1:4]),
    unname(as.matrix(broom::tidy(theirs[[1]])[3:6])),
    tolerance = 1e-4
  )
  means <- function(fit) as.data.frame(emmeans::emmeans(fit, ~Species))
  expect_equal(means(ours[[1]]), means(theirs[[1]]), tolerance = 1e-4)
  expect_no_warning(dropped <- drop1(ours[[1]], test = "Chisq"))
  expect_equal(dropped$AIC, vapply(theirs, AIC, 1), tolerance = 1e-6)
  expect_no_warning(chosen <- step(ours[[2]], ~Sepal.Length, trace = 0))
  expect_equal(coef(chosen), coef(ours[[1]]))
})

test_that("emmeans leaves out what an aliased fit cannot estimate", {
  skip_if_not_installed("emmeans")
  data <- withr::with_seed(1, transform(multinom_data(), h = factor(w > 0.5)))
  data <- data[data$g == 1 | data$h == FALSE, ]
  means <- emmeans::emmeans(gpuMultinom(y ~ g * h, data), ~ g * h | y, mode = "latent")
  expect_identical(is.na(summary(means)$emmean), rep(c(FALSE, FALSE, FALSE, TRUE), 3))
})
