# lme4's functions under useGpu(), which get the variables that gpuLmer() gives its copies of them.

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
      native_record_handover(paste("lme4 did the work, as", outcome$reason))
    }
    outcome$value
  }
}

mixed_replacements <- function() {
  of_mixed <- function(name, by, role = "caller") {
    prepare <- function(frame) {
      is_lme4s <- identical(parent.env(frame), asNamespace("lme4"))
      if (is_lme4s) mixed_locals(name, mixed_attempt(frame))
    }
    unless <- "small models, and what [gpuLmer()] leaves to lme4"
    replacement(name, by, unless, TRUE, prepare = prepare, role = role, compared = NULL)
  }
  derivatives <- function(frame) {
    frame$devfun <- quick_devfun(frame$devfun, mixed_attempt(frame)) %or% frame$devfun
    NULL
  }
  fits <- c("lmer", "glmer", "refit.merMod", "refitML.merMod", "profile.merMod")
  c(
    unname(lapply(fits, of_mixed, "the search of [gpuLmer()]")),
    list(
      of_mixed("ranef.merMod", "variances from one inverse", "step"),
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
