#' Cox regression
#'
#' `survival::coxph()`, with its arguments and its object. survival reads the formula and makes the
#' object. gpurs finds the estimates, the residuals, the robust variance and the concordance.
#'
#' It covers Efron's and Breslow's ties, strata, start-stop data, weights, offsets, clusters and
#' aliased columns. It takes survival's steps, so the fit agrees to seven digits or more, with the
#' same warnings about infinite coefficients. Such a coefficient and its variance agree less
#' closely.
#'
#' Risk sets are summed without subtracting and in a scale of their own. So a fit stays accurate
#' where linear predictors are so far apart that survival's sums overflow or cancel.
#'
#' The result needs only survival, and its call is one of survival's. So `update()`, `anova()`,
#' `residuals()`, `cox.zph()`, `concordance()`, `predict()` and `survfit()` are survival's own
#' unless [useGpu()] is on. It speeds those up, and `coxph()` too, whichever package calls them.
#'
#' @section What goes to survival:
#' In these cases survival does the fit, and [gpuLastRun()] says why:
#'
#' * Exact ties, penalised terms such as `pspline()` and `frailty()`, and multi-state models.
#' * A fit that does not converge in `iter.max` iterations.
#' * A fit of under 2,000 rows, with moderate linear predictors, in which R's matrix product may
#'   round equal rows apart. That breaks their tie in the concordance. Other fits keep such ties, so
#'   their concordance may differ from survival's by the share of a few rows.
#' * A column whose spread is above 1e100 or below 1e-100.
#'
#' @section Size:
#' Time and memory grow with the rows. Beside the data, a fit holds one copy of its design and up to
#' a row of it for each event. Missing values, `x = TRUE` and a robust variance each add a copy. The
#' GPU forms the information matrix. A design that is larger than the card passes through in tiles.
#'
#' @param formula,data,weights,subset,na.action,init,control,ties,singular.ok,robust As for
#'   `survival::coxph()`.
#' @param model,x,y,tt,method,id,cluster,istate,statedata,nocenter,... As for `survival::coxph()`.
#' @return An object of class `coxph`.
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' library(survival)
#' fit <- gpuCoxph(Surv(time, status) ~ age + ph.ecog + strata(sex), lung)
#' summary(fit)
#' withGpu(cox.zph(fit))
#'
#' gpuCoxph(Surv(start, stop, event) ~ age + transplant, heart, cluster = id)
#' @export
gpuCoxph <- function(
  formula,
  data,
  weights,
  subset,
  na.action,
  init,
  control,
  ties = c("efron", "breslow", "exact"),
  singular.ok = TRUE,
  robust,
  model = FALSE,
  x = FALSE,
  y = TRUE,
  tt,
  method = ties,
  id,
  cluster,
  istate,
  statedata,
  nocenter = c(-1, 0, 1),
  ...
) {
  entry_point(fit_cox(match.call(), parent.frame()))
}

fit_cox <- function(call, caller) {
  need_package("survival", "a Cox model")
  checked(native_settings())
  if (is.null(call$formula)) {
    abort_argument("formula", "is missing")
  }
  call[[1L]] <- quote(survival::coxph)
  # Every other way through the fit leaves a record of its own.
  record_handover("survival", "there are no events")
  attempt <- handing_over_to("survival")
  locals <- c(cox_frame_locals(attempt), cox_step_locals(attempt))
  # A fit with tt() may keep the frame of this call, which is then to hold nothing of ours.
  locals$match.call <- function() {
    forget_locals_on_exit(parent.frame(), asNamespace("survival"))
    call
  }
  as_input_error(eval_as(call, with_locals(of_survival("coxph"), locals), caller))
}
