# lme4's own functions do a fit, so that it has lme4's checks, messages and object in any version of
# lme4. They run with some variables of ours in front of lme4's, which stand in for the slow steps.

of_lme4 <- function(name) asNamespace("lme4")[[name]]

# A copy of a function that sees these variables before those of its enclosure.
with_locals <- function(f, locals) `environment<-`(f, list2env(locals, parent = environment(f)))

# Evaluates a call with `f` in place of the function that it names. Conditions keep that name.
eval_as <- function(call, f, envir) {
  renamed <- function(condition) {
    if (is.call(condition$call) && identical(condition$call[[1L]], f)) {
      condition$call[[1L]] <- call[[1L]]
      condition
    }
  }
  withCallingHandlers(
    eval(as.call(c(f, as.list(call)[-1L])), envir),
    error = function(error) if (!is.null(error <- renamed(error))) stop(error),
    warning = function(found) {
      if (!is.null(found <- renamed(found))) {
        warning(found)
        tryInvokeRestart("muffleWarning")
      }
    }
  )
}

# The value of `work`, or NULL once it has declined. useGpu() has another way to attempt work, which
# also gives up on errors and leaves small work to lme4.
attempt_or_hand_over <- function(work, operations) {
  tryCatch(work, gpurs_declined = function(declined) {
    native_record_handover(paste("lme4 did the work, as", conditionMessage(declined)))
    NULL
  })
}

# The variables for one of lme4's functions.
mixed_locals <- function(name, attempt = attempt_or_hand_over) {
  switch(
    name,
    lmer = c(list(eval = quick_formula_eval), linear_locals(attempt)),
    glmer = c(list(eval = quick_formula_eval), generalised_locals(attempt)),
    refit.merMod = ,
    refitML.merMod = list(optwrap = own_optimiser(attempt)),
    profile.merMod = profile_locals(attempt),
    ranef.merMod = covariance_locals(attempt)
  )
}

own_version <- function(name) with_locals(of_lme4(name), mixed_locals(name))
