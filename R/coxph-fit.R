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
    design <- if (columns == 2L) as_columns(x) else x
    model <- cox_model(design, y, strata, weights, method, nocenter)
    if (ncol(y) != columns || !is_flag(resid) || !any(bare_column(y, columns) == 1, na.rm = TRUE)) {
      decline("there are no events of the kind that it fits")
    }
    shift <- per_row(offset, nrow(y))
    found <- newton_cox(model, per_row(init, ncol(model$x)), shift, control)
    residuals <- if (resid) list(residuals = `names<-`(found$martingales, rownames))
    if (!ncol(model$x)) {
      return(null_cox_fit(found, offset %or% numeric(nrow(y)), residuals, model))
    }
    centre <- sum(found$coefficients * found$means)
    predictors <- linear_predictor(model$x, found$coefficients) + (shift %or% 0) - centre
    # Among moderate predictors, survival's sums are as accurate as ours.
    if (nrow(y) < least_cox_rows && max(abs(predictors)) < 8 && splits_equal_rows(as.matrix(x))) {
      decline("the fit is small, and R's rounding decides which of its predictors are tied")
    }
    if (control$iter.max > 1L) {
      warn_if_infinite(found, control, columns == 3L)
    }
    by_row <- c(list(linear.predictors = predictors), residuals)
    c(cox_estimates(found, model), by_row, cox_notes(found, model))
  }
}

# A fit of fewer rows takes survival a few milliseconds.
least_cox_rows <- 2000L

# Whether R's product may give equal rows different values, as it does where its BLAS rounds the
# last few rows in another way. That shows in the concordance of a small fit, and hangs on the last
# bits of the coefficients.
splits_equal_rows <- function(x) {
  probes <- lapply(1:12, function(k) sin(k * sqrt(seq_len(ncol(x)) + 0.1)))
  ours <- linear_predictor(x, probes[[1L]])
  equal <- match(ours, ours)
  is_split <- function(probe) {
    products <- c(x %*% probe)
    !identical(products, products[equal])
  }
  ncol(x) > 1L && anyDuplicated(equal) && any(vapply(probes, is_split, NA))
}

as_columns <- function(x) if (is_plain(x) && is.null(dim(x)) && length(x)) matrix(x) else x

newton_cox <- function(model, start, offset, control) {
  p <- ncol(model$x)
  limits <- c(if (p) control$iter.max else 0, control$eps, control$toler.chol)
  if (!is.double(limits) || length(limits) != 3L || !isTRUE(all(limits >= 0))) {
    decline("`control` is not what coxph.control() gives")
  }
  ease_collections(8 * nrow(model$y) * p)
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
  # Where it has run out of iterations, coxph.fit() counts one more and marks no column as aliased.
  has_run_out <- !found$has_converged && ncol(model$y) == 2L
  coefficients[found$iterations > 0L & !has_run_out & diag(found$variance) == 0] <- NA
  list(
    coefficients = coefficients,
    var = found$variance,
    loglik = found$loglik,
    score = found$test,
    iter = found$iterations + has_run_out
  )
}

cox_notes <- function(found, model) {
  notes <- list(means = found$means)
  if (ncol(model$y) == 3L) {
    names(notes$means) <- colnames(model$x)
    notes$first <- found$score
    # survival counts how often its sums were about to overflow, which ours never are.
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
