#' Mixed models
#'
#' `lme4::lmer()` and `lme4::glmer()`, with their arguments and their objects. lme4 reads the
#' formula and makes the object, and gpurs finds the estimates. Factors may be nested, crossed or
#' partly crossed.
#'
#' The criterion is lme4's, and is at least as low as lme4 gets it, to six digits. The estimates
#' agree to about four digits, which is as closely as lme4 converges. Where a likelihood is flat or
#' has several maxima, gpurs may find a higher one.
#'
#' There is one exception. lme4's criterion for a `glmer()` has tiny steps, mostly with links that
#' are not canonical, and lme4 may stop on one. Its deviance is then lower by up to about 0.01, and
#' its standard errors can be a hundred times too small. gpurs gives the smooth optimum, which lme4
#' also finds with `glmerControl(tolPwrss = 1e-13)`.
#'
#' The result needs only lme4, and its call is one of lme4's. While gpurs is loaded, `update()`,
#' `refit()`, `anova()`, `profile()`, `confint()`, `bootMer()` and `ranef()` use it for such a fit.
#' Under [useGpu()], `lmer()` and `glmer()` do so too, also within lmerTest and other packages, and
#' so does `nlme::lme()`.
#'
#' @section What goes to lme4:
#' In these cases lme4 does the whole fit, and [gpuLastRun()] says why:
#'
#' * `nAGQ` above 1, `devFunOnly` and `verbose`.
#' * An optimiser other than `"nloptwrap"`, `"bobyqa"` and `"Nelder_Mead"`, for which gpurs's own
#'   search stands in, or any `optCtrl` but a limit of 10,000 evaluations or more. `allFit()` always
#'   uses the optimisers that it names.
#' * A family or link of your own, a negative binomial with weights, a linear model with weights of
#'   zero, and structured covariances such as `ar1()`.
#' * Levels that fall into many separate groups of several hundred crossed levels.
#' * A model for which gpurs's search fails, or ends at another criterion than lme4 computes there.
#'
#' @section Size:
#' Time and memory grow with the rows. Crossed factors also form a dense block, of the effects of
#' all but the largest factor, which is the GPU's work. For `m` such effects it takes `16 * m^2`
#' bytes. A model whose block does not fit in memory is refused with `gpurs_error_memory`.
#'
#' A linear fit of 50,000 rows or more postpones lme4's own sparse factor until something needs it,
#' as `hatvalues()`, `profile()` and `getME(fit, "L")` do. With millions of rows that takes minutes.
#'
#' @param formula,data,REML,control,start,verbose,subset,weights,na.action,offset As for
#'   `lme4::lmer()`.
#' @param family,nAGQ,contrasts,mustart,etastart,devFunOnly As for `lme4::glmer()`.
#' @return An object of class `lmerMod` or `glmerMod`.
#' @examplesIf requireNamespace("lme4", quietly = TRUE)
#' fit <- gpuLmer(Reaction ~ Days + (Days | Subject), lme4::sleepstudy)
#' summary(fit)
#' anova(fit, update(fit, . ~ Days + (1 | Subject)))
#'
#' gpuGlmer(cbind(incidence, size - incidence) ~ period + (1 | herd), lme4::cbpp, binomial)
#' @export
gpuLmer <- function(
  formula,
  data = NULL,
  REML = TRUE, # nolint: object_name_linter. It is lme4's.
  control = lme4::lmerControl(),
  start = NULL,
  verbose = 0L,
  subset,
  weights,
  na.action,
  offset,
  contrasts = NULL,
  devFunOnly = FALSE
) {
  entry_point(fit_mixed("lmer", match.call(), parent.frame()))
}

#' @rdname gpuLmer
#' @export
gpuGlmer <- function(
  formula,
  data = NULL,
  family = stats::gaussian,
  control = lme4::glmerControl(),
  start = NULL,
  verbose = 0L,
  nAGQ = 1L,
  subset,
  weights,
  na.action,
  offset,
  contrasts = NULL,
  mustart,
  etastart,
  devFunOnly = FALSE
) {
  entry_point(fit_mixed("glmer", match.call(), parent.frame()))
}

fit_mixed <- function(name, call, caller) {
  need_package("lme4", "a mixed model")
  checked(native_settings())
  if (is.null(call$formula)) {
    abort_argument("formula", "is missing")
  }
  call[[1L]] <- call("::", quote(lme4), as.name(name))
  # Every other way through the fit leaves a record of its own.
  record_handover("lme4", "glmer() hands a linear model to lmer()")
  fit <- as_input_error(eval_as(call, own_version(name), caller))
  if (isS4(fit) && is.function(fit@call[[1L]])) {
    fit@call[[1L]] <- call[[1L]]
  }
  fit
}

is_own_fit <- function(fit) identical(fit@optinfo$message, own_search)

#' @export
update.lmerMod <- function(object, ...) {
  if (!is_own_fit(object) || !identical(object@call[[1L]], lme4_name(object))) {
    return(NextMethod())
  }
  object@call[[1L]] <- call("::", quote(gpurs), as.name(paste0("gpu", fitter_name(object))))
  call <- match.call(of_lme4("update.merMod"))
  call$object <- object
  eval_as(call, of_lme4("update.merMod"), parent.frame())
}

fitter_name <- function(fit) if (inherits(fit, "glmerMod")) "Glmer" else "Lmer"

lme4_name <- function(fit) call("::", quote(lme4), as.name(tolower(fitter_name(fit))))

# nolint start: object_name_linter. These generics are not imported.

#' @exportS3Method lme4::refit
refit.lmerMod <- function(object, ...) {
  if (is_own_fit(object)) own_version("refit.merMod")(object, ...) else NextMethod()
}

#' @exportS3Method lme4::refitML
refitML.lmerMod <- function(x, ...) {
  if (is_own_fit(x)) own_version("refitML.merMod")(x, ...) else NextMethod()
}

#' @export
profile.lmerMod <- function(fitted, ...) {
  if (is_own_fit(fitted)) own_version("profile.merMod")(fitted, ...) else NextMethod()
}

#' @exportS3Method nlme::ranef
ranef.lmerMod <- function(object, ...) {
  if (is_own_fit(object)) own_version("ranef.merMod")(object, ...) else NextMethod()
}

#' @export
update.glmerMod <- update.lmerMod

#' @exportS3Method lme4::refit
refit.glmerMod <- refit.lmerMod

#' @export
profile.glmerMod <- profile.lmerMod

#' @exportS3Method nlme::ranef
ranef.glmerMod <- ranef.lmerMod
# nolint end
