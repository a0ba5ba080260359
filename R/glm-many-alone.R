# The fits of gpuGlmMany() that are made one at a time, as gpuGlm() makes them.

# `fits` as fit_together() gives them, with those that were pending filled in.
fit_each_alone <- function(model, fits) {
  on.exit(end_progress())
  began <- Sys.time()
  pending <- which(fits$pending)
  # Equal columns, such as those of constant genes, follow each other and are fitted once.
  pending <- pending[order(fits$size[pending] %or% pending)]
  column <- NULL
  inputs <- if (length(pending)) frame_inputs(model$frame)
  blank <- all_pending(length(model$names), 1L)
  for (k in seq_along(pending)) {
    fit <- pending[k]
    before <- column
    column <- column_of(model, fit)
    if (!identical(column, before)) {
      found <- outcome_alone(model, inputs, column)
      found <- replace(blank, names(found), found)
    }
    fits$coefficients[, fit] <- found$coefficients
    fits$se[, fit] <- found$se
    for (name in c(fit_numbers, "failure", "warning")) {
      fits[[name]][fit] <- found[[name]]
    }
    if (seconds_since(began) > 2) {
      show_progress(k / length(pending), "fitting one at a time")
    }
  }
  fits
}

# One fit's values, in the rows of the frame.
column_of <- function(model, fit) {
  values <- model$values
  if (is_sparse(values)) {
    entries <- values@p[fit] + seq_len(values@p[fit + 1L] - values@p[fit])
    column <- replace(numeric(nrow(values)), values@i[entries] + 1L, values@x[entries])
  } else {
    column <- as.double(on_host(values[, fit, drop = FALSE]))
  }
  if (is.null(model$rows)) column else column[model$rows]
}

# A fit with its `warning` if it has any, or else its `failure`. What is no fault of this fit's data
# ends the whole call.
outcome_alone <- function(model, inputs, column) {
  attempt <- function() {
    found <- keeping_warnings(fit_alone(model, inputs, column))
    c(found$value, warning = if (length(found$warnings)) paste(found$warnings, collapse = "; "))
  }
  unless_failing(attempt(), function(error) {
    if (inherits(error, c("gpurs_error_device", "gpurs_error_internal"))) {
      stop(error)
    }
    list(failure = conditionMessage(error))
  })
}

fit_alone <- function(model, inputs, column) {
  x <- model$x
  if (anyNA(column)) {
    frame <- model$frame[!is.na(column), , drop = FALSE]
    if (!nrow(frame)) {
      abort_no_rows()
    }
    x <- design_of_part(model, frame)
    inputs <- frame_inputs(frame)
    inputs$y <- if (is.factor(inputs$y)) droplevels(inputs$y) else inputs$y
    column <- column[!is.na(column)]
  }
  places <- if (ncol(x) == ncol(model$x)) seq_len(ncol(x)) else match(colnames(x), model$names)
  if (model$role == "responses") {
    inputs$y <- column
  } else if (model$role == "resamples") {
    inputs$weights <- (inputs$weights %or% 1) * check_weights(column, "resamples", nrow(x))
  } else {
    check_finite(column, "the predictor")
    x <- with_column(x, column)
    places <- c(places, length(model$names))
  }
  data <- initialise_family(model$family, x, inputs, model$start[places])
  how <- list(control = model$control, singular_ok = TRUE, single = FALSE)
  used <- sum(data$weights != 0)
  own <- keeping_warnings(fit_by_irls(x, model$family, data, how, "triangle"))
  fit <- with_errors(own$value, model$family, used)
  if (is_perfect(model$family, fit$dispersion, max(abs(data$y)), mean(data$weights))) {
    fit <- with_errors(fit_in_r(model, x, inputs, model$start[places]), model$family, used)
  } else {
    lapply(own$warnings, warning, call. = FALSE)
  }
  in_place <- function(values) replace(rep(NA_real_, length(model$names)), places, values)
  c(lapply(fit[c("coefficients", "se")], in_place), fit[fit_numbers])
}

# glm.fit()'s own fit, with its triangular factor as `last`.
fit_in_r <- function(model, x, inputs, start) {
  if (!is.matrix(x)) {
    x <- checked(native_scale(x, FALSE))
  }
  arguments <- c(list(x = x, start = start), inputs, model[c("family", "control")])
  fit <- do.call(stats::glm.fit, arguments)
  fit$last <- if (fit$rank) qr.R(fit$qr)[, order(fit$qr$pivot), drop = FALSE]
  fit
}

# The design of some of a frame's rows. As in glm(), it has no columns for levels that they lack.
# Those are left aliased where glm() would fail, or would give up the factor's contrasts.
design_of_part <- function(model, frame) {
  terms <- attr(frame, "terms")
  contrasts <- model$contrasts
  reduced <- frame
  for (name in names(attr(model$x, "contrasts"))) {
    values <- frame[[name]]
    present <- if (is.factor(values)) sum(tabulate(values, nlevels(values)) > 0L) else 0L
    is_recodable <- is.null(attr(values, "contrasts")) && !is.matrix(contrasts[[name]])
    if (is_recodable && present > 1L && present < nlevels(values)) {
      reduced[[name]] <- droplevels(values)
    }
  }
  x <- frame_design(terms, reduced, contrasts)
  if (all(colnames(x) %in% colnames(model$x))) x else frame_design(terms, frame, contrasts)
}

with_column <- function(x, values) {
  if (is.matrix(x)) {
    return(cbind(x, predictor = values))
  }
  new_design(x$rows, c(x$columns, list(list(list(values, 1L)))), NULL, c(colnames(x), "predictor"))
}

# Adds what summary.glm() would find. `fit$last` is the triangular factor of the weighted design.
with_errors <- function(fit, family, used) {
  kept <- which(!is.na(fit$coefficients))
  fit$rank <- length(kept)
  fit$df.residual <- used - fit$rank
  fit$dispersion <- dispersion_of(family, pearson_sum(fit$weights, fit$residuals), fit$df.residual)
  fit$se <- rep(NA_real_, length(fit$coefficients))
  if (length(kept)) {
    unscaled <- chol2inv(qr.default(fit$last[, kept, drop = FALSE], tol = 0)$qr, length(kept))
    fit$se[kept] <- sqrt(fit$dispersion * diag(unscaled))
  }
  fit
}
