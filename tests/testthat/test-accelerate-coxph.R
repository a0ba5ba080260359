skip_if_not_installed("survival")

test_devices("coxph() and what follows it are survival's under useGpu()", {
  taken <- integer(length(later_cox_calls))
  for (round in local_rounds(6)) {
    env <- with_survival(d = random_cohort())
    call <- random_cox_call()
    expect_as_base(call, "coxph", settled_cox, env = env)
    env$fit <- suppressWarnings(eval(call, env))
    theirs <- lapply(later_cox_calls, all_of, env)
    at_any_size(withGpu({
      for (k in seq_along(later_cox_calls)) {
        before <- acceleration$taken
        ours <- all_of(later_cox_calls[[k]], env)
        taken[k] <- taken[k] + (acceleration$taken > before)
        label <- paste(deparse1(later_cox_calls[[k]]), "after", deparse1(call))
        expect_equal(ours, theirs[[k]], tolerance = 1e-7, label = label)
      }
    }))
  }
  expect_identical(later_cox_calls[taken == 0L], expression(residuals(fit, "deviance")))
})

test_devices("a large fit and its predictions are gpurs's at the usual sizes", {
  withr::local_options(gpurs.device = "auto")
  env <- with_survival(d = random_cohort(15000))
  env$d$site <- factor(sample(20, 15000, TRUE))
  env$form <- eval(quote(Surv(stop, event) ~ splines::ns(a, 9) + f + g + gappy + strata(site)), env)
  script <- quote({
    fit <- coxph(form, d, cluster = person)
    list(fit[1:3], predict(fit, d), cox.zph(fit)$table, basehaz(fit), summary(fit)$concordance)
  })
  record <- new_call_record(FALSE)
  found <- eval(bquote(.(accelerated)(.(script), NULL, .(record))), env)
  expect_equal(found, eval(script, env), tolerance = 1e-7)
  done <- subset(recorded_calls(record), device != "R")$call
  expect_true(all(c("coxph", "coxph.fit", "cox.zph") %in% done))
})

test_that("near ties are merged as survival does it", {
  withr::local_options(gpurs.device = "cpu")
  for (round in local_rounds(30)) {
    size <- 10^sample(-3:9, 1)
    stops <- size * (sample(9, 40, TRUE) + sample(0:3, 40, TRUE) * 10^sample(-9:-6, 1))
    env <- with_survival(stops = if (runif(1) < 0.3) ceiling(stops) else stops, size = size)
    calls <- expression(aeqSurv(Surv(stops)), aeqSurv(Surv(stops - size, stops, stops > 0), 1e-7))
    for (call in calls) {
      ours <- at_any_size(all_of(bquote(gpurs::withGpu(.(call))), env))
      expect_identical(ours, all_of(call, env))
    }
  }
})

test_that("a changed fit predicts from its coefficients, and bad new data gets survival's error", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  env <- with_survival(d = random_cohort())
  env$fit <- eval(quote(coxph(Surv(stop, event) ~ a + g + strata(f), d, x = TRUE)), env)
  env$fit$coefficients[] <- 1:3
  calls <- expression(
    predict(fit, d),
    predict(fit, transform(d, f = replace(f, 2, NA), a = replace(a, 5, NA))),
    predict(fit, d[c("a", "g")], reference = "sample"),
    predict(fit, transform(d, g = "new")),
    predict(fit, transform(d, f = "new")),
    predict(fit, d[1, ]),
    predict(fit, d["a"])
  )
  for (call in calls) {
    expect_equal(at_any_size(all_of(bquote(gpurs::withGpu(.(call))), env)), all_of(call, env))
  }
})

test_that("a comparison repeats the fit in survival", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  env <- with_survival(d = random_cohort())
  call <- quote(cox.zph(coxph(Surv(stop, event) ~ a + f, d, weights = w, subset = b > 0.1)))
  said <- all_of(bquote(gpurs::withGpu(.(call), compare = TRUE)), env)$said
  expect_length(said, 1L)
  expect_match(said, "coxph +1 +\\d[.]\\de-1\\d")
  expect_match(said, "cox.zph +1 +\\d[.]\\de-1\\d")
})
