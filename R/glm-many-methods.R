#' Methods for many fits
#'
#' Tests are those of [summary.glm()], and intervals those of [confint.default()].
#'
#' @param x,object The result of [gpuGlmMany()].
#' @param parm Coefficients, by name or number. For `plot()` it is one, and by
#'   default the last.
#' @param level The level of the intervals, and of the range that `summary()` gives.
#' @param row.names,optional,stringsAsFactors As for [as.data.frame()].
#' @param which `"volcano"` for p-values against estimates, `"qq"` for p-values
#'   against those of chance, or `"histogram"` for the estimates. The default is a
#'   histogram for resamples, and otherwise a volcano.
#' @param digits The number of significant digits to print.
#' @param ... For `plot()`, graphical parameters. Otherwise disregarded, with a
#'   warning.
#' @return `as.data.frame()` gives a row for each coefficient of each fit: `fit`,
#'   `term`, `estimate`, `std.error`, `statistic` and `p.value`.
#'
#'   `confint()` gives an array of coefficients by fits by the two limits.
#'
#'   `summary()` gives a list whose `coefficients` describe each coefficient over
#'   the fits that estimate it. For a bootstrap, `SD` is its standard error and the
#'   quantiles are its percentile interval. Otherwise the last column counts the fits
#'   that are significant at a false discovery rate of `1 - level`, by [p.adjust()].
#' @examples
#' others <- as.matrix(mtcars[c("cyl", "disp", "hp", "drat", "qsec")])
#' fits <- gpuGlmMany(mpg ~ wt, data = mtcars, predictors = others)
#' as.data.frame(fits, parm = "predictor")
#' confint(fits)["predictor", , ]
#' plot(fits)
#' @name gpuGlmMany-methods
NULL

print_many_heading <- function(x, count) {
  cat("\nCall:  ", paste(deparse(x$call, nlines = 10L), collapse = "\n"), "\n\n", sep = "")
  cat(sprintf("%d fits, one for each column of `%s`\n", count, x$varying))
  cat(sprintf("Family: %s, with the %s link\n\n", x$family$family, x$family$link))
}

print_problems <- function(lines) if (length(lines)) writeLines(c("", lines))

#' @rdname gpuGlmMany-methods
#' @export
print.gpuGlmMany <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  chkDots(...)
  count <- ncol(x$coefficients)
  shown <- min(count, 5L)
  print_many_heading(x, count)
  cat(if (shown < count) sprintf("Coefficients of the first %d:\n", shown) else "Coefficients:\n")
  print(x$coefficients[, seq_len(shown), drop = FALSE], digits = digits)
  print_problems(describe_problems(x))
  invisible(x)
}

# The `estimate`, `std.error`, `statistic` and `p.value` of some coefficients, as matrices.
wald_tests <- function(fits, parm, log = FALSE) {
  estimate <- chosen_terms(fits$coefficients, parm)
  error <- chosen_terms(fits$se, parm)
  statistic <- estimate / error
  df <- if (has_fixed_dispersion(fits$family)) Inf else pmax(fits$df.residual, 1L)
  tail <- stats::pt(-abs(statistic), rep(df, each = nrow(estimate)), log.p = log)
  p <- replace(statistic, TRUE, if (log) tail + log(2) else 2 * tail)
  list(estimate = estimate, std.error = error, statistic = statistic, p.value = p)
}

chosen_terms <- function(values, parm) {
  if (is.null(parm)) {
    return(values)
  }
  names <- rownames(values)
  places <- as_input_error(stats::setNames(seq_along(names), names)[decoded(parm)])
  if (is.factor(parm) || anyNA(places) || !length(places)) {
    abort_argument("parm", "must name or number some of ", toString(names, 200))
  }
  values[places, , drop = FALSE]
}

