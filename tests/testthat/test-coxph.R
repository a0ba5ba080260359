skip_if_not_installed("survival")

test_devices("random cohorts give survival's fit in every field", {
  for (round in local_rounds(40)) {
    env <- with_survival(d = random_cohort())
    expect_as_coxph(random_cox_call(), env)
    expect_no_match(gpuLastRun()$reason, "survival")
    expect_identical(gpuLastRun()$device, device)
  }
})

test_devices("survival's own data gives its fits", {
  env <- with_survival()
  for (name in c("lung", "heart", "bladder2", "veteran", "ovarian", "cgd", "rats", "colon")) {
    env[[name]] <- getExportedValue("survival", name)
  }
  calls <- expression(
    coxph(Surv(time, status) ~ age + ph.ecog + wt.loss + strata(sex), lung),
    coxph(Surv(time, status) ~ age * strata(sex) + strata(inst), lung, x = TRUE),
    coxph(Surv(time, status) ~ ph.ecog + tt(age), lung, tt = function(x, t, ...) x * log(t)),
    coxph(Surv(time, status) ~ 1, lung),
    coxph(Surv(time, status) ~ offset(age / 50) + strata(sex), lung, y = FALSE),
    coxph(Surv(start, stop, event) ~ strata(surgery), heart),
    coxph(Surv(start, stop, event) ~ (age + year) * transplant + cluster(id), heart),
    coxph(Surv(start, stop, event) ~ rx + size + number, bladder2, id = id, robust = TRUE),
    coxph(Surv(tstart, tstop, status) ~ treat + age + height, cgd, id = id, method = "breslow"),
    coxph(Surv(time, status) ~ ., veteran, control = coxph.control(eps = 1e-4, timefix = FALSE)),
    coxph(Surv(futime, fustat) ~ age + rx, ovarian, init = c(0.1, -1), robust = TRUE),
    coxph(Surv(time, status) ~ rx + strata(litter), rats),
    coxph(Surv(time, status) ~ rx + age + nodes + strata(etype), colon, cluster = id),
    coxph(Surv(time, status) ~ age + I(-age), lung, iter.max = 1),
    # These starts overshoot, so that steps are shortened.
    coxph(Surv(time, status) ~ karno + age, veteran, init = c(0.3, 0)),
    coxph(Surv(start, stop, event) ~ age + year, heart, init = c(0.5, 3))
  )
  for (call in calls) {
    fit <- expect_as_coxph(call, env)
    expect_no_match(gpuLastRun()$reason, "survival(?!.*rounding)", perl = TRUE)
  }
  expect_gt(fit$info[["step halving"]], 0L)
})

test_devices("each call of coxph() in survival's examples gives its fit", {
  skip_on_cran()
  pages <- tryCatch(tools::Rd_db("survival"), error = function(error) NULL)
  skip_if(!length(pages), "needs survival's help pages")
  withr::local_package("survival")
  withr::local_pdf(NULL)
  withr::local_options(options())
  known <- ls(globalenv())
  withr::defer(rm(list = setdiff(ls(globalenv()), known), envir = globalenv()))
  count <- 0L
  checking <- function(...) {
    expect_as_coxph(`[[<-`(sys.call(), 1L, quote(survival::coxph)), parent.frame())
    count <<- count + 1L
    eval.parent(`[[<-`(sys.call(), 1L, quote(survival::coxph)))
  }
  for (page in pages) {
    file <- withr::local_tempfile()
    tools::Rd2ex(page, file)
    code <- if (file.exists(file)) parse(file)
    last <- max(0L, which(vapply(code, function(line) "coxph" %in% all.names(line), NA)))
    env <- list2env(list(coxph = checking), parent = globalenv())
    utils::capture.output(suppressWarnings(eval(code[seq_len(last)], env)))
  }
  expect_gt(count, 30L)
})

test_devices("a design that is described, or larger than the card, gives the same fit", {
  env <- with_survival(d = random_cohort(12000))
  env$d$site <- factor(sample(30, 12000, TRUE))
  env$d$many <- factor(sample(12, 12000, TRUE))
  calls <- expression(
    coxph(Surv(stop, event) ~ a * f + many + sum + b + strata(site), d, cluster = person),
    coxph(Surv(start, stop, event) ~ many + g + poly(a, 3) + gappy, d, weights = w, x = TRUE)
  )
  for (call in calls) {
    fit <- expect_as_coxph(call, env)
    expect_identical(expect_as_coxph(call, env)[1:8], fit[1:8])
  }
  local_device_memory(2^20)
  expect_as_coxph(calls[[1L]], env)
  expect_identical(grepl("in tiles", gpuLastRun()$reason), device == "gpu")
})

