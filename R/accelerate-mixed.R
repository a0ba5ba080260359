# lme4's and nlme's functions under useGpu(), which get the variables that gpuLmer() gives its
# copies of them.

# The variables for the call in `frame` of the function named.
prepare_mixed <- function(name) {
  function(frame) {
    # A copy of ours has its variables already, and lmerTest's lmer() calls lme4's.
    if (!environmentName(parent.env(frame)) %in% c("lme4", "nlme")) {
      return(NULL)
    }
    forget_locals_on_exit(frame, parent.env(frame))
    locals <- mixed_locals(name, package_attempt(frame), !acceleration$takes_all)
    locals$eval <- if (!is.null(locals$eval)) formula_eval_once
    locals
  }
}

# A fit changes its terms in place, and one that is being compared must start where the first did.
formula_eval_once <- function(expr, envir) {
  made <- once(quick_formula_eval(expr, envir))
  if (is.list(made)) {
    made$reTrms$theta <- made$reTrms$theta + 0
    made$reTrms$Lambdat@x <- made$reTrms$Lambdat@x + 0
  }
  made
}

mixed_parts <- function(fit, ...) if (isS4(fit)) list(fit@theta, fit@beta, stats::fitted(fit))

mixed_replacements <- function() {
  of_mixed <- function(name, by, unless = "small models", role = "caller", compared = NULL, ...) {
    prepare <- prepare_mixed(name)
    replacement(name, by, unless, TRUE, prepare = prepare, role = role, compared = compared, ...)
  }
  derivatives <- function(frame) {
    frame$devfun <- quick_devfun(frame$devfun, package_attempt(frame)) %or% frame$devfun
    NULL
  }
  search <- "the search of [gpuLmer()]"
  left <- "small models, and what that leaves to lme4"
  unforced <- c("formula", "data", "na.action", "contrasts", extra_arguments)
  fitter <- function(name) {
    of_mixed(name, search, left, compared = mixed_parts, tolerance = 1e-3, unforced = unforced)
  }
  c(
    lapply(c("lmer", "glmer"), fitter),
    lapply(paste0(c("refit", "refitML", "profile"), ".merMod"), of_mixed, search, left),
    list(
      of_mixed("ranef.merMod", "variances from one inverse", role = "step"),
      of_mixed("lme.formula", search, "small or singular models, `correlation` and `weights`"),
      replacement(
        "as_lmerModLT",
        "lmerTest's derivatives on the criterion of [gpuLmer()]",
        "small models",
        TRUE,
        prepare = derivatives,
        role = "step"
      )
    )
  )
}
