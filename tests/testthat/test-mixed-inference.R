test_devices("refits, tests and profiles are gpurs's work and lme4's results", {
  local_lme4()
  fits <- fits_beside_lme4(quote(lmer(Reaction ~ Days + (Days || Subject), sleepstudy)))
  uses <- list(
    anova = function(fit) unname(as.matrix(anova(fit, update(fit, . ~ . - Days)))),
    drop1 = function(fit) drop1(refitML(fit))$AIC,
    ranef = function(fit) ranef(fit),
    dropped = function(fit) ranef(update(fit, . ~ (1 | Subject)), drop = TRUE),
    confint = function(fit) confint(fit, c(".sig01", "Days")),
    simulate = function(fit) simulate(fit, 2L, seed = 1),
    boot = function(fit) bootMer(fit, fixef, 4L, seed = 1)$t,
    leverages = function(fit) hatvalues(fit)
  )
  for (name in names(uses)) {
    found <- suppressMessages(lapply(fits, uses[[name]]))
    expect_equal(found$ours, found$theirs, tolerance = 1e-3, label = name)
  }
  refits <- function(fit) list(update(fit, REML = FALSE), refitML(fit), refit(fit, simulate(fit)))
  is_own <- function(fit) vapply(suppressMessages(suppressWarnings(refits(fit))), is_own_fit, NA)
  expect_identical(lapply(fits, is_own), list(ours = rep(TRUE, 3L), theirs = rep(FALSE, 3L)))
  expect_identical(update(fits$ours, REML = FALSE)@call[[1L]], quote(lme4::lmer))
})

test_devices("the same holds for a generalised model", {
  local_lme4()
  fits <- fits_beside_lme4(quote(glmer(
    incidence / size ~ (1 | herd),
    cbpp,
    binomial,
    weights = size
  )))
  uses <- list(
    ranef = function(fit) ranef(fit),
    confint = function(fit) confint(fit, ".sig01"),
    boot = function(fit) bootMer(fit, fixef, 3L, seed = 1)$t,
    update = function(fit) coef(summary(update(fit, . ~ . + period)))
  )
  for (name in names(uses)) {
    found <- suppressMessages(lapply(fits, uses[[name]]))
    expect_equal(found$ours, found$theirs, tolerance = 1e-3, label = name)
  }
  expect_true(is_own_fit(refit(fits$ours, simulate(fits$ours, seed = 2))))
})

test_that("other packages take a fit", {
  local_lme4()
  lapply(c("lmerTest", "emmeans", "broom.mixed"), skip_if_not_installed)
  fits <- fits_beside_lme4(quote(lmer(angle ~ recipe + temp + (1 | recipe:replicate), lme4::cake)))
  uses <- list(
    function(fit) coef(summary(lmerTest::as_lmerModLmerTest(fit))),
    function(fit) summary(emmeans::emmeans(fit, "recipe", lmer.df = "satterthwaite")),
    function(fit) broom.mixed::tidy(fit, effects = c("fixed", "ran_pars", "ran_vals"))
  )
  for (use in uses) {
    expect_equal(use(fits$ours), use(fits$theirs), tolerance = 1e-4)
  }
})

test_that("a saved fit or profile opens and updates with lme4 alone", {
  local_lme4()
  skip_if_not_installed("callr")
  withr::local_seed(1)
  home <- list2env(list(data = long_crossed_data()), parent = globalenv())
  fits <- list(
    gpuLmer(as.formula("y ~ x + (1 | a)", home), data = home$data),
    gpuGlmer(as.formula("TICKS ~ YEAR + (1 | BROOD)", home), lme4::grouseticks, poisson)
  )
  fits[[1L]]@call$data <- quote(data)
  use <- function(fit) {
    list(coef(summary(fit)), lme4::ranef(fit), lme4::fixef(update(fit)), lme4::getME(fit, "RX"))
  }
  environment(use) <- globalenv()
  profiled <- profile(gpuLmer(as.formula("Yield ~ (1 | Batch)", home), lme4::Dyestuff), ".sig01")
  found <- callr::r(args = list(fits, use, profiled), function(fits, use, profiled) {
    loadNamespace("lme4")
    list(lapply(fits, use), confint(profiled), isNamespaceLoaded("gpurs"))
  })
  expect_equal(found, list(lapply(fits, use), confint(profiled), FALSE), tolerance = 1e-3)
})