#' @rdname gpuGlmMany-methods
#' @export
as.data.frame.gpuGlmMany <- function(
  x,
  row.names = NULL,
  optional = FALSE,
  ...,
  parm = NULL,
  stringsAsFactors = FALSE
) {
  entry_point({
    chkDots(...)
    tests <- wald_tests(x, parm)
    names <- dimnames(tests$estimate)
    data.frame(
      fit = rep(names[[2]], each = length(names[[1]])),
      term = rep(names[[1]], length(names[[2]])),
      lapply(tests, as.vector),
      row.names = row.names,
      stringsAsFactors = stringsAsFactors
    )
  })
}

#' @rdname gpuGlmMany-methods
#' @export
confint.gpuGlmMany <- function(object, parm = NULL, level = 0.95, ...) {
  chkDots(...)
  estimates <- chosen_terms(object$coefficients, parm)
  limits <- wald_intervals(c(estimates), c(chosen_terms(object$se, parm)), level, Inf)
  array(limits, c(dim(estimates), 2L), c(dimnames(estimates), list(colnames(limits))))
}

#' @rdname gpuGlmMany-methods
#' @export
summary.gpuGlmMany <- function(object, level = 0.95, ...) {
  chkDots(...)
  level <- check_level(level)
  describe <- function(term) {
    tests <- lapply(wald_tests(object, term), c)
    estimates <- tests$estimate[!is.na(tests$estimate)]
    c(
      Fits = length(estimates),
      Mean = mean(estimates),
      SD = stats::sd(estimates),
      stats::quantile(estimates, (1 + c(-1, 0, 1) * level) / 2),
      `Median SE` = stats::median(tests$std.error, na.rm = TRUE),
      Significant = if (object$varying != "resamples") {
        sum(stats::p.adjust(tests$p.value, "BH") <= 1 - level, na.rm = TRUE)
      }
    )
  }
  terms <- rownames(object$coefficients)
  described <- list(
    count = ncol(object$coefficients),
    coefficients = do.call(rbind, lapply(stats::setNames(seq_along(terms), terms), describe)),
    level = level,
    problems = describe_problems(object)
  )
  structure(c(object[c("call", "family", "varying")], described), class = "summary.gpuGlmMany")
}

#' @export
print.summary.gpuGlmMany <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  entry_point({
    chkDots(...)
    print_many_heading(x, x$count)
    cat("Estimates over the fits:\n")
    print(x$coefficients, digits = digits)
    if (x$varying != "resamples") {
      cat(sprintf("Significant: at a false discovery rate of %g%%\n", 100 * (1 - x$level)))
    }
    print_problems(x$problems)
    invisible(x)
  })
}

#' @rdname gpuGlmMany-methods
#' @export
plot.gpuGlmMany <- function(x, parm = nrow(x$coefficients), which = NULL, ...) {
  which <- which %or% if (x$varying == "resamples") "histogram" else "volcano"
  which <- match_choice(which, "which", c("volcano", "qq", "histogram"))
  tests <- wald_tests(x, parm, log = TRUE)
  if (nrow(tests$estimate) != 1L) {
    abort_argument("parm", "must be one coefficient")
  }
  term <- rownames(tests$estimate)
  surprise <- c(tests$p.value) / -log(10)
  is_shown <- is.finite(if (which == "histogram") c(tests$estimate) else surprise)
  if (!any(is_shown)) {
    abort_input("no fit has anything to plot for `", term, "`")
  }
  estimates <- tests$estimate[is_shown]
  # Labels among the dots replace these.
  bars <- function(..., main = term, xlab = "Estimate", ylab = "Fits") {
    graphics::hist(estimates, ..., main = main, xlab = xlab, ylab = ylab)
  }
  dots <- function(..., main = term, xlab = across, ylab = expression(-log[10](p))) {
    graphics::plot(..., main = main, xlab = xlab, ylab = ylab)
  }
  across <- if (which == "qq") expression(-log[10](p) ~ "expected by chance") else "Estimate"
  if (which == "histogram") {
    bars(...)
  } else if (which == "volcano") {
    dots(estimates, surprise[is_shown], ...)
  } else {
    dots(-log10(stats::ppoints(sum(is_shown))), sort(surprise[is_shown], TRUE), ...)
    graphics::abline(0, 1, lty = 2)
  }
  invisible(x)
}
