# The fits of gpuGlmMany() that the native code makes in batches.

# The `coefficients` and `se` of all the fits, and vectors with an entry for each. Those that are
# still `pending` must be fitted alone.
fit_together <- function(model) {
  inputs <- frame_inputs(model$frame)
  shared <- shared_values(model, inputs)
  parts <- prepared_native_family(model$family)
  if (is.null(parts)) {
    return(all_pending(length(model$names), ncol(model$values)))
  }
  values <- if (is_sparse(model$values)) sparse_slots(model$values) else model$values
  found <- checked(native_glm_many(model$x, values, parts, native_control(model$control), shared))
  details <- lapply(seq_along(found$detail_names), function(k) found$details[, k])
  names(details) <- found$detail_names
  fits <- c(found[c("coefficients", "se")], details[fit_numbers])
  fits$failure <- c(NA_character_, found$failures)[details$failure + 1]
  fits$warning <- warnings_by_fit(details, model$family, shared$warnings, is.matrix(inputs$y))
  size <- if (model$role == "responses") details$size else max(abs(shared$y))
  weight <- mean(shared$prior) * if (model$role == "resamples") details$size else 1
  fits$pending <- details$doubtful == 1 |
    changes_coding(model, details) |
    is_perfect(model$family, details$dispersion, size, weight)
  fits$size <- details$size
  fits
}

# Whether the residuals of fits are no more than the rounding of responses of this `size`, in rows
# of this `weight`.
is_perfect <- function(family, dispersion, size, weight) {
  if (has_fixed_dispersion(family)) {
    return(FALSE)
  }
  variance <- pmax(family$variance(size), family$variance(size / 2))
  (size > 0 & sqrt(dispersion * variance / weight) <= 1e-12 * size) %in% TRUE
}

fit_numbers <- c("deviance", "df.residual", "rank", "iter", "converged", "dispersion")

all_pending <- function(width, count) {
  unknown <- matrix(NA_real_, width, count)
  fits <- list(coefficients = unknown, se = unknown, pending = rep(TRUE, count))
  fits[fit_numbers] <- list(rep(NA_real_, count))
  fits[c("failure", "warning")] <- list(rep(NA_character_, count))
  fits
}

# What glm_many.rs takes as `shared`, and the `warnings` of preparing a response that all fits have.
shared_values <- function(model, inputs) {
  family <- model$family
  n <- nrow(model$frame)
  prepared <- NULL
  if (model$role != "responses") {
    prepared <- keeping_warnings(initialise_family(family, model$x, inputs, model$start))
    inputs[c("y", "weights")] <- mget(c("y", "weights"), prepared$value)
    # Two columns of counts give a start that the proportions and weights alone do not.
    if (NCOL(model$frame[[1]]) == 2L) inputs$mustart <- prepared$value$mustart
  }
  is_given <- !is.null(inputs$etastart) || !is.null(inputs$mustart)
  list(
    role = model$role,
    rows = model$rows,
    intercept = attr(attr(model$frame, "terms"), "intercept") == 1L,
    y = as.double(inputs$y),
    prior = as.double(inputs$weights %or% rep.int(1, n)),
    offset = as.double(inputs$offset %or% numeric(n)),
    eta = if (is_given) as.double(starting_eta(family, inputs)),
    start = if (is.null(inputs$etastart)) as.double(model$start),
    dispersion = as.double(fixed_dispersion(family)),
    warnings = prepared$warnings
  )
}

# What glm() would warn of in each fit, in its order and its words, or NA. Whether successes are
# whole numbers depends on the fit, unless they `are_counted` in a shared response.
warnings_by_fit <- function(details, family, shared, are_counted) {
  is_due <- list(
    diverged = details$diverged > 0,
    out_of_bounds = details$out_of_bounds > 0,
    unconverged = details$converged == 0,
    boundary = details$boundary > 0
  )
  for (cause in extreme_warning(family)) {
    is_due[[cause]] <- is_extreme(cause, details$low > 0, details$high > 0)
  }
  messages <- gettext(glm_warnings[names(is_due)], domain = "R-stats")
  if (are_counted) {
    is_due <- c(rep(list(!is.na(details$rank)), length(shared)), is_due)
    messages <- c(shared, messages)
  } else if (identical(family$initialize, stats::binomial()$initialize)) {
    is_due <- c(list(details$fractional > 0), is_due)
    fractional <- gettextf("non-integer #successes in a %s glm!", "binomial", domain = "R-stats")
    messages <- c(fractional, messages)
  }
  all <- rep(NA_character_, length(details$rank))
  for (k in seq_along(messages)) {
    at <- which(is_due[[k]])
    all[at] <- ifelse(is.na(all[at]), messages[k], paste(all[at], messages[k], sep = "; "))
  }
  all
}

# Whether each fit's missing rows take away a level without which glm() codes a factor otherwise:
# the first of a response or under treatment contrasts, and any under others.
changes_coding <- function(model, details) {
  is_changed <- logical(length(details$rank))
  codings <- attr(model$x, "contrasts")
  y <- if (model$role != "responses") model$frame[[1L]]
  suspects <- which(details$missing > 0 & (is.factor(y) | details$rank < length(model$names)))
  needed <- if (is.factor(y)) list(which(as.integer(y) == 1L))
  for (name in if (length(suspects)) names(codings)) {
    values <- model$frame[[name]]
    rows <- if (is.factor(values)) split(seq_along(values), values)
    needed <- c(needed, if (identical(codings[[name]], "contr.treatment")) rows[1] else rows)
  }
  for (fit in suspects[details$missing[suspects] >= min(lengths(needed), Inf)]) {
    is_missing <- is.na(column_of(model, fit))
    is_changed[fit] <- any(vapply(needed, function(rows) all(is_missing[rows]), NA))
  }
  is_changed
}
