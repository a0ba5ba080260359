# survival's functions under useGpu().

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

# The score is all rounding noise, and so is the concordance where that breaks ties.
cox_parts <- function(fit, ...) {
  fit[intersect(c("coefficients", "var", "loglik", "linear.predictors", "residuals"), names(fit))]
}

cox_replacements <- function() {
  steps <- c(cox_steps(), agsurv = baseline_hazard, predict.coxph = cox_predictions)
  has_rows <- function(x) bquote(NROW(.(as.name(x))) >= 2000L)
  classes <- c("gpurs_deferred", "Surv", "factor", "ordered", "coxph", table_classes)
  of_step <- function(name, by, unless, is_large, ...) {
    replacement(name, by, unless, is_large, steps[[name]], classes, ...)
  }
  fitter <- function(name) {
    is_large <- bquote(is.list(x) || .(has_rows("x")))
    of_step(
      name,
      "the fit of [gpuCoxph()]",
      "one that does not converge",
      is_large,
      compared = cox_parts
    )
  }
  fit_rows <- quote(if (is.list(object)) length(.subset2(object, "residuals")) else 0L)
  list(
    replacement(
      "coxph",
      "the frame and design of [gpuCoxph()]",
      "exact ties, penalised terms and several states",
      TRUE,
      prepare = prepare_survival(\(attempt) cox_frame_locals(attempt, \(...) once(eval(...)))),
      role = "caller",
      compared = cox_parts,
      unforced = c("weights", "subset", "id", "cluster", "istate")
    ),
    fitter("coxph.fit"),
    fitter("agreg.fit"),
    of_step("aeqSurv", "a threaded sort", "infinite times", has_rows("x"), has_device = FALSE),
    of_step(
      "concordancefit",
      "sweeps over tallies of ranks",
      "several predictors, `timewt`, `ymin`, `ymax`, `ranks` and `influence` above 1",
      has_rows("y"),
      has_device = FALSE
    ),
    of_step(
      "residuals.coxph",
      "score and Schoenfeld residuals from threaded sums",
      "weighted Schoenfeld residuals",
      bquote(!missing(type) && .(fit_rows) >= 2000L),
      has_device = FALSE,
      makes_frames = TRUE
    ),
    of_step(
      "predict.coxph",
      "linear predictors and risks without the design matrix",
      "standard errors, offsets and several terms with strata",
      bquote(.(fit_rows) >= 2000L || (!missing(newdata) && .(has_rows("newdata")))),
      has_device = FALSE,
      makes_frames = TRUE
    ),
    of_step(
      "agsurv",
      "baseline hazards from threaded sums, for `survfit()` and `predict()`",
      "`stype = 1`",
      has_rows("y"),
      has_device = FALSE
    ),
    replacement(
      "cox.zph",
      "the information of [gpuCoxph()]",
      "small fits",
      TRUE,
      prepare = prepare_survival(trend_locals),
      role = "caller",
      compared = function(found, ...) unclass(found)[c("table", "y", "var")]
    )
  )
}
