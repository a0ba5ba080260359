# A cohort with late entry, ties that may be heavy or only rounding, strata that may be tiny, gaps,
# and a column that others span.
random_cohort <- function(n = sample(c(60, 150, 400), 1)) {
  d <- mixed_table(n)
  grain <- sample(c(3, 20, 1e6), 1)
  lives <- stats::rexp(n, exp(d$a / 2 + as.integer(d$f) / 4 - 0.5))
  d$stop <- ceiling(grain * pmin(lives, 3)) / grain
  d$start <- floor(grain * d$stop * stats::runif(n, -0.5, 1)) / grain
  d$stop <- d$stop * (1 + sample(c(0, 1e-12), 1) * stats::runif(n))
  d$event <- lives < 3 & stats::runif(n) < 0.8
  d$site <- factor(sample(sample(c(2, 12, n %/% 4), 1), n, TRUE))
  d$person <- sample(letters, n, TRUE)
  d$w <- d$w + 1
  d
}

# A call of coxph() on the cohort `d`, with terms and arguments drawn at random.
random_cox_call <- function() {
  terms <- c("b", "f", "g", "l", "sum", "gappy", "b:f", "splines::ns(b, 2)", "offset(exposure)")
  terms <- c("a", sample(terms, sample(0:3, 1)), if (stats::runif(1) < 0.5) "strata(site)")
  response <- sample(c("Surv(stop, event)", "Surv(start, stop, event)"), 1)
  extras <- alist(
    weights = w,
    weights = exposure,
    subset = b > 0.1,
    na.action = na.exclude,
    ties = "breslow",
    cluster = person,
    x = TRUE,
    model = TRUE,
    nocenter = NULL,
    iter.max = 0,
    iter.max = 1
  )[stats::runif(11) < c(rep(0.25, 9), 0.05, 0.05)]
  formula <- str2lang(paste(response, "~", paste(terms, collapse = "+")))
  as.call(c(quote(coxph), formula, data = quote(d), extras[!duplicated(names(extras))]))
}

# An environment in which survival is as good as attached.
with_survival <- function(...) {
  testthat::skip_if_not_installed("survival")
  exports <- mget(getNamespaceExports("survival"), asNamespace("survival"))
  list2env(c(exports, list(...)), parent = globalenv())
}

# A fit whose last score, which is all rounding once it has converged, is in standard errors.
settled_cox <- function(fit) {
  if (inherits(fit, "coxph")) {
    fit$call[[1L]] <- quote(coxph)
    fit$first <- if (!is.null(fit$first)) 1 + fit$first * sqrt(diag(fit$var))
  }
  fit
}

# gpuCoxph() gives what a `call` of coxph() does, and says the same. Returns what it gave.
expect_as_coxph <- function(call, env, tolerance = 1e-7) {
  theirs <- all_of(call, env)
  ours <- all_of(`[[<-`(call, 1L, quote(gpurs::gpuCoxph)), env)
  fit <- ours$value
  ours$value <- settled_cox(ours$value)
  theirs$value <- settled_cox(theirs$value)
  label <- deparse1(call)
  testthat::expect_equal(
    ours,
    theirs,
    tolerance = tolerance,
    ignore_formula_env = TRUE,
    label = label
  )
  invisible(fit)
}

# What may follow the fit `fit` of the cohort `d`.
later_cox_calls <- expression(
  residuals(fit, "score"),
  residuals(fit, "score", weighted = TRUE),
  residuals(fit, "dfbeta"),
  residuals(fit, type = "dfbetas"),
  residuals(fit, "dfbeta", collapse = rep_len(c(9, 2.5, 4), fit$n)),
  residuals(fit, "score", collapse = factor(rep_len(3:2, fit$n), 4:1)),
  residuals(fit, "schoenfeld"),
  residuals(fit, "scaledsch"),
  residuals(fit, "deviance"),
  cox.zph(fit),
  cox.zph(fit, function(t) sqrt(t), terms = FALSE),
  predict(fit),
  predict(fit, d[60:1, ]),
  predict(fit, d, "risk", reference = "sample"),
  predict(fit, d, type = "expected", se.fit = TRUE),
  survfit(fit),
  survfit(fit, d[1:3, ], ctype = 1),
  concordance(fit),
  concordance(fit, influence = 1, keepstrata = TRUE),
  concordance(Surv(start, stop, event) ~ round(a) + strata(f), d, weights = exposure),
  concordance(Surv(stop, event) ~ l + strata(site), d, cluster = person, reverse = TRUE),
  anova(fit)
)
