# Linear models on chunks.

chunked_lm <- function(call, frame, caller, contrasts, singular_ok, tol = gpuLm.defaultTol(), ...) {
  chkDots(...)
  tol <- check_number(tol, "tol")
  source <- as_source(frame$data)
  summary <- reduce_source(source, new_blueprint(call, frame, caller))
  origin <- c(new_origin(source, summary), list(r = summary$r, tol = tol))
  solved_lm(call, origin, summary, contrasts, singular_ok)
}

# The summary of a source, with its factor as `r`.
reduce_source <- function(source, blueprint) {
  blueprint <- with_constants(source, blueprint)
  pool <- new_pool(source, blueprint)
  on.exit(pool$close())
  summary <- joint_summary(scan_pool(pool, source, blueprint, reduce_partition), source)
  pieces <- summary$pieces
  each_joined_part(summary$parts, 2^26, function(variables, values, given) {
    design <- wide_design(summary$blueprint, variables, values)
    pieces <<- merge_pieces(pieces, reduce_rows(design, given))
  })
  summary$parts <- NULL
  c(summary, list(r = stacked_pieces(pieces)))
}

# A fork hands over, as parts, the chunks that would make its factor too wide.
reduce_partition <- function(partition, types) {
  factored <- "response"
  use <- function(blueprint, variables, values, weights, offset) {
    if (!is_numeric_response(values[[1]]) || NCOL(values[[1]]) != 1L) {
      abort_input("for data in chunks, the response must be one numeric column")
    }
    given <- list(y = values[[1]], weights = weights, offset = offset)
    design <- wide_design(blueprint, variables, values)
    columns <- union(factored, colnames(design))
    if (may_factor(length(columns))) {
      factored <<- columns
      return(reduce_rows(design, given))
    }
    keep_part(partition, blueprint, variables, values[names(variables)], given)
    NULL
  }
  reading <- fold_into_store(partition, types, function(...) add_summary(..., use))
  with_handed_parts(reading, partition)
}

reduce_rows <- function(design, given) {
  y <- if (is.null(given$offset)) given$y else unclass(given$y) - given$offset
  r <- rows_factor(design, y, if (!is.null(given$weights)) sqrt(given$weights))
  if (!is_finite_throughout(r)) {
    abort_input("the design has values that overflow")
  }
  list(r)
}

# `summary` has the `types`, the `enclosed` values, and a `blueprint` that may have fewer terms than
# the origin's factor.
solved_lm <- function(call, origin, summary, contrasts, singular_ok) {
  coding <- final_coding(summary$blueprint, origin$variables, contrasts)
  solved <- solve_factor(origin$r, coding$map, origin$tol, singular_ok)
  fit <- new_chunked_fit(call, origin, summary, coding, solved)
  fit$deviance <- sum(solved$residuals^2)
  explained <- setdiff(seq_len(fit$rank), attr(fit$terms, "intercept"))
  fit$null.deviance <- fit$deviance + sum(solved$effects[explained]^2)
  fit$dispersion <- fit$deviance / fit$df.residual
  minus_twice <- fit$nobs * (log(2 * pi * fit$deviance / fit$nobs) + 1)
  fit$aic <- minus_twice - origin$counts[["log_weights"]] + 2 * (fit$rank + 1)
  fit
}

# The least-squares fit of the rows that `r` stands for.
solve_factor <- function(r, map, tol, singular_ok, y = r[, "response"]) {
  unrecorded(gpuLm.fit(mapped_factor(r, map), unname(y), tol = tol, singular.ok = singular_ok))
}