test_devices("an infinite coefficient gets survival's warning", {
  env <- with_survival(d = random_cohort(400))
  env$d$spared <- !env$d$event & env$d$l
  for (response in expression(Surv(stop, event), Surv(start, stop, event))) {
    expect_as_coxph(bquote(coxph(.(response) ~ a + spared, d)), env, 1e-5)
    expect_warning(
      eval(bquote(gpurs::gpuCoxph(.(response) ~ a + spared, d)), env),
      "variable  2 ; .* may be infinite"
    )
  }
})

test_devices("huge linear predictors neither overflow nor cancel", {
  env <- with_survival(d = random_cohort(400))
  fit <- function(formula, d) eval(bquote(gpurs::gpuCoxph(.(substitute(formula)), .(d))), env)
  # What is the same for all who are at risk at a time changes nothing.
  split <- eval(quote(survSplit(Surv(start, stop, event) ~ a + b, d, cut = 1:5 / 4)), env)
  split$shift <- -300 * findInterval(split$stop, 1:5 / 4, left.open = TRUE)
  plain <- fit(Surv(start, stop, event) ~ a + b, split)
  parts <- c("coefficients", "var", "loglik", "residuals")
  split$shift <- split$shift + 700
  expect_equal(fit(Surv(start, stop, event) ~ a + b + offset(shift), split)[parts], plain[parts])
  # Nor does a row of overwhelming risk, which is at risk only at its own death.
  last <- transform(split[1L, ], start = 0.51234, stop = 0.51235, event = TRUE, shift = 600)
  # Rows that are never at risk change which rows R's product rounds in another way.
  idle <- transform(split[1:3, ], start = -9, stop = -8, event = FALSE, shift = 0)
  for (count in 0:3) {
    joined <- rbind(transform(split, shift = 0), last, idle[seq_len(count), ])
    found <- fit(Surv(start, stop, event) ~ a + b + offset(shift), joined)
    expect_equal(found[parts[1:3]], plain[parts[1:3]], tolerance = 1e-7)
    expect_no_match(gpuLastRun()$reason, "survival")
  }
})

test_devices("a fit shows its progress, and an interrupt ends it", {
  skip_on_os("windows")
  skip_on_cran()
  ended <- in_new_process(arguments = list(device), seconds = 120, function(device) {
    library(survival)
    options(gpurs.device = device, gpurs.progress = TRUE)
    set.seed(1)
    x <- rnorm(1e4)
    send <- function() {
      if (grepl("^iteration", parent.frame()$status)) tools::pskill(Sys.getpid(), tools::SIGINT)
    }
    trace("show_progress", as.call(list(send)), where = asNamespace("gpurs"), print = FALSE)
    # With a stratum for each row the likelihood is zero, and never converges.
    endless <- Surv(rexp(1e4)) ~ x + strata(1:1e4)
    c(
      tryCatch(gpuCoxph(endless, iter.max = 1e9), interrupt = function(condition) "stopped"),
      class(gpuCoxph(Surv(time, status) ~ age, lung))
    )
  })
  expect_identical(ended, c("stopped", "coxph"))
})

test_that("equal rows tie in a large fit, and in a small one as they do in survival's", {
  for (round in local_rounds(15)) {
    env <- with_survival(d = random_cohort(sample(80:200, 1)))
    expect_as_coxph(quote(coxph(Surv(stop, event) ~ f + g + o + w, d)), env)
  }
  env$d <- random_cohort(2003)
  fit <- eval(quote(gpurs::gpuCoxph(Surv(stop, event) ~ f + g + o, d)), env)
  expect_length(unique(fit$linear.predictors), nrow(unique(env$d[c("f", "g", "o")])))
  expect_equal(fit$concordance[1:5], survival::concordance(fit)$count)
})

