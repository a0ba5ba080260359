expect_same_glm <- function(call, ..., env = parent.frame()) {
  theirs <- outcome(eval(call, env))
  call[[1]] <- quote(gpuGlm)
  ours <- outcome(eval(call, env))
  testthat::expect_identical(ours$warnings, theirs$warnings)
  testthat::expect_false(is.null(theirs$value))
  expect_same_fit(ours$value, theirs$value, ...)
}

all_families <- function() {
  with_links <- function(make, links) lapply(links, function(link) do.call(make, list(link = link)))
  c(
    with_links(gaussian, c("identity", "log", "inverse")),
    with_links(binomial, c("logit", "probit", "cauchit", "cloglog", "log")),
    with_links(poisson, c("log", "identity", "sqrt")),
    with_links(Gamma, c("inverse", "identity", "log")),
    with_links(inverse.gaussian, c("1/mu^2", "inverse", "identity", "log")),
    list(
      quasibinomial(),
      quasipoisson(),
      quasi(),
      quasi("logit", "mu(1-mu)"),
      quasi(power(1 / 3), "mu"),
      quasi("log", "mu^2"),
      quasi("log", "mu^3"),
      MASS::negative.binomial(2.5),
      MASS::negative.binomial(9, "sqrt")
    )
  )
}

simulated <- function(family, n = 300) {
  data <- data.frame(u = runif(n), v = runif(n), w = rpois(n, 3))
  counts <- grepl("poisson|Negative", family$family)
  binary <- grepl("binomial", family$family) || identical(family$varfun, "mu(1-mu)")
  data$y <- if (binary) {
    rbinom(n, 1, 0.2 + 0.2 * data$u)
  } else if (counts) {
    rpois(n, 6 + 3 * data$u)
  } else {
    rgamma(n, 20, 10 - 3 * data$u)
  }
  data
}

test_devices("every family and link equals glm, with weights, offsets and aliasing", {
  skip_if_not_installed("MASS")
  for (family in all_families()) {
    expect_length(native_family(family), 4)
    data <- simulated(family)
    expect_same_glm(quote(glm(y ~ u + v, family, data)))
    expect_same_glm(quote(glm(y ~ u + I(1 - u) + v, family, data, weights = w, offset = v / 100)))
  }
  expect_identical(gpuLastRun()$device, device)
})

test_devices("fits of real data equal glm's in every field", {
  skip_if_not_installed("MASS")
  calls <- expression(
    glm(cbind(ncases, ncontrols) ~ agegp + alcgp, binomial, esoph),
    glm(type ~ ., "binomial", MASS::Pima.tr, x = TRUE, y = FALSE, model = FALSE),
    glm(am == 1 ~ wt, binomial("probit"), mtcars, start = c(1, -0.5), epsilon = 1e-12),
    glm(
      Claims ~ District + Age + offset(log(Holders)),
      poisson,
      MASS::Insurance,
      offset = Holders / 1e4
    ),
    glm(Ozone ~ Wind, Gamma("log"), airquality, na.action = na.exclude, mustart = Ozone + 1),
    glm(carb ~ wt, poisson, mtcars, etastart = wt / 3, subset = cyl > 4),
    glm(carb ~ 0 + offset(log(wt)), poisson, mtcars),
    glm(carb ~ 0 + wt, poisson, mtcars, offset = log(gear)),
    glm(Employed ~ ., gaussian, longley),
    glm(mpg / 40 ~ wt, binomial, mtcars)
  )
  for (call in calls) {
    expect_same_glm(call)
  }
})

test_devices("nested factors alias the columns that glm aliases", {
  data <- data.frame(city = factor(sample(12, 400, TRUE)), n = rpois(400, 5) + 1)
  data$country <- factor(as.integer(data$city) %% 3)
  data$y <- rbinom(400, data$n, 0.4) / data$n
  expect_same_glm(quote(glm(y ~ country + city, binomial, data, weights = n)), up_to_signs = TRUE)
})

test_devices("separation, step-halving and non-convergence are reported as by glm", {
  x <- 1:20
  ours <- outcome(gpuGlm(x > 10 ~ x, binomial))
  theirs <- outcome(glm(x > 10 ~ x, binomial))
  expect_identical(ours$warnings, theirs$warnings)
  expect_identical(ours$value[c("iter", "converged")], theirs$value[c("iter", "converged")])
  expect_same_glm(quote(glm(am ~ wt, binomial, mtcars, maxit = 2)))
  expect_same_glm(quote(glm(am ~ wt, binomial("log"), mtcars, start = c(-1, 0), maxit = 12)), 1e-6)
  y <- c(0.01, 30, 0.02, 0.5, 0.01, 0.3, 0.001, 0.2)
  expect_same_glm(quote(glm(y ~ x[1:8], Gamma("sqrt"), start = c(1, 0), maxit = 6)), 1e-6)
  expect_input_error(gpuGlm(am ~ wt, binomial("log"), mtcars), "starting values")
  traced <- function(fit) capture.output(invisible(fit(am ~ wt, binomial, mtcars, trace = TRUE)))
  expect_identical(traced(gpuGlm), traced(glm))
})

