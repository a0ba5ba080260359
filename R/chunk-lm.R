# Linear models on chunks.

chunked_lm <- function(call, frame, caller, contrasts, singular_ok, tol = gpuLm.defaultTol(), ...) {
  chkDots(...)
  tol <- check_number(tol, "tol")
  model <- chunk_model(call, frame, caller)
  team <- new_team(get("data", frame), model)
  on.exit(team$close())
  summary <- read_all(team, reduce_share)
  coding <- final_coding(summary$model, summary$variables, contrasts)
  solved <- solve_factor(summary$r, coding$map, tol, singular_ok)
  fit <- new_chunked_fit(call, get("data", frame), model, summary, coding, solved)
  fit$deviance <- sum(solved$residuals^2)
  explained <- setdiff(seq_len(fit$rank), attr(fit$terms, "intercept"))
  fit$null.deviance <- fit$deviance + sum(solved$effects[explained]^2)
  fit$dispersion <- fit$deviance / fit$df.residual
  fit$aic <- fit$nobs *
    (log(2 * pi * fit$deviance / fit$nobs) + 1) -
    summary$counts[["log_weights"]] +
    2 * (fit$rank + 1)
  fit
}

reduce_share <- function(share, types) {
  read_share(share, types, function(model, variables, values, weights, offset) {
    design <- wide_design(model, variables, values)
    y <- values[[1]]
    if (!is_numeric_response(y) || NCOL(y) != 1L) {
      abort_input("for data in chunks, the response must be one numeric column")
    }
    r <- checked(native_reduce(
      design,
      if (is.null(offset)) y else unclass(y) - offset,
      if (!is.null(weights)) sqrt(weights)
    ))
    if (!all(is.finite(r))) {
      abort_input("the design has values that overflow")
    }
    `colnames<-`(r, c(colnames(design), "response"))
  })
}
