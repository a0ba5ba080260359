#' Models fitted in chunks
#'
#' [gpuLm()] and [gpuGlm()] return this when `data` is a [gpuCsv()] or a function.
#' Its coefficients, covariance, rank, deviance and AIC equal those of [lm()] or
#' [glm()] on the joined data. It holds nothing for each row, so it has no
#' residuals or fitted values; `predict()` computes those. It is always fitted in
#' float64.
#'
#' A function as `data` has one argument, `reset`. With `TRUE` it goes back to the
#' start, and with `FALSE` it returns the next data frame, or `NULL` after the last.
#'
#' A factor's levels may appear in any chunk. Terms that depend on all the rows,
#' such as `poly(x, 2)` or `scale(x)`, are refused unless their constants are given.
#'
#' Under a [future::plan()], each worker reads its own share of the files, which
#' must be visible to it, and takes its turn among the GPUs of its machine. It has
#' the option `gpurs.threads`, or else the cores that the plan gives it. A plan that
#' starts a new process for every step, as `multicore` and batch schedulers do,
#' parses the files again in each iteration of [gpuGlm()].
#'
#' @param object,x A fit, or for `print()` also its summary.
#' @param newdata A data frame, a [gpuCsv()] or a function.
#' @param type Whether to predict on the scale of the `"link"` or the `"response"`.
#' @param se.fit Whether to return a list of the `fit` and its `se.fit`.
#' @param parm,level As for [confint()]. The intervals of a generalised linear
#'   model are Wald's, as from [confint.default()].
#' @param complete Whether to include aliased coefficients.
#' @param digits The number of significant digits.
#' @param ... Passed to [printCoefmat()] by the summary's `print()`.
#' @return `summary()` gives those fields of [summary.lm()] or [summary.glm()]
#'   that do not depend on single rows. `predict()` gives a value for each row, with
#'   `NA` where a predictor is missing. [coef()], [deviance()], [df.residual()],
#'   [AIC()] and [BIC()] work too.
#' @examples
#' chunks <- split(warpbreaks, rep(1:3, each = 18))
#' given <- 0
#' next_chunk <- function(reset) {
#'   given <<- if (reset) 0 else given + 1
#'   if (given %in% 1:3) chunks[[given]]
#' }
#' fit <- gpuGlm(breaks ~ wool + tension, poisson, next_chunk)
#' summary(fit)
#' predict(fit, warpbreaks[1:3, ], type = "response")
#' @name gpuChunkedFit
NULL

new_chunked_fit <- function(call, model, summary, coding, solved) {
  kept <- seq_len(solved$rank)
  names <- colnames(coding$map)
  unscaled <- matrix(NA_real_, length(names), length(names), dimnames = list(names, names))
  if (solved$rank > 0L) {
    unscaled[solved$qr$pivot[kept], solved$qr$pivot[kept]] <- chol2inv(solved$qr$qr[
      kept,
      kept,
      drop = FALSE
    ])
  }
  n <- summary$counts[["weighted"]]
  environment(coding$terms) <- model$env
  fit <- list(
    coefficients = solved$coefficients,
    rank = solved$rank,
    cov.unscaled = unscaled,
    nobs = n,
    dropped = summary$counts[["dropped"]],
    df.residual = n - solved$rank,
    df.null = n - attr(coding$terms, "intercept"),
    offset = model$extras[["(offset)"]],
    columns = summary$model$columns,
    call = call
  )
  structure(c(fit, coding[c("terms", "assign", "contrasts", "xlevels")]), class = "gpuChunkedFit")
}

is_linear <- function(fit) is.null(fit$family)

#' @rdname gpuChunkedFit
#' @export
print.gpuChunkedFit <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  print_heading(x)
  print(x$coefficients, digits = digits)
  invisible(x)
}

print_heading <- function(x) {
  count <- function(n) formatC(n, format = "f", digits = 0, big.mark = ",")
  cat("Call:", deparse(x$call), "", sep = "\n")
  cat(
    "Fitted in chunks to ",
    count(x$nobs),
    " rows",
    if (x$dropped > 0) paste0("; ", count(x$dropped), " more were dropped for missing values"),
    if (isFALSE(x$converged)) "; the fit did not converge",
    ".\n\nCoefficients:\n",
    sep = ""
  )
}

#' @rdname gpuChunkedFit
#' @export
vcov.gpuChunkedFit <- function(object, complete = TRUE, ...) {
  kept <- complete | !is.na(object$coefficients)
  object$dispersion * object$cov.unscaled[kept, kept, drop = FALSE]
}

#' @rdname gpuChunkedFit
#' @export
nobs.gpuChunkedFit <- function(object, ...) object$nobs

#' @export
residuals.gpuChunkedFit <- function(object, ...) {
  abort_input("a fit in chunks keeps no rows. predict() gives fitted values for any data")
}

#' @export
fitted.gpuChunkedFit <- residuals.gpuChunkedFit

#' @rdname gpuChunkedFit
#' @export
logLik.gpuChunkedFit <- function(object, ...) {
  df <- object$rank +
    (is_linear(object) || object$family$family %in% c("gaussian", "Gamma", "inverse.gaussian"))
  structure(df - object$aic / 2, df = df, nobs = object$nobs, class = "logLik")
}

