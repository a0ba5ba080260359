# What stands in for survival's two fitters.

# As coxph.fit() for a `y` of two `columns`, and as agreg.fit() for one of three.
cox_fitter <- function(columns) {
  function(
    x,
    y,
    strata,
    offset = NULL,
    init = NULL,
    control,
    weights = NULL,
    method,
    rownames,
    resid = TRUE,
    nocenter = NULL
  ) {
    model <- cox_model(
      if (columns == 2L) as_columns(x) else x,
      y,
      strata,
      weights,
      method,
      nocenter
    )
    if (ncol(y) != columns || !is_flag(resid) || !any(bare_column(y, columns) == 1, na.rm = TRUE)) {
      decline("there are no events of the kind that it fits")
    }
    shift <- per_row(offset, nrow(y))
    found <- newton_cox(model, per_row(init, ncol(model$x)), shift, control)
    residuals <- if (resid) list(residuals = `names<-`(found$martingales, rownames))
    if (!ncol(model$x)) {
      return(null_cox_fit(found, offset %or% numeric(nrow(y)), residuals, model))
    }
    if (control$iter.max > 1L) {
      warn_if_infinite(found, control, columns == 3L)
    }
    centre <- sum(found$coefficients * found$means)
    predictors <- linear_predictor(model$x, found$coefficients) + (shift %or% 0) - centre
    c(
      cox_estimates(found, model),
      list(linear.predictors = predictors),
      residuals,
      cox_notes(found, model)
    )
  }
}

as_columns <- function(x) if (is_plain(x) && is.null(dim(x)) && length(x)) matrix(x) else x

newton_cox <- function(model, start, offset, control) {
  p <- ncol(model$x)
  limits <- c(if (p) control$iter.max else 0, control$eps, control$toler.chol)
  if (!is.double(limits) || length(limits) != 3L || !isTRUE(all(limits >= 0))) {
    decline("`control` is not what coxph.control() gives")
  }
  ease_collections(8 * nrow(model$y) * p)
  # Each iteration takes as much memory as the last has freed.
  if (nrow(model$y) >= 1e5) {
    keep_freed("Cox", Inf)
    on.exit(keep_freed("Cox", 0))
  }
  found <- native_cox_fit(model, start %or% numeric(p), offset, limits)
  cox_result(found, "the fit does not converge, or has invalid or extreme values")
}

null_cox_fit <- function(found, offset, residuals, model) {
  first <- list(loglik = found$loglik[1L], linear.predictors = offset)
  last <- list(method = model$ties, class = c("coxph.null", "coxph"))
  if (ncol(model$y) == 2L) c(first, residuals, last) else c(first, last, residuals)
}

cox_estimates <- function(found, model) {
  coefficients <- `names<-`(found$coefficients, colnames(model$x))
  coefficients[found$iterations > 0L & diag(found$variance) == 0] <- NA
  list(
    coefficients = coefficients,
    var = found$variance,
    loglik = found$loglik,
    score = found$test,
    # coxph.fit() counts one more where it has run out of iterations.
    iter = found$iterations + (!found$has_converged && ncol(model$y) == 2L)
  )
}

cox_notes <- function(found, model) {
  notes <- list(means = found$means)
  if (ncol(model$y) == 3L) {
    names(notes$means) <- colnames(model$x)
    notes$first <- found$score
    notes$info <- c(
      rank = sum(diag(found$variance) != 0),
      rescale = 0L,
      `step halving` = found$shortenings,
      convergence = as.integer(!found$has_converged)
    )
  }
  c(notes, method = model$ties, class = "coxph")
}

# A coefficient may be infinite if the next step would still be long beside it. Programs look for
# this warning by its text, so it has survival's.
warn_if_infinite <- function(found, control, is_start_stop) {
  steps <- abs(drop(found$variance %*% found$score))
  sizes <- abs(found$coefficients) + is_start_stop
  moving <- which(steps > control$toler.inf * sizes & (is_start_stop | steps > control$eps))
  if (length(moving)) {
    warning(warningCondition(sprintf(
      "Loglik converged before variable  %s ; %s may be infinite. ",
      paste(moving, collapse = ","),
      if (is_start_stop) "beta" else "coefficient"
    )))
  }
}
