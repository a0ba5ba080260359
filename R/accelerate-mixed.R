# lme4's and nlme's functions under useGpu(), which get the variables that gpuLmer() gives its
# copies of them.

# How the call in `frame` attempts a piece of work that would take lme4 so many `operations`.
mixed_attempt <- function(frame) {
  function(work, operations) {
    if (is_small(operations)) {
      return(NULL)
    }
    # lme4 needs less memory than gpurs for a dense block, and may yet fit the model.
    outcome <- attempt(frame, {
      tryCatch(work, gpurs_error_memory = function(error) decline(conditionMessage(error)))
    })
    if (!is.null(outcome$reason)) {
      native_record_handover(paste(package_of(frame), "did the work, as", outcome$reason))
    }
    outcome$value
  }
}

mixed_replacements <- function() {
  of_mixed <- function(name, by, unless = "small models", role = "caller") {
    prepare <- function(frame) {
      # A copy of ours has its variables already, and lmerTest's lmer() calls lme4's.
      if (environmentName(parent.env(frame)) %in% c("lme4", "nlme")) {
        forget_locals_on_exit(frame, parent.env(frame))
        mixed_locals(name, mixed_attempt(frame), !acceleration$takes_all)
      }
    }
    replacement(name, by, unless, TRUE, prepare = prepare, role = role, compared = NULL)
  }
  derivatives <- function(frame) {
    frame$devfun <- quick_devfun(frame$devfun, mixed_attempt(frame)) %or% frame$devfun
    NULL
  }
  fits <- c("lmer", "glmer", "refit.merMod", "refitML.merMod", "profile.merMod")
  search <- "the search of [gpuLmer()]"
  c(
    lapply(fits, of_mixed, search, "small models, and what that leaves to lme4"),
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
