# Predictions of a fit in chunks.

#' @rdname gpuChunkedFit
#' @export
predict.gpuChunkedFit <- function(
  object,
  newdata,
  type = "link",
  se.fit = FALSE,
  dispersion = NULL,
  interval = "none",
  level = 0.95,
  pred.var = NULL,
  weights = NULL,
  ...
) {
  entry_point({
    chkDots(...)
    object <- upgraded(object)
    if (missing(newdata)) {
      abort_input("a fit in chunks keeps no rows, so `newdata` must be given")
    }
    type <- match_choice(type, "type", c("link", "response"))
    on_response <- type == "response" && !is_linear(object)
    se.fit <- check_flag(se.fit, "se.fit")
    noise <- list(pred.var = pred.var, weights = weights)
    interval <- checked_interval(object, interval, level, noise)
    scale <- sqrt(chosen_dispersion(object, dispersion))
    root <- if (se.fit || interval != "none") scale * covariance_root(object)
    add <- function(parts, ...) c(parts, list(score_chunk(object, ..., root)))
    parts <- fold_newdata(object, prediction_blueprint(object), newdata, add)
    joined <- function(name) as.double(unlist(lapply(parts, `[[`, name), use.names = FALSE))
    if (sum(joined("doubtful")) > 0) {
      warn_as_stats("prediction from a rank-deficient fit may be misleading")
    }
    eta <- joined("eta")
    names(eta) <- if (is.data.frame(newdata)) row.names(newdata)
    fit <- if (on_response && length(eta)) object$family$linkinv(eta) else eta
    if (interval != "none") {
      noise <- if (interval == "prediction") {
        prediction_variance(object, newdata, length(eta), pred.var, weights)
      }
      margin <- stats::qt((1 + level) / 2, object$df.residual) *
        sqrt(joined("errors")^2 + (noise %or% 0))
      fit <- cbind(fit, lwr = fit - margin, upr = fit + margin)
    }
    if (!se.fit) {
      return(fit)
    }
    slope <- if (on_response && length(eta)) abs(object$family$mu.eta(eta)) else 1
    c(
      list(fit = fit, se.fit = stats::setNames(slope * joined("errors"), names(eta))),
      if (is_linear(object)) list(df = object$df.residual),
      list(residual.scale = scale)
    )
  })
}

# `noise` has the arguments that only an interval for a new observation uses.
checked_interval <- function(fit, interval, level, noise) {
  interval <- match_choice(interval, "interval", c("none", "confidence", "prediction"))
  check_level(level)
  if (interval != "none" && !is_linear(fit)) {
    abort_argument("interval", "is for linear models. For this one, ask for `se.fit`")
  }
  if (interval != "prediction") {
    warn_disregarded(names(Filter(length, noise)), "it is for `interval = \"prediction\"`")
  }
  interval
}

# That of each of `n` new observations about its mean.
prediction_variance <- function(fit, newdata, n, given, weights) {
  if (inherits(weights, "formula") && length(weights) == 2L && !is_source(newdata)) {
    weights <- as_input_error(eval(weights[[2]], as.data.frame(newdata), environment(weights)))
  }
  used <- if (is.null(given)) list(weights = weights %or% 1) else list(pred.var = given)
  if (!is.numeric(used[[1]]) || !length(used[[1]]) %in% c(1L, n)) {
    abort_argument(names(used), "must be a number, or one for each row")
  }
  if (is.null(given) && is.null(weights) && "weights" %in% names(fit$call)) {
    warn_as_stats("Assuming constant prediction variance even though model fit is weighted\n")
  }
  given %or% (fit$dispersion / used$weights)
}

with_fitted_levels <- function(x, levels, name, fit) {
  x <- if (is.factor(x)) x else code_text(as.character(x))
  labels <- levels(x)
  codes <- match(labels, levels)
  if (isTRUE(fit$has_doubled_quotes)) {
    codes[is.na(codes)] <- match(gsub("\"", "\"\"", labels[is.na(codes)]), levels)
  }
  new <- labels[is.na(codes) & !is.na(labels) & tabulate(x, length(labels)) > 0L]
  if (length(new)) {
    abort_input("`", name, "` ", describe_unseen(new))
  }
  structure(codes[unclass(x)], levels = levels, class = "factor")
}

# `root` is that of the covariance, if standard errors are wanted.
score_chunk <- function(fit, blueprint, values, n, root) {
  frame <- values[setdiff(names(values), "(offset)")]
  for (name in intersect(names(fit$xlevels), names(frame))) {
    frame[[name]] <- with_fitted_levels(frame[[name]], fit$xlevels[[name]], name, fit)
  }
  # A term that is missing throughout may have no type to go by.
  classes <- attr(fit$terms, "dataClasses")[names(frame)]
  if (any(vapply(frame, \(x) is.logical(x) && is_blank(x), NA) & !classes %in% c(NA, "logical"))) {
    return(list(eta = rep(NA_real_, n), errors = rep(NA_real_, n)))
  }
  frame <- structure(new_frame(frame, n), terms = blueprint$terms)
  as_input_error(stats::.checkMFClasses(classes[!classes %in% c(NA, "ordered")], frame))
  in_full <- !is.null(root) || anyNA(fit$coefficients)
  design <- frame_design(blueprint$terms, frame, fit$contrasts, if (in_full) Inf else 2e5, FALSE)
  # A value that is missing in an aliased column does no harm.
  kept <- !is.na(fit$coefficients)
  x <- if (all(kept)) design else design[, kept, drop = FALSE]
  list(
    eta = linear_predictor(x, fit$coefficients[kept]) + (chunk_offset(blueprint, values) %or% 0),
    errors = if (!is.null(root)) sqrt(rowSums((x %*% root)^2)),
    doubtful = anyNA(fit$coefficients) && !is_estimable(fit, design)
  )
}

# From version 4.3 on, R warns of an aliased fit only for rows that its aliases do not hold for.
is_estimable <- function(fit, design) {
  if (getRversion() < "4.3" || is.null(fit$aliases)) {
    return(FALSE)
  }
  sizes <- sqrt(outer(rowSums(design^2), colSums(fit$aliases^2)))
  !any(abs(design %*% fit$aliases) > 1e-6 * sizes, na.rm = TRUE)
}