test_devices("a family's own functions are used, whatever its name", {
  altered <- binomial()
  altered$linkinv <- function(eta) 0.05 + 0.9 * plogis(eta)
  altered$mu.eta <- function(eta) 0.9 * dlogis(eta)
  spread <- poisson()
  spread$variance <- function(mu) mu^1.5
  for (family in list(altered, spread)) {
    expect_null(native_family(family))
    data <- simulated(family)
    expect_same_glm(quote(glm(y ~ u + v, family, data, weights = w)))
  }
})

test_devices("gpuGlm.fit equals glm.fit, and serves as glm's method", {
  x <- cbind(1, gaussian_matrix(500, 4))
  y <- rpois(500, 2)
  expect_same_fit(gpuGlm.fit(x, y, family = poisson()), glm.fit(x, y, family = poisson()))
  expect_equal(
    anova(glm(am ~ wt + hp, binomial, mtcars, method = gpuGlm.fit)),
    anova(glm(am ~ wt + hp, binomial, mtcars))
  )
})

test_devices("float32 reaches the same estimates", {
  data <- simulated(binomial(), 5000)
  fit <- gpuGlm(y ~ u + v, binomial, data, useSingle = TRUE)
  expect_identical(fit$control$epsilon, 1e-5)
  expected <- glm(y ~ u + v, binomial, data, epsilon = 1e-5)
  expect_equal(coef(fit), coef(expected), tolerance = 1e-8)
  expect_equal(vcov(fit), vcov(expected), tolerance = 1e-4)
})

test_devices("fits run in tiles under a memory cap", devices = "gpu", {
  data <- simulated(poisson(), 4000)
  local_device_memory(2e4)
  expect_same_glm(quote(glm(y ~ u + v, poisson, data, weights = w)))
  expect_match(gpuLastRun()$reason, "tiles")
  expect_same_glm(quote(glm(y ~ u + I(2 * u) + v, poisson, data)))
})

test_devices("R's and other packages' tools give what they give for glm", {
  ours <- gpuGlm(case ~ education + spontaneous + age, binomial, infert, offset = parity / 10)
  theirs <- glm(case ~ education + spontaneous + age, binomial, infert, offset = parity / 10)
  tools <- list(
    anova,
    drop1,
    hatvalues,
    cooks.distance,
    rstandard,
    AIC,
    residuals,
    function(fit) coef(summary(fit)),
    function(fit) suppressMessages(confint(fit, "age")),
    function(fit) predict(fit, infert[1:3, ], "response", se.fit = TRUE),
    function(fit) coef(step(fit, trace = 0))
  )
  for (tool in tools) {
    expect_equal(tool(ours), tool(theirs))
  }
  for (package in c("broom", "sandwich", "car")) {
    skip_if_not_installed(package)
  }
  for (tool in list(broom::tidy, sandwich::vcovHC, car::Anova)) {
    expect_equal(tool(ours), tool(theirs))
  }
})

test_devices("bad data is named", {
  expect_input_error(gpuGlm(mpg ~ wt, binomial, mtcars), "0 <= y <= 1")
  expect_input_error(gpuGlm(-carb ~ wt, poisson, mtcars), "negative")
  expect_input_error(gpuGlm(am ~ log(vs), binomial, mtcars), "log\\(vs\\)")
  expect_input_error(gpuGlm(1 / am ~ wt, gaussian, mtcars), "response")
  expect_input_error(gpuGlm(am ~ wt, binomial, mtcars, weights = -wt), "negative")
  expect_input_error(gpuGlm(am ~ wt, "nonesuch", mtcars), "family")
  expect_input_error(gpuGlm(am ~ wt, binomial, mtcars, start = 1), "start")
  expect_error(
    gpuGlm(am ~ wt + I(-wt), binomial, mtcars, singular.ok = FALSE),
    class = "gpurs_error_singular"
  )
})

test_devices("working weights that are not numbers are an error, as in glm", {
  data <- data.frame(x = 1:5, y = c(1.8, 0.1, 0.8, 3.6, 3), w = c(0, 1, 1, 1, 1))
  own <- native <- inverse.gaussian("inverse")
  own$variance <- function(mu) mu * mu * mu
  for (family in list(native, own)) {
    expect_null(outcome(glm(y ~ x, family, data, w))$value)
    for (source in list(data, chunks_of(data, 2))) {
      expect_input_error(suppressWarnings(gpuGlm(y ~ x, family, source, w)), "variance")
    }
  }
})

test_devices("small hard problems are fitted or refused as by glm", {
  skip_if_not_installed("MASS")
  for (family in rep(all_families(), 4)) {
    data <- simulated(family, 7)
    data$y <- if (all(data$y %in% 0:1)) rbinom(7, 1, 0.5) else round(data$y * rexp(7)^2) + 1
    data$w[1] <- 0
    # Few iterations, as a fit that wanders magnifies rounding.
    theirs <- outcome(glm(y ~ u, family, data, w, maxit = 4))
    ours <- outcome(gpuGlm(y ~ u, family, data, w, maxit = 4))
    expect_equal(coef(ours$value), coef(theirs$value), tolerance = 1e-6)
  }
})

test_that("gpuGlm.fit() draws its arguments in glm.fit()'s order", {
  drawn <- function(fitter) withr::with_seed(1, fitter(cbind(1, rnorm(50)), rnorm(50))$coefficients)
  expect_equal(drawn(gpuGlm.fit), drawn(glm.fit))
})
