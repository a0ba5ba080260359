#' Models fitted in chunks
#'
#' [gpuLm()] and [gpuGlm()] return this when `data` is a [gpuCsv()] or a function.
#' Its coefficients, covariance, rank, deviance and AIC equal those of [lm()] or
#' [glm()] on the joined data. It holds nothing for each row, so it has no
#' residuals or fitted values; `predict()` computes those. It is always fitted in
#' float64. [gpuChunkedFit-terms] has `anova()`, `drop1()`, `add1()`, `step()` and
#' `update()`.
#'
#' A function as `data` has one argument, `reset`. With `TRUE` it goes back to the
#' start, and with `FALSE` it returns the next data frame, or `NULL` after the last.
#'
#' @section One answer, however the data is divided:
#' Each column has one type, unit, time zone and set of levels for the whole source,
#' and `predict()` converts new data to them. If a later chunk needs a wider type,
#' such as text after numbers or times after dates, the source is read again. So a
#' function must give the same rows after every reset. Its chunks may differ in
#' type as far as `rbind()` could join them; durations get the finest unit among
#' them, and times the first time zone.
#'
#' In the formula, in `transform` and in your own functions that those call,
#' `factor()`, `ordered()`, `as.factor()`, `as.ordered()`, `addNA()`, `droplevels()`
#' and `interaction()` give the levels that they would give on all the rows, and a
#' difference of times has the unit that it would have there. Any other factor must
#' show the order of its levels: the chunks together imply it, or each has them
#' sorted. Otherwise it is refused.
#'
#' `scale()`, `poly()`, `splines::ns()` and `splines::bs()` in the formula get the
#' constants that all the rows give them, and `predict()` keeps those. Finding them
#' takes one more pass over the source for all such terms, or as a rule two if a
#' spline's variable has over 131,072 distinct values. Any other term whose value
#' depends on other rows, such as `cut(x, 3)` or `I(x - mean(x))`, is refused. Every
#' row is checked for that.
#'
#' @section Robust and clustered errors:
#' `vcov()`, `summary()` and `confint()` take `type` and `cluster`, and then read the
#' source once more. The result is that of `sandwich::vcovHC()` or
#' `sandwich::vcovCL()` on the fit in memory. As there, rows of zero weight shrink
#' it, so leave those out by `subset`. Tests and intervals keep their distribution,
#' and the summary's F statistic becomes Wald's.
#'
#' The cluster column need not be in the model, but every fitted row needs a label.
#' Each cluster takes up to 16 bytes for each coefficient, and about 100 more.
#' With two columns, so does each pair of labels that occurs.
#'
#' A fit remembers its source, and the size and time of each file. It refuses to
#' read files that have changed, or rows that no longer give its deviance.
#'
#' @section Other packages:
#' These give what they give for the fit in memory:
#'
#' * lmtest's `coeftest()`, `coefci()`, `waldtest()` and `lrtest()`, and car's
#'   `linearHypothesis()`.
#' * broom's `tidy()` and `glance()`, which also take `type` and `cluster`. Without
#'   those, the intervals of a generalised linear model come from [profile()], which
#'   makes about ten fits for each coefficient.
#' * sandwich's `vcovHC()`, `bread()` and `estfun()`, whose result has a row for
#'   each row. In place of `vcovCL()`, which is not generic, use `vcov()`.
#' * emmeans, which reads the source once unless it is given `data`. With its own
#'   `cov.reduce`, `cov.keep` or `counterfactuals`, the predictors of all rows must
#'   fit in memory.
#'
#' A fit that an earlier version saved has those that need no further reading. The
#' others ask for it to be fitted again.
#'
#' @section Workers:
#' Under a [future::plan()], each worker parses an equal share of the files, which
#' must be visible to it, and takes its turn among the GPUs of its machine. Workers
#' that share a file each read all its bytes. A worker has the main process's options
#' for gpurs and data.table, and those that format numbers and code factors. Without
#' `gpurs.threads`, it uses the cores that the plan gives it.
#'
#' In [gpuGlm()], the workers of `multisession` and `cluster` keep their chunks and
#' share the iterations. Those of other plans hand their chunks to the main process,
#' through its [tempdir()] if they can see that, and otherwise in memory.
#'
#' @param object,x A fit, or for `print()` also its summary.
#' @param newdata A data frame, a [gpuCsv()] or a function.
#' @param type For `predict()`, whether to predict on the scale of the `"link"` or
#'   the `"response"`. Otherwise `NULL` for the usual covariance, or one of `"HC0"`,
#'   `"HC1"`, `"HC2"` and `"HC3"`. With `cluster`, only the first two: the default is
#'   `"HC1"` for a linear model and `"HC0"` for others.
#' @param cluster `NULL`, or a formula of one or two columns of labels, such as `~id`
#'   or `~id + year`.
#' @param se.fit Whether to return a list with the `fit` and its `se.fit`.
#' @param interval,pred.var,weights For a linear model, as for [predict.lm()].
#' @param parm,level As for [confint()]. The intervals of a generalised linear
#'   model are Wald's, as from [confint.default()].
#' @param complete Whether to include aliased coefficients.
#' @param dispersion The dispersion of a generalised linear model, or `NULL` for
#'   the fit's own.
#' @param correlation Whether to add the correlations of the estimates.
#' @param use.fallback Has no effect, as the number of rows is always known.
#' @param digits The number of significant digits.
#' @param ... Passed to [printCoefmat()] by the summary's `print()`. Otherwise
#'   disregarded, with a warning.
#' @return `summary()` gives those fields of [summary.lm()] or [summary.glm()]
#'   that do not depend on single rows. `predict()` gives a value for each row, with
#'   `NA` where a predictor is missing. [coef()], [deviance()], [df.residual()],
#'   [family()], [formula()], [AIC()] and [BIC()] work too.
#' @examples
#' chunks <- split(warpbreaks, rep(1:3, each = 18))
#' given <- 0
#' next_chunk <- function(reset) {
#'   given <<- if (reset) 0 else given + 1
#'   if (given %in% 1:3) chunks[[given]]
#' }
#' fit <- gpuGlm(breaks ~ wool + tension, poisson, next_chunk)
#' summary(fit)
#' confint(fit, type = "HC3")
#' predict(fit, warpbreaks[1:3, ], type = "response")
#' @name gpuChunkedFit
NULL

