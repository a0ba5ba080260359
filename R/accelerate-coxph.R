# survival's functions under useGpu().

#' @include coxph-fit.R
NULL

# A `prepare` that gives a call the variables that `locals(attempt)` makes.
prepare_survival <- function(locals) {
  function(frame) {
    # gpuCoxph()'s copy has its variables already.
    if (identical(environmentName(parent.env(frame)), "survival")) {
      forget_locals_on_exit(frame, parent.env(frame))
      locals(package_attempt(frame))
    }
  }
}

# The last score is all rounding noise, and R's rounding may break the concordance's ties.
cox_parts <- function(fit, ...) {
  fit[intersect(c("coefficients", "var", "loglik", "linear.predictors", "residuals"), names(fit))]
}

cox_replacements <- function() {
  steps <- c(cox_steps(), agsurv = baseline_hazard, predict.coxph = cox_predictions)
  classes <- c("gpurs_deferred", "Surv", "factor", "ordered", "coxph", table_classes)
  of_step <- function(name, by, unless, is_large, has_device = FALSE, ...) {
    replacement(name, by, unless, is_large, steps[[name]], classes, has_device = has_device, ...)
  }
  has_rows <- function(x, least = least_cox_rows) bquote(NROW(.(x)) >= .(least))
  part <- function(fit, name) {
    bquote((if (is.list(.(fit))) length(.subset2(.(fit), .(name))) else 0))
  }
  is_large_fit <- bquote(.(part(quote(object), "residuals")) >= .(least_cox_rows))
  is_large_data <- bquote(
    if (missing(data)) {
      .home <- if (!missing(formula)) attr(formula, ".Environment")
      .(has_rows(first_variable))
    } else {
      .(has_rows(quote(data)))
    }
  )
  fitter <- function(name) {
    is_large <- bquote(is.list(x) || .(has_rows(quote(x))))
    unless <- "a fit that does not converge"
    of_step(name, "the fit of [gpuCoxph()]", unless, is_large, TRUE, compared = cox_parts)
  }
  list(
    replacement(
      "coxph",
      "the frame and design of [gpuCoxph()]",
      "exact ties, penalised terms and several states",
      is_large_data,
      prepare = prepare_survival(\(attempt) cox_frame_locals(attempt, \(...) once(eval(...)))),
      role = "caller",
      compared = cox_parts,
      unforced = c("weights", "subset", "id", "cluster", "istate")
    ),
    fitter("coxph.fit"),
    fitter("agreg.fit"),
    of_step("aeqSurv", "a threaded sort", "infinite times", has_rows(quote(x))),
    of_step(
      "concordancefit",
      "sweeps over tallies of ranks",
      "several predictors, `timewt`, `ymin`, `ymax`, `ranks` and `influence` above 1",
      has_rows(quote(y))
    ),
    of_step(
      "residuals.coxph",
      "score and Schoenfeld residuals from threaded sums",
      "weighted Schoenfeld residuals",
      bquote(.(is_large_fit) && !missing(type) && any(grepl("^(s|df)", type))),
      makes_frames = TRUE
    ),
    of_step(
      "predict.coxph",
      "linear predictors and risks without the design matrix",
      "standard errors, offsets and several terms with strata",
      bquote(.(is_large_fit) || (!missing(newdata) && .(has_rows(quote(newdata))))),
      makes_frames = TRUE
    ),
    of_step(
      "agsurv",
      "baseline hazards from threaded sums, for `survfit()` and `predict()`",
      "`stype = 1`",
      has_rows(quote(y), 400L)
    ),
    replacement(
      "cox.zph",
      "the information of [gpuCoxph()]",
      "a `transform` that is not finite",
      bquote(.(part(quote(fit), "residuals")) * 1 * .(part(quote(fit), "coefficients")) >= 1e5),
      prepare = prepare_survival(trend_locals),
      role = "caller",
      compared = function(found, ...) unclass(found)[c("table", "y", "var")]
    )
  )
}
