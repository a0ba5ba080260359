#' Models fitted in chunks
#'
#' [gpuLm()] and [gpuGlm()] return this when `data` is a source: a [gpuCsv()], a [gpuParquet()], an
#' Arrow dataset or table, a [gpuQuery()] or a function. It equals the fit of [lm()] or [glm()] to
#' all the rows, in float64, but holds nothing for each row: `predict()` gives fitted values.
#' [gpuChunkedFit-terms] has `anova()`, `drop1()`, `add1()`, `step()` and `update()`.
#'
#' A function as `data` has one argument, `reset`. With `TRUE` it goes back to the start, and with
#' `FALSE` it returns the next data frame, or `NULL` after the last. It must give the same rows
#' after every reset. Its chunks may differ in type as far as `rbind()` could join them; durations
#' get the finest unit among them, and times the first time zone.
#'
#' @section One answer, however the data is divided:
#' Each column has one type, unit, time zone and set of levels for the whole source, and
#' `predict()` converts new data to them. A chunk that needs a wider type may cost another reading.
#'
#' The terms and `transform` must treat each row by itself. They are run again on every row among
#' other rows, and a column that changes, such as `x - mean(x)` or `cut(x, 3)`, is refused. These
#' get what all the rows would give them:
#'
#' * `scale()`, `poly()`, `splines::ns()` and `splines::bs()` in the formula, by a pass or two.
#' * `factor()`, `ordered()`, `as.factor()`, `as.ordered()`, `addNA()`, `droplevels()`,
#'   `interaction()` and differences of times, also in `transform` and in your own functions. Any
#'   other factor must show the order of its levels: the chunks imply it, or each has them sorted.
#' * Random numbers, if one call draws one for each row, as in `d[runif(nrow(d)) < 0.1, ]`.
#'
#' A fit remembers its source, the size and time of each file, and a digest of each of your
#' variables that its code has read. If one of those has changed, `update()` reads again, and other
#' methods that depend on it give an error.
#'
#' @section Robust and clustered errors:
#' `vcov()`, `summary()` and `confint()` take `type` and `cluster`, and then read the source once
#' more. The result is that of `sandwich::vcovHC()` or `sandwich::vcovCL()`. As there, rows of zero
#' weight shrink it, so leave those out by `subset`. The summary's F statistic becomes Wald's.
#'
#' Every fitted row needs a label of its cluster. Each cluster, and with two columns each pair of
#' labels, takes up to 16 bytes for each coefficient and about 100 more.
#'
#' @section Other packages:
#' * lmtest's `coeftest()`, `coefci()`, `waldtest()` and `lrtest()`, and car's `linearHypothesis()`.
#' * broom's `tidy()` and `glance()`, which also take `type` and `cluster`.
#' * sandwich's `vcovHC()`, `bread()` and `estfun()`. Its `vcovCL()` takes a vector of labels only.
#' * emmeans, which reads the source once unless it is given `data`. With its own `cov.reduce`,
#'   `cov.keep` or `counterfactuals`, the predictors of all rows must fit in memory.
#'
#' @section Workers:
#' On Linux with four threads or more, forked copies of R read large files side by side. What
#' `transform` assigns outside itself is then lost. `options(gpurs.fork = FALSE)` prevents that.
#'
#' Under a [future::plan()] its workers divide the files, which they must be able to see, and take
#' turns among the GPUs of their machine. They have your options for gpurs and data.table, and those
#' that format numbers and code factors. In [gpuGlm()], the workers of `multisession` and `cluster`
#' keep their chunks for the iterations. Others hand them over, through [tempdir()] if they can.
#'
#' @param object,x A fit, or for `print()` also its summary.
#' @param newdata A data frame or a source.
#' @param type For `predict()`, the scale: `"link"` or `"response"`. Otherwise `NULL` for the usual
#'   covariance, or one of `"HC0"`, `"HC1"`, `"HC2"` and `"HC3"`. With `cluster`, only the first
#'   two: the default is `"HC1"` for a linear model and `"HC0"` for others.
#' @param cluster `NULL`, or a formula of one or two columns of labels, such as `~id + year`.
#' @param se.fit Whether to return a list with the `fit` and its `se.fit`.
#' @param interval,pred.var,weights For a linear model, as for [predict.lm()].
#' @param parm,level As for [confint()]. For a generalised linear model that takes about ten fits
#'   for each coefficient. [confint.default()] gives Wald's at once. So do `type` and `cluster`.
#' @param complete Whether to include aliased coefficients.
#' @param dispersion That of a generalised linear model, or `NULL` for the fit's own.
#' @param correlation Whether to add the correlations of the estimates.
#' @param use.fallback Has no effect, as the number of rows is always known.
#' @param digits The number of significant digits.
#' @param ... For [printCoefmat()], in the summary's `print()`. Otherwise disregarded, with a
#'   warning.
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
  given <- Filter(function(name) check_flag(frame[[name]], name), given)
  warn_disregarded(given, "a fit in chunks keeps no rows")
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
  cat("Fitted in chunks to ", format_count(x$nobs), " rows", notes, ".\n", sep = "")
  cat("\nCoefficients:\n")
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