# The arguments of gpuLm() and gpuGlm() that need the rows. `methods` are those that mean our own.
check_chunk_arguments <- function(call, frame, methods) {
  method <- frame$method
  if (!identical(method, gpuGlm.fit) && !isTRUE(is.character(method) && method %in% methods)) {
    abort_input("for data in chunks, `method` must be \"", methods[1], "\"")
  }
  allows_single(frame$useSingle)
  given <- intersect(c("model", "x", "y", "qr"), names(call))
  warn_disregarded(
    Filter(\(name) check_flag(frame[[name]], name), given),
    "a fit in chunks keeps no rows"
  )
}

new_chunked_fit <- function(call, origin, summary, coding, solved) {
  names <- colnames(coding$map)
  unscaled <- matrix(NA_real_, length(names), length(names), dimnames = list(names, names))
  kept <- solved$qr$pivot[seq_len(solved$rank)]
  if (solved$rank > 0L) {
    unscaled[kept, kept] <- chol2inv(solved$qr$qr, solved$rank)
  }
  n <- origin$counts[["weighted"]]
  fit <- list(
    coefficients = solved$coefficients,
    rank = solved$rank,
    cov.unscaled = unscaled,
    nobs = n,
    rows = origin$counts[["rows"]],
    dropped = origin$counts[["dropped"]],
    df.residual = n - solved$rank,
    df.null = n - attr(coding$terms, "intercept"),
    offset = summary$blueprint$extras[["(offset)"]],
    columns = summary$blueprint$columns,
    call = call,
    origin = origin,
    version = current_version("gpuChunkedFit"),
    transform = transform_text(as_source(origin$source)),
    aliases = alias_basis(solved$qr$qr, solved$qr$pivot, solved$rank)
  )
  fit <- c(fit, summary[c("types", "enclosed")])
  structure(c(fit, coding[c("terms", "assign", "contrasts", "xlevels")]), class = "gpuChunkedFit")
}

is_linear <- function(fit) is.null(fit$family)

has_offset <- function(fit) !is.null(attr(fit$terms, "offset")) || !is.null(fit[["offset"]])

#' @rdname gpuChunkedFit
#' @export
print.gpuChunkedFit <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  chkDots(...)
  print_heading(x)
  print(x$coefficients, digits = digits)
  invisible(x)
}

print_heading <- function(x) {
  dropped <- sprintf("; %s more were dropped for missing values", format_count(x$dropped))
  notes <- c(if (x$dropped > 0) dropped, if (isFALSE(x$converged)) "; the fit did not converge")
  cat("Call:", deparse(x$call), "", sep = "\n")
  cat(
    "Fitted in chunks to ",
    format_count(x$nobs),
    " rows",
    notes,
    ".\n\nCoefficients:\n",
    sep = ""
  )
}

# as.formula() offers an `env` for a formula that has none.
#' @export
formula.gpuChunkedFit <- function(x, env = NULL, ...) {
  chkDots(...)
  stats::formula(x$terms)
}

#' @export
family.gpuChunkedFit <- function(object, ...) {
  chkDots(...)
  object[["family"]] %or% stats::gaussian()
}

#' @rdname gpuChunkedFit
#' @export
nobs.gpuChunkedFit <- function(object, use.fallback = FALSE, ...) {
  chkDots(...)
  object$nobs
}

# Newer versions of R take a generalised linear model's from its dispersion.
#' @export
sigma.gpuChunkedFit <- function(object, ...) {
  chkDots(...)
  by_dispersion <- !is.null(utils::getS3method("sigma", "glm", optional = TRUE))
  sqrt(if (by_dispersion) object$dispersion else object$deviance / object$df.residual)
}

#' @export
residuals.gpuChunkedFit <- function(object, ...) {
  abort_input("a fit in chunks keeps no rows. predict() gives fitted values for any data")
}

#' @export
fitted.gpuChunkedFit <- residuals.gpuChunkedFit

#' @export
model.frame.gpuChunkedFit <- function(formula, data = NULL, ...) {
  if (is.null(data)) residuals(formula) else stats::model.frame(formula$terms, data, ...)
}

#' @export
weights.gpuChunkedFit <- function(object, ...) {
  chkDots(...)
  if ("weights" %in% names(object$call)) residuals(object)
}

#' @rdname gpuChunkedFit
#' @export
logLik.gpuChunkedFit <- function(object, ...) {
  chkDots(...)
  df <- object$rank
  if (is_linear(object)) {
    df <- df + 1
  } else {
    # Which families count their dispersion depends on the version of R, so R is asked.
    bare <- structure(list(family = object$family, rank = df, aic = 0), class = "glm")
    df <- attr(logLik(bare), "df")
  }
  # For a glm, R counts the rows of zero weight here.
  rows <- if (is_linear(object)) object$nobs else upgraded(object)$rows
  new_log_likelihood(object$aic - 2 * df, df, rows)
}
