# lme4's own functions do a fit, so that it has lme4's checks, messages and object in any version of
# lme4. They run with some variables of ours in front of lme4's, which stand in for the slow steps.

of_lme4 <- function(name) asNamespace("lme4")[[name]]

# The variables for one of lme4's functions, or for nlme's lme(). One that `is_faithful`
# keeps lme4's last digits where it can: see retraced().
mixed_locals <- function(name, attempt = handing_over_to("lme4"), is_faithful = FALSE) {
  switch(
    name,
    lmer = c(list(eval = quick_formula_eval), linear_locals(attempt, is_faithful)),
    glmer = c(list(eval = quick_formula_eval), generalised_locals(attempt)),
    refit.merMod = ,
    refitML.merMod = mixed_refit_locals(attempt, is_faithful),
    profile.merMod = profile_locals(attempt),
    ranef.merMod = covariance_locals(attempt),
    lme.formula = nlme_locals(attempt)
  )
}

own_version <- function(name) with_locals(of_lme4(name), mixed_locals(name))