#' @rdname gpuChunkedFit
#' @export
confint.gpuChunkedFit <- function(object, parm, level = 0.95, ...) {
  tails <- (1 +
    c(-1, 1) * check_number(level, "level", level > 0 && level < 1, "between 0 and 1")) /
    2
  quantiles <- stats::qt(tails, if (is_linear(object)) object$df.residual else Inf)
  limits <- object$coefficients + outer(sqrt(diag(vcov(object))), quantiles)
  colnames(limits) <- paste(format(100 * tails, trim = TRUE, scientific = FALSE, digits = 3), "%")
  if (missing(parm)) limits else as_input_error(limits[parm, , drop = FALSE])
}

#' @rdname gpuChunkedFit
#' @export
summary.gpuChunkedFit <- function(object, ...) {
  aliased <- is.na(object$coefficients)
  estimates <- object$coefficients[!aliased]
  errors <- sqrt(diag(vcov(object, FALSE)))
  is_t <- is_linear(object) || !has_fixed_dispersion(object$family)
  table <- cbind(
    estimates,
    errors,
    estimates / errors,
    2 * stats::pt(-abs(estimates / errors), if (is_t) object$df.residual else Inf)
  )
  colnames(table) <- c(
    "Estimate",
    "Std. Error",
    sprintf(c("%s value", "Pr(>|%s|)"), if (is_t) "t" else "z")
  )
  summary <- unclass(object)
  summary[c("coefficients", "aliased", "df", "cov.unscaled")] <- list(
    table,
    aliased,
    c(object$rank, object$df.residual, length(aliased)),
    object$cov.unscaled[!aliased, !aliased, drop = FALSE]
  )
  if (is_linear(object)) {
    explained <- object$null.deviance - object$deviance
    df <- object$df.null - object$df.residual
    summary$sigma <- sqrt(object$dispersion)
    summary$r.squared <- explained / object$null.deviance
    summary$adj.r.squared <- 1 - object$dispersion / (object$null.deviance / object$df.null)
    summary$fstatistic <- if (df > 0) {
      c(value = explained / df / object$dispersion, numdf = df, dendf = object$df.residual)
    }
  }
  structure(summary, class = "summary.gpuChunkedFit")
}

#' @rdname gpuChunkedFit
#' @export
print.summary.gpuChunkedFit <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  print_heading(x)
  stats::printCoefmat(x$coefficients, digits, ...)
  shown <- function(value) format(value, digits = digits)
  on_df <- function(value, df) sprintf("%s on %.0f degrees of freedom", shown(value), df)
  writeLines(c(
    if (any(x$aliased)) paste("Aliased:", toString(names(which(x$aliased)), 200)),
    "",
    if (is_linear(x)) {
      c(
        paste("Residual standard error:", on_df(x$sigma, x$df.residual)),
        paste0("R-squared: ", shown(x$r.squared), ", adjusted: ", shown(x$adj.r.squared))
      )
    } else {
      c(
        paste0(
          "Family: ",
          x$family$family,
          ", ",
          x$family$link,
          " link, dispersion ",
          shown(x$dispersion)
        ),
        paste("Null deviance:", on_df(x$null.deviance, x$df.null)),
        paste("Residual deviance:", on_df(x$deviance, x$df.residual)),
        paste0("AIC: ", shown(x$aic), ", iterations: ", x$iter)
      )
    }
  ))
  invisible(x)
}

#' @rdname gpuChunkedFit
#' @export
predict.gpuChunkedFit <- function(object, newdata, type = "link", se.fit = FALSE, ...) {
  chkDots(...)
  if (missing(newdata)) {
    abort_input("a fit in chunks keeps no rows, so `newdata` must be given")
  }
  on_response <- match_choice(type, "type", c("link", "response")) == 2L && !is_linear(object)
  with_errors <- check_flag(se.fit, "se.fit")
  columns <- intersect(
    object$columns,
    c(all.vars(stats::delete.response(object$terms)), all.vars(object$offset))
  )
  parts <- list()
  score <- function(chunk) {
    check_columns(columns, chunk)
    parts[[length(parts) + 1L]] <<- predict_chunk(object, chunk, with_errors)
  }
  if (is_chunk_source(newdata)) {
    each_chunk(newdata, columns, score)
  } else {
    score(as.data.frame(newdata))
  }
  joined <- function(name) as.double(unlist(lapply(parts, `[[`, name)))
  eta <- joined("eta")
  names(eta) <- if (is.data.frame(newdata)) row.names(newdata)
  fit <- if (on_response && length(eta)) object$family$linkinv(eta) else eta
  if (!with_errors) {
    return(fit)
  }
  slope <- if (on_response && length(eta)) abs(object$family$mu.eta(eta)) else 1
  list(fit = fit, se.fit = stats::setNames(slope * joined("errors"), names(eta)))
}

predict_chunk <- function(fit, chunk, with_errors) {
  # A column that is empty throughout a chunk has no type to go by.
  blank <- function(x) is.logical(x) && all(is.na(x))
  if (
    any(vapply(as.list(chunk)[intersect(names(chunk), attr(fit$terms, "term.labels"))], blank, NA))
  ) {
    return(list(eta = rep(NA_real_, nrow(chunk)), errors = rep(NA_real_, nrow(chunk))))
  }
  frame <- prediction_frame(fit, chunk)
  design <- frame_design(attr(frame, "terms"), frame, fit$contrasts, if (with_errors) Inf else 2e5)
  offsets <- list(
    stats::model.offset(frame),
    as_input_error(eval(fit$offset, chunk, environment(fit$terms)))
  )
  x <- if (with_errors) design[, !is.na(fit$coefficients), drop = FALSE]
  list(
    eta = Reduce(`+`, Filter(length, offsets), linear_predictor(design, fit$coefficients)),
    errors = if (with_errors) sqrt(rowSums((x %*% vcov(fit, FALSE)) * x))
  )
}
