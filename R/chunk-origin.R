# What a fit keeps of its reading, so that it can do more: alone, or by reading its source again.
#
# An origin has the `source` and what was `seen` of it, the `counts`, `variables` and `gapped` of
# the summary, and the parts of the model that was read. It has the factor `r` of the last
# least-squares problem, with its `tol`. That of a glm also has the final `point`, and the one it
# was `solved_at`. That of an lm has the `context` of its reading, and its sub-models share it.

new_origin <- function(source, stamps, summary) {
  model <- summary$model
  c(
    list(source = source, seen = list(stamps = stamps, rows = summary$source_rows)),
    list(counts = summary$counts, variables = summary$variables, gapped = summary$gapped),
    model[c("extras", "keeps_na", "expressions", "members", "columns")],
    list(fixed = fixed_parts(model))
  )
}

# The response and the offsets, which no sub-model may change.
fixed_parts <- function(model) {
  names <- names(model$expressions)
  c(names[1], sort(enc2utf8(names[attr(model$terms, "offset")]), method = "radix"))
}

# `purpose` says what needs it.
origin_of <- function(fit, purpose) {
  fit[["origin"]] %or%
    abort_input(
      "this fit was saved by an earlier version of gpurs, and lacks what ",
      purpose,
      " needs. Fit it again, as with update(fit)"
    )
}

# The model of a fit's rows with these terms, which keep the constants that they have there.
origin_model <- function(fit, terms = fit$terms) {
  list(
    formula = with_expressions(terms, fit$origin$expressions),
    extras = fit$origin$extras,
    keeps_na = fit$origin$keeps_na,
    env = environment(fit$terms)
  )
}

# The model for reading a fit's rows again, and with them the named expressions that are `carried`.
reread_model <- function(fit, carried = list()) {
  model <- origin_model(fit)
  model$extras <- c(model$extras, carried)
  checked <- names(fit$origin$expressions)
  c(model, list(carried = names(carried), checked = checked, types = fit$types), fit$origin["seen"])
}

# The same for more terms, which may lose rows.
extended_model <- function(fit, terms) {
  c(origin_model(fit, terms), list(types = source_types(fit$types)), fit$origin["seen"])
}

# The bound model of some terms, if the origin has all their columns for the rows that they would
# keep. Otherwise NULL.
stored_model <- function(fit, terms) {
  origin <- fit$origin
  model <- bind_model(origin_model(fit, terms), origin$columns)
  is_stored <- all(names(model$expressions) %in% names(origin$expressions)) &&
    all(origin$gapped %in% names(model$expressions)) &&
    identical(fixed_parts(model), origin$fixed) &&
    all(model$members %in% origin$members)
  if (is_stored) model
}

# As final_coding(), for a model that shares a fit's contrasts.
shared_coding <- function(fit, model = NULL, variables = fit$origin$variables) {
  model <- model %or% bind_model(origin_model(fit), fit$origin$columns)
  final_coding(model, variables, fit$contrasts[names(fit$contrasts) %in% unlist(model$members)])
}

# `rows` is the number that a reading has just given.
check_unchanged <- function(source, seen, rows = NULL) {
  changed <- if (length(seen$stamps)) source$files[source_stamps(source) != seen$stamps]
  if (length(changed)) {
    abort_input(
      "the file ",
      dQuote(changed[1], FALSE),
      if (file.exists(changed[1])) " has changed" else " is gone",
      " since the fit read it",
      if (length(changed) > 1L) sprintf(", and so for %d more", length(changed) - 1L),
      ". Fit the model again",
      fields = list(files = changed)
    )
  }
  if (!is.null(rows) && !is.null(seen$rows) && rows != seen$rows) {
    abort_other_rows()
  }
}

abort_other_rows <- function() {
  abort_input(
    "the data has changed since the fit read it. A function as `data`, `transform` and what the ",
    "formula refers to must give the same rows every time"
  )
}

# Refuses another reading, unless the fit's coefficients give its rows the fit's deviance. `point`
# has them in the wide basis.
check_same_rows <- function(fit, point, rows, deviance) {
  r <- fit$origin$r
  # Rounding is in proportion to the terms of the residuals, however much of them cancels.
  size <- sum(abs(wide_part(c(point, response = 1), colnames(r))) * sqrt(colSums(r^2)))
  slack <- 1e-8 * fit$deviance + 1e-13 * size^2 + if (is_linear(fit)) 0 else 1e-12 * fit$rows
  if (!isTRUE(rows == fit$rows && abs(deviance - fit$deviance) <= slack)) {
    abort_other_rows()
  }
}

# The warnings of a reading were given when the fit made it.
quietly_again <- function(expr) suppressWarnings(expr, classes = "simpleWarning")

# The least-squares fit of a few rows that has a fit's coefficients and covariance, with its design
# `x`. An earlier version kept just those, which give it unless `purpose` needs the aliased columns.
short_fit <- function(fit, purpose = NULL) {
  origin <- if (length(purpose) && anyNA(fit$coefficients)) {
    origin_of(fit, purpose)
  } else {
    fit[["origin"]]
  }
  if (is.null(origin)) {
    kept <- !is.na(fit$coefficients)
    x <- matrix(0, fit$rank + 1L, length(kept), dimnames = list(NULL, names(kept)))
    x[seq_len(fit$rank), kept] <- as_input_error(solve(covariance_root(fit), tol = 0))
    y <- linear_predictor(x, fit$coefficients) + c(numeric(fit$rank), sqrt(fit$deviance))
  } else {
    x <- mapped_factor(origin$r, shared_coding(fit)$map)
    y <- unname(origin$r[, "response"])
  }
  c(unrecorded(gpuLm.fit(x, y, tol = origin$tol %or% 1e-14)), list(x = x))
}

# A square matrix whose product with its transpose is the unscaled covariance of the coefficients
# that are not aliased. Variances from it lose half as many digits as those from the covariance.
covariance_root <- function(fit, map = shared_coding(fit)$map) {
  kept <- !is.na(fit$coefficients)
  if (fit$rank == 0L) {
    return(matrix(0, 0L, 0L))
  }
  if (is.null(fit[["origin"]])) {
    covariance <- fit$cov.unscaled[kept, kept, drop = FALSE]
    parts <- eigen(stats::cov2cor(covariance), TRUE)
    return(outer(sqrt(diag(covariance)), sqrt(pmax(parts$values, 0))) * parts$vectors)
  }
  x <- mapped_factor(fit$origin$r, map[, kept, drop = FALSE])
  backsolve(unrecorded(rows_factor(x)), diag(fit$rank))
}
