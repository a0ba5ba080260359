# Linear models on chunks.

chunked_lm <- function(call, frame, caller, contrasts, singular_ok, tol = gpuLm.defaultTol(), ...) {
  chkDots(...)
  tol <- check_number(tol, "tol")
  source <- get("data", frame)
  stamps <- source_stamps(source)
  summary <- reduce_source(source, chunk_model(call, frame, caller))
  origin <- c(new_origin(source, stamps, summary), list(r = summary$r, tol = tol))
  origin$context <- reading_context(origin, summary$model$env)
  solved_lm(call, origin, summary$model, summary$types, contrasts, singular_ok)
}

# The summary of a source, with its factor as `r`.
reduce_source <- function(source, model) {
  model <- with_constants(source, model)
  summary <- joint_summary(fold_source(source, model, add_summary, reduce_chunk), model)
  c(summary, list(r = stacked_pieces(summary$pieces)))
}

reduce_chunk <- function(model, variables, values, weights, offset) {
  y <- values[[1]]
  if (!is_numeric_response(y) || NCOL(y) != 1L) {
    abort_input("for data in chunks, the response must be one numeric column")
  }
  r <- rows_factor(
    wide_design(model, variables, values),
    if (is.null(offset)) y else unclass(y) - offset,
    if (!is.null(weights)) sqrt(weights)
  )
  if (!is_finite_throughout(r)) {
    abort_input("the design has values that overflow")
  }
  list(r)
}

# The fit of a model, which may have fewer terms than the origin's factor.
solved_lm <- function(call, origin, model, types, contrasts, singular_ok) {
  coding <- final_coding(model, origin$variables, contrasts)
  solved <- solve_factor(origin$r, coding$map, origin$tol, singular_ok)
  fit <- new_chunked_fit(call, origin, model, types, coding, solved)
  fit$deviance <- sum(solved$residuals^2)
  explained <- setdiff(seq_len(fit$rank), attr(fit$terms, "intercept"))
  fit$null.deviance <- fit$deviance + sum(solved$effects[explained]^2)
  fit$dispersion <- fit$deviance / fit$df.residual
  fit$aic <- fit$nobs *
    (log(2 * pi * fit$deviance / fit$nobs) + 1) -
    origin$counts[["log_weights"]] +
    2 * (fit$rank + 1)
  fit
}
