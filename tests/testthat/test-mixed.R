test_devices("the models of lme4's data sets agree with lme4's", {
  local_lme4()
  trials <- quote(cbind(incidence, size - incidence) ~ period + (1 | herd))
  calls <- alist(
    lmer(Reaction ~ Days + (Days | Subject), sleepstudy),
    lmer(Reaction ~ Days + (Days || Subject), sleepstudy, REML = FALSE),
    lmer(Reaction ~ 0 + (1 | Subject), sleepstudy, start = 3),
    lmer(Yield ~ 1 + (1 | Batch), Dyestuff),
    lmer(Yield ~ 1 + (1 | Batch), Dyestuff2),
    lmer(strength ~ 1 + (1 | batch / cask), Pastes),
    lmer(diameter ~ 1 + (1 | plate) + (1 | sample), Penicillin),
    lmer(angle ~ recipe * temperature + (1 | recipe:replicate), cake, REML = FALSE),
    lmer(distance ~ age + (age | Subject) + (0 + dummy(Sex, "Female") | Subject), nlme::Orthodont),
    lmer(y ~ service + (1 | s) + (1 | d) + (1 | dept), InstEval[1:3000, ]),
    glmer(eval(trials), cbpp, binomial),
    glmer(eval(trials), cbpp, "binomial", nAGQ = 0),
    glmer(eval(trials), cbpp, binomial, glmerControl("bobyqa", optCtrl = list(maxfun = 2e5))),
    glmer(eval(trials), cbpp, binomial, glmerControl(nAGQ0initStep = FALSE)),
    glmer(
      incidence / size ~ period + (1 | herd) + (1 | herd:period),
      cbpp,
      binomial,
      weights = size
    ),
    glmer(TICKS ~ YEAR + scale(HEIGHT) + (1 | BROOD) + (1 | INDEX), grouseticks, poisson),
    glmer(r2 ~ Anger + btype + (1 | id) + (1 | item), VerbAgg[VerbAgg$Anger > 25, ], binomial),
    glmer(Reaction ~ Days + (Days | Subject), sleepstudy, Gamma(power(1 / 3)))
  )
  for (call in calls) {
    fits <- fits_beside_lme4(call)
    expect_like_lme4(fits$ours, fits$theirs, deparse1(call))
    expect_identical(gpuLastRun()$device, device)
    expect_equal(VarCorr(fits$ours), VarCorr(fits$theirs), tolerance = 2e-3)
    expect_identical(
      fits$ours@optinfo$conv$lme4$messages[1L],
      if (!has_failed(fits$theirs)) {
        fits$theirs@optinfo$conv$lme4$messages[1L]
      }
    )
  }
})

test_devices("random linear models agree with lme4's", {
  local_lme4()
  for (round in local_rounds(40)) {
    fits <- fits_beside_lme4(random_mixed_call(TRUE, sample(250:500, 1L)))
    expect_like_lme4(fits$ours, fits$theirs)
  }
})

test_devices("random generalised models agree with lme4's", {
  local_lme4()
  for (round in local_rounds(20)) {
    call <- random_mixed_call(FALSE)
    call$weights <- if (!grepl("negative", deparse(call[[4L]]))) call$weights
    fits <- tryCatch(fits_beside_lme4(call), simpleError = \(e) NULL, gpurs_error_input = \(e) NULL)
    if (is.null(fits)) {
      expect_error(quiet_fit(call), "pwrss|PIRLS")
      next
    }
    # lme4 may stop at a step in its criterion, where the count of its inner iterations changes.
    if (any(mixed_gaps(fits$ours, fits$theirs)[1:3] > c(1e-6, 2e-3, 2e-3))) {
      call$control <- glmerControl(tolPwrss = 1e-13)
      fits <- fits_beside_lme4(call)
    }
    expect_like_lme4(fits$ours, fits$theirs, tolerance = 1e-2)
  }
})