test_that("what is not covered is survival's, and gpuLastRun() says why", {
  env <- with_survival(lung = survival::lung, mgus = survival::mgus2)
  env$mgus$state <- factor(ifelse(env$mgus$pstat == 1, 1, 2 * env$mgus$death))
  calls <- expression(
    exact = coxph(Surv(time, status) ~ age, lung, ties = "exact"),
    penalised = coxph(Surv(time, status) ~ pspline(age) + sex, lung),
    penalised = coxph(Surv(time, status) ~ age + frailty(inst), lung),
    states = coxph(Surv(ptime, state) ~ age, mgus, id = id),
    converge = coxph(Surv(time, status) ~ age + sex, lung, iter.max = 2),
    extreme = coxph(Surv(time, status) ~ I(age * 1e120), lung),
    events = coxph(Surv(time, status > 5) ~ age, lung)
  )
  for (k in seq_along(calls)) {
    ours <- all_of(`[[<-`(calls[[k]], 1L, quote(gpurs::gpuCoxph)), env)
    expect_match(gpuLastRun()$reason, paste0("^survival did the work, as .*", names(calls)[k]))
    ours$value$call[[1L]] <- quote(coxph)
    expect_equal(ours, all_of(calls[[k]], env), ignore_function_env = TRUE)
  }
})

test_that("bad input gets survival's error, as one of the call", {
  env <- with_survival(lung = survival::lung)
  calls <- expression(
    coxph(time ~ age, lung),
    coxph(Surv(time, status) ~ absent, lung),
    coxph(Surv(time, status) ~ log(age - 39), lung),
    coxph(Surv(time, status) ~ age, lung, weights = sex - 1),
    coxph(Surv(time, status) ~ age, lung, init = 1:2),
    coxph(Surv(time, status) ~ age, lung, iterations = 3),
    coxph(Surv(time, status) ~ age + I(2 * age), lung, singular.ok = FALSE),
    coxph(Surv(time, status) ~ wt.loss, lung, na.action = na.fail),
    coxph(Surv(time, status, type = "left") ~ age, lung),
    coxph(Surv(time, time + 1e-10, status) ~ age, lung)
  )
  for (call in calls) {
    expected <- tryCatch(eval(call, env), error = conditionMessage)
    call[[1L]] <- quote(gpurs::gpuCoxph)
    error <- expect_error(eval(call, env), expected, fixed = TRUE, class = "gpurs_error_input")
    expect_identical(conditionCall(error), call)
  }
  expect_error(gpuCoxph(), "`formula` is missing")
})

test_that("a fit does not change when data.table sorts its data in place", {
  skip_if_not_installed("data.table")
  withr::local_seed(1)
  env <- with_survival(d = data.table::as.data.table(random_cohort()))
  call <- quote(gpurs::gpuCoxph(Surv(stop, event) ~ a + offset(b) + strata(f), d, w, x = TRUE))
  fits <- list(eval(call, env), eval(`$<-`(call, "model", TRUE), env))
  values <- function() serialize(lapply(fits, rapply, c, c("numeric", "integer", "matrix")), NULL)
  before <- values()
  data.table::setorderv(env$d, "a")
  expect_identical(values(), before)
})

test_that("a predictor that survival would misread is refused", {
  skip_if_not_installed("bit64")
  env <- with_survival(lung = survival::lung)
  env$lung$age <- bit64::as.integer64(env$lung$age)
  expect_error(eval(quote(gpurs::gpuCoxph(Surv(time, status) ~ age, lung)), env), "class of `age`")
})

test_that("a saved fit needs only survival, and works in other packages", {
  skip_if_not_installed("callr")
  skip_if_not_installed("broom")
  skip_if_not_installed("emmeans")
  saved <- withr::local_tempfile()
  formula <- as.formula("Surv(time, status) ~ celltype + karno", globalenv())
  in_new_process(
    function(formula, saved) {
      library(survival)
      varying <- eval(quote(gpuCoxph(Surv(time, status) ~ tt(karno), veteran)), globalenv())
      saveRDS(list(eval(bquote(gpuCoxph(.(formula), veteran))), varying), saved)
    },
    list(formula, saved)
  )
  found <- callr::r(args = list(formula, saved), function(formula, saved) {
    library(survival)
    use <- function(fit) {
      means <- as.data.frame(emmeans::emmeans(fit, "celltype"))
      smaller <- update(fit, . ~ . - karno)
      list(anova(smaller, fit), survfit(fit)$surv, broom::tidy(fit), broom::glance(fit), means$SE)
    }
    fits <- list(readRDS(saved)[[1L]], eval(bquote(coxph(.(formula), veteran))))
    c(lapply(fits, use), isNamespaceLoaded("gpurs"))
  })
  expect_equal(found[[1L]], found[[2L]], tolerance = 1e-6)
  expect_false(found[[3L]])
})