test_devices("useGpu() reaches lme4, also through other packages", {
  local_lme4()
  counts <- glmer(TICKS ~ YEAR + (1 | BROOD), grouseticks, poisson)
  ratings <- InstEval[1:2000, ]
  formula <- y ~ service + (1 | s) + (1 | d)
  plain <- suppressWarnings(lmer(formula, ratings))
  at_any_size(withGpu({
    expect_like_lme4(fit <- lmer(formula, ratings), plain)
    expect_identical(fit@call, plain@call)
    expect_like_lme4(update(counts), counts)
    expect_true(is_own_fit(refitML(plain)))
    expect_true(is_own_fit(gpuLmer(Yield ~ (1 | Batch), Dyestuff)))
  }))
  expect_false(is_own_fit(suppressWarnings(lmer(formula, ratings))))
  skip_if_not_installed("lmerTest")
  tested <- at_any_size(withGpu(lmerTest::lmer(formula, ratings)))
  expect_true(is_own_fit(tested))
  expected <- coef(summary(suppressWarnings(lmerTest::lmer(formula, ratings))))
  expect_equal(coef(summary(tested)), expected, tolerance = 1e-4)
})

test_devices("a script keeps lme4's digits where gpurs's criterion is quick enough", {
  local_lme4()
  data <- long_crossed_data(12000L)
  for (formula in c(y ~ x + (x | a), y ~ x + (1 | a) + (1 | b))) {
    fit_both_ways <- function() {
      fit <- lmer(formula, data, weights = w)
      lapply(c(fit, refitML(fit)), function(fit) c(fit@theta, fit@beta, criterion_of(fit)))
    }
    taken <- acceleration$taken
    expect_equal(withGpu(fit_both_ways()), suppressWarnings(fit_both_ways()), tolerance = 1e-7)
    expect_gte(acceleration$taken - taken, 3)
    expect_false(is_own_fit(withGpu(lmer(formula, data))))
  }
})

test_that("a fit is compared with lme4's, from one evaluation of its data", {
  local_lme4()
  count <- 0L
  counted <- function(x) {
    count <<- count + 1L
    x
  }
  fit <- function() {
    glmer(TICKS ~ YEAR + (1 | BROOD), grouseticks, poisson, offset = counted(cHEIGHT / 99))
  }
  fit()
  usual <- count
  report <- capture.output(invisible(withGpu(fit(), compare = TRUE)), type = "message")
  expect_match(report, "^glmer +1 +[1-9][.][0-9]e-0[5-9]", all = FALSE)
  expect_identical(count, 2L * usual)
})

test_that("allFit() uses the optimisers that it compares", {
  local_lme4()
  skip_if_not_installed("lme4", "1.1.35")
  fit <- gpuLmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy)
  compared <- Filter(isS4, silently(allFit(fit, verbose = FALSE)))
  expect_identical(unique(vapply(compared, is_own_fit, NA)), FALSE)
})

test_that("useGpu() reaches an lme4 that is loaded later", {
  skip_if_not_installed("lme4")
  message <- in_new_process(function() {
    useGpu()
    lme4::glmer(TICKS ~ YEAR + (1 | BROOD), lme4::grouseticks, poisson)@optinfo$message
  })
  expect_identical(message, own_search)
})

test_devices("lme() has nlme's whole object from gpurs's search", {
  skip_if_not_installed("nlme")
  data <- transform(long_crossed_data(2500L), c = a %/% 10L)
  data$y <- data$y + rnorm(31L)[data$c + 1L]
  data$x[1L] <- NA
  randoms <- list(~ x | a, ~ 1 | c / a, list(c = ~1, a = nlme::pdDiag(~x)))
  for (random in randoms) {
    call <- bquote(nlme::lme(y ~ x, data, .(random), method = .(sample(c("ML", "REML"), 1L))))
    call$na.action <- quote(na.exclude)
    theirs <- eval(call)
    ours <- at_any_size(withGpu(eval(call)))
    expect_no_match(gpuLastRun()$reason, "did the work")
    expect_false(identical(ours[c("logLik", "modelStruct")], theirs[c("logLik", "modelStruct")]))
    expect_gte(ours$logLik, theirs$logLik - 1e-7)
    expect_equal(ours$apVar, theirs$apVar, tolerance = 0.02)
    ours$apVar <- theirs$apVar
    expect_equal(ours, theirs, tolerance = 1e-3)
  }
  data <- data.frame(g = gl(6000L, 4L), y = rep(c(1, 2, 4, 3), 6000L), x = rnorm(24000L))
  data$z <- data$y + rnorm(6000L)[data$g]
  others <- alist(
    singular = nlme::lme(y ~ 1, data, ~ 1 | g),
    determine = nlme::lme(z ~ 1, data, ~ 1 | g / y, control = list(returnObject = TRUE)),
    correlated = nlme::lme(z ~ 1, data, ~ 1 | g, nlme::corAR1(0.1, fixed = TRUE)),
    structured = nlme::lme(z ~ 1, data, list(g = nlme::pdIdent(~x))),
    control = nlme::lme(z ~ 1, data, ~ 1 | g, control = list(sigma = 1))
  )
  for (cause in names(others)) {
    ours <- withGpu(quiet_fit(others[[cause]]))
    expect_match(gpuLastRun()$reason, paste0("^nlme did the work.*", cause))
    expect_equal(ours, quiet_fit(others[[cause]]), tolerance = 1e-6)
  }
})