test_devices("a fit has every part of lme4's, also when its factor is postponed", {
  local_lme4()
  for (rows in c(2000L, least_postponed_rows)) {
    data <- long_crossed_data(rows)
    data$x[1:2] <- 0
    call <- quote(lme4::lmer(y ~ x + (x | a) + (1 | b), data, weights = w, offset = x / 3))
    call$control <- quote(lmerControl(calc.derivs = TRUE))
    ours <- quiet_fit(as_gpu_call(call))
    theirs <- quiet_fit(`$<-`(call, "start", unname(ours@theta)))
    theirs@call$start <- NULL
    is_postponed <- function(fit) identical(fit@pp$Ptr, new("externalptr"))
    expect_identical(ours@call, theirs@call)
    expect_equal(coef(summary(ours)), coef(summary(theirs)), tolerance = 1e-4)
    expect_equal(ranef(ours), ranef(theirs), tolerance = 1e-4)
    expect_equal(predict(ours, data[1:9, ]), predict(theirs, data[1:9, ]), tolerance = 1e-4)
    expect_equal(ours@optinfo$derivs$Hessian, theirs@optinfo$derivs$Hessian, tolerance = 1e-3)
    expect_identical(is_postponed(ours), rows == least_postponed_rows)

    likeliest <- refitML(ours)
    expect_identical(c(is_postponed(ours), is_postponed(likeliest)), rep(rows > 2000L, 2L))
    expect_like_lme4(likeliest, refitML(theirs))
    # Rounding decides whether lme4's own optimiser ends near enough to pass lme4's check.
    other <- data$y / 2 + data$w
    expect_like_lme4(refit(ours, other), suppressWarnings(refit(theirs, other)))

    saved <- unserialize(serialize(ours, NULL))
    expect_equal(getME(saved, "RZX"), getME(theirs, "RZX"), tolerance = 1e-4)
    expect_equal(getME(ours, "L"), getME(theirs, "L"), tolerance = 1e-4)
    expect_false(is_postponed(ours))
    for (name in setdiff(names(attributes(theirs)), c("optinfo", "pp", "resp"))) {
      expect_equal(attr(ours, name), attr(theirs, name), tolerance = 1e-4, label = name)
    }
    for (part in c("pp", "resp")) {
      for (name in setdiff(names(slot(theirs, part)$getRefClass()$fields()), "Ptr")) {
        fields <- lapply(list(ours, theirs), function(fit) slot(fit, part)[[name]])
        expect_true(isTRUE(all.equal(fields[[1L]], fields[[2L]], tolerance = 1e-4)), label = name)
      }
    }
    expect_identical(quiet_fit(as_gpu_call(call))@theta, ours@theta)
  }
})

test_that("the frame and matrices are lme4's", {
  local_lme4()
  for (round in local_rounds(12)) {
    data <- random_grouped_data(if (round %% 4L) 200L else 12000L)
    data$z[is.na(data$z) & round %% 8L == 0L] <- 0
    data$a <- factor(data$a, sample(50L), ordered = runif(1L) < 0.5)
    data$b <- list(data$b, letters[data$b], data$b / 2)[[sample(3L, 1L)]]
    row.names(data) <- if (runif(1L) < 0.5) paste0("r", seq_len(nrow(data)))
    formula <- as.formula(paste("eta ~ poly(x, 2) + z +", sample(random_terms, 1L), "+ (1 | a:d)"))
    call <- quote(lme4::lFormula(formula, data, weights = w))
    expect_identical(quick_formula_eval(call, environment()), eval(call))
  }
})

test_that("what gpurs does not cover is lme4's own fit, and the last run says why", {
  local_lme4()
  trials <- cbind(incidence, size - incidence) ~ period + (1 | herd)
  slopes <- Reaction ~ Days + (Days | Subject)
  own_link <- binomial()
  own_link[c("link", "linkinv")] <- list("own", function(eta) plogis(eta))
  cases <- alist(
    nAGQ = glmer(trials, cbpp, binomial, nAGQ = 5),
    family = glmer(trials, cbpp, own_link),
    weights = glmer(incidence ~ (1 | herd), cbpp, negative.binomial(9), weights = size),
    optimiser = lmer(slopes, sleepstudy, control = lmerControl("nlminbwrap")),
    optCtrl = lmer(slopes, sleepstudy, control = lmerControl(optCtrl = list(maxeval = 5))),
    search = lmer(slopes, sleepstudy, control = lmerControl(NULL)),
    zero = lmer(slopes, sleepstudy, weights = as.double(Days > 0))
  )
  if (packageVersion("lme4") >= "2.0") {
    cases$structured <- quote(lmer(Reaction ~ Days + cs(Days | Subject), sleepstudy))
  }
  for (cause in names(cases)) {
    fits <- fits_beside_lme4(cases[[cause]])
    expect_match(gpuLastRun()$reason, paste0("^lme4 did the work.*", cause))
    expect_identical(fits$ours@theta, fits$theirs@theta)
    expect_identical(fits$ours@optinfo, fits$theirs@optinfo)
  }
  schools <- data.frame(pupil = rep(1:9000, 5L), y = rnorm(45000L))
  schools$teacher <- schools$pupil %% 12L + 12L * sample(400L, 45000L, TRUE)
  terms <- lFormula(y ~ (1 | pupil) + (1 | teacher), schools)$reTrms
  expect_null(handing_over_to("lme4")(open_weighted(terms, rep(1, 45000L))))
  expect_match(gpuLastRun()$reason, "many large groups")
  expect_output(gpuLmer(slopes, sleepstudy, verbose = 1L), "iteration")
  devfun <- gpuLmer(slopes, sleepstudy, devFunOnly = TRUE)
  expect_identical(devfun(c(1, 0, 1)), lmer(slopes, sleepstudy, devFunOnly = TRUE)(c(1, 0, 1)))
  expect_warning(fit <- gpuGlmer(slopes, sleepstudy), "deprecated")
  expect_equal(fixef(fit), fixef(lmer(slopes, sleepstudy)))
})

