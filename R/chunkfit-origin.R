# What a fit keeps of its reading, so that it can do more: alone, or by reading its source again.
#
# An origin has the `source` and what was `seen` of it, the `counts`, `variables` and `incomplete`
# of the summary, and the parts of the blueprint that was read. It has the factor `r` of the last
# least-squares problem, with its `tol`. That of a glm also has the final `point`, and the one it
# was `solved_at`. The sub-models of an lm share its origin. One that stored.R has made has only a
# factor and its `map`.

new_origin <- function(source, summary) {
  blueprint <- summary$blueprint
  c(
    list(source = source$next_chunk %or% source, incomplete = summary$incomplete),
    summary[c("seen", "counts", "variables")],
    blueprint[c("extras", "keeps_na", "expressions", "members", "columns")],
    list(fixed = fixed_parts(blueprint))
  )
}

# The response and the offsets, which no sub-model may change.
fixed_parts <- function(blueprint) {
  names <- names(blueprint$expressions)
  c(names[1], sort(enc2utf8(names[attr(blueprint$terms, "offset")]), method = "radix"))
}

has_source <- function(fit) !is.null(fit$origin$source)

# `purpose` says what needs it.
need_source <- function(fit, purpose) {
  if (!has_source(fit)) {
    abort_input(
      sprintf("this fit was saved by an earlier version of gpurs, and lacks what %s ", purpose),
      "needs. Fit it again, as with update(fit)"
    )
  }
}

# The source of a fit, for reading it again.
source_of <- function(fit) {
  source <- as_source(fit$origin$source)
  check_stamps(source, fit$origin$seen)
  check_enclosed(fit, source$transform)
  source
}

# The blueprint of a fit's rows with these terms, which keep the constants that they have there.
origin_blueprint <- function(fit, terms = fit$terms) {
  formula <- with_expressions(terms, fit$origin$expressions)
  kept <- fit$origin[c("extras", "keeps_na", "seen")]
  c(list(formula = formula, env = environment(fit$terms)), kept)
}

# That for reading a fit's rows again, and with them the named expressions that are `carried`.
reread_blueprint <- function(fit, carried = list()) {
  blueprint <- origin_blueprint(fit)
  blueprint$extras <- c(blueprint$extras, carried)
  c(blueprint, list(carried = names(carried), types = renewed_types(fit$types), are_judged = TRUE))
}

# A pass over those rows, as by fold_source(). What is `known` goes into their blueprint.
fold_origin <- function(fit, carried, known, ...) {
  quietly_again(fold_source(source_of(fit), c(reread_blueprint(fit, carried), known), ...))
}

# The blueprint for more terms, which may lose rows.
extended_blueprint <- function(fit, terms) {
  c(origin_blueprint(fit, terms), list(types = source_types(renewed_types(fit$types))))
}

# The bound blueprint of some terms, if the origin has all their columns for the rows that they
# would keep. Otherwise NULL.
stored_blueprint <- function(fit, terms) {
  origin <- fit$origin
  blueprint <- bind_blueprint(origin_blueprint(fit, terms), origin$columns)
  is_stored <- all(names(blueprint$expressions) %in% names(origin$expressions)) &&
    all(origin$incomplete %in% names(blueprint$expressions)) &&
    identical(fixed_parts(blueprint), origin$fixed) &&
    all(blueprint$members %in% origin$members)
  if (is_stored) blueprint
}

# As final_coding(), for a blueprint that shares a fit's contrasts.
shared_coding <- function(fit, blueprint, variables = fit$origin$variables) {
  contrasts <- fit$contrasts[names(fit$contrasts) %in% unlist(blueprint$members)]
  final_coding(blueprint, variables, contrasts)
}

# The map from the columns of a fit's factor to those of its design.
design_map <- function(fit) {
  fit$origin$map %or%
    shared_coding(fit, bind_blueprint(origin_blueprint(fit), fit$origin$columns))$map
}

# Refuses another reading, unless the fit's coefficients give its rows the fit's deviance. `point`
# has them in the wide basis.
check_same_deviance <- function(fit, point, rows, deviance) {
  r <- fit$origin$r
  # Rounding is in proportion to the terms of the residuals, however much of them cancels.
  size <- sum(abs(wide_part(c(point, response = 1), colnames(r))) * sqrt(colSums(r^2)))
  slack <- 1e-8 * fit$deviance + 1e-13 * size^2 + if (is_linear(fit)) 0 else 1e-12 * fit$rows
  if (!isTRUE(rows == fit$rows && abs(deviance - fit$deviance) <= slack)) {
    abort_other_rows()
  }
}

# The least-squares fit of a few rows that has a fit's coefficients and covariance, with its design
# `x`. A `purpose` needs the aliased columns too.
short_fit <- function(fit, purpose = NULL) {
  if (length(purpose) && anyNA(fit$coefficients)) {
    need_source(fit, purpose)
  }
  x <- mapped_factor(fit$origin$r, design_map(fit))
  c(unrecorded(gpuLm.fit(x, unname(fit$origin$r[, "response"]), tol = fit$origin$tol)), list(x = x))
}

# A square matrix whose product with its transpose is the unscaled covariance of the coefficients
# that are not aliased. Variances from it lose half as many digits as those from the covariance.
covariance_root <- function(fit, map = design_map(fit)) {
  x <- mapped_factor(fit$origin$r, map[, !is.na(fit$coefficients), drop = FALSE])
  if (fit$rank == 0L) matrix(0, 0L, 0L) else backsolve(unrecorded(rows_factor(x)), diag(fit$rank))
}