test_that("messages, warnings and errors are lme4's", {
  local_lme4()
  expect_message(gpuLmer(Yield ~ 1 + (1 | Batch), Dyestuff2), "singular")
  expect_message(gpuLmer(Reaction ~ Days + I(2 * Days) + (1 | Subject), sleepstudy), "dropping 1")
  expect_warning(gpuLmer(Reaction ~ I(Days * 1e6) + (1 | Subject), sleepstudy), "different scales")
  refused <- list(
    "No random effects" = Reaction ~ Days,
    "number of levels" = Reaction ~ (1 | Subject:Days),
    "must be numeric" = Subject ~ (1 | Days),
    "Inf in 'y'" = I(Reaction / Days) ~ (1 | Subject),
    "not found" = Reaction ~ Weeks + (1 | Subject)
  )
  for (cause in names(refused)) {
    error <- expect_error(gpuLmer(refused[[cause]], sleepstudy), cause, class = "gpurs_error_input")
    expect_identical(conditionCall(error), quote(gpuLmer(refused[[cause]], sleepstudy)))
  }
  expect_error(gpuLmer(Reaction ~ (1 | Subject), sleepstudy, start = 1:2), "theta|length")
})

test_that("a dense block that cannot fit is refused with its size", {
  local_lme4()
  skip_if(!nzchar(Sys.which("prlimit")), "needs prlimit")
  messages <- in_new_process(arguments = list(leave_only), function(leave_only) {
    loadNamespace("lme4")
    set.seed(1)
    data <- data.frame(a = rep(1:15000, 20), b = sample(15000, 3e5, TRUE), y = rbinom(3e5, 1, 0.5))
    leave_only(1.2e9)
    refusal <- function(fit) tryCatch(fit, gpurs_error_memory = conditionMessage)
    formula <- y ~ (1 | a) + (1 | b)
    c(refusal(gpuLmer(formula, data)), refusal(gpuGlmer(formula, data, binomial)))
  })
  expect_match(messages, "dense block of 1[0-9]{4} x 1[0-9]{4}, which needs [0-9.]+ GB")
})

test_devices("a search shows its progress, and an interrupt ends it", {
  skip_on_os("windows")
  skip_on_cran()
  skip_if_not_installed("lme4")
  ended <- in_new_process(arguments = list(device), seconds = 120, function(device) {
    options(gpurs.device = device, gpurs.progress = TRUE)
    set.seed(1)
    data <- data.frame(a = rep(1:3000, 40), b = sample(2500, 12e4, TRUE), x = rnorm(12e4))
    send <- function() {
      if (grepl("^evaluation", parent.frame()$status)) tools::pskill(Sys.getpid(), tools::SIGINT)
    }
    trace("show_progress", as.call(list(send)), where = asNamespace("gpurs"), print = FALSE)
    formula <- rnorm(12e4) ~ (x + I(x^2) | a) + (x + I(x^2) | b)
    c(
      tryCatch(gpuLmer(formula, data), interrupt = function(condition) "stopped"),
      class(gpuLmer(Yield ~ (1 | Batch), lme4::Dyestuff))
    )
  })
  expect_identical(ended, c("stopped", "lmerMod"))
})
