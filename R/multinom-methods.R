#' Methods for multinomial fits
#'
#' These are laid out as for `nnet::multinom()`. So are [coef()], [vcov()],
#' [fitted()], [residuals()], [logLik()] and [model.frame()]; `tidy()` and
#' `glance()` of broom; `emmeans()`; and `coeftest()` of lmtest. [drop1()],
#' [add1()] and [step()] work too. [nobs()] is the sum of the weights.
#'
#' @param object A fit of [gpuMultinom()].
#' @param newdata A data frame, or missing for the rows that were fitted.
#' @param type `"class"` for the likeliest class, or `"probs"` for the
#'   probability of each.
#' @param correlation,Wald.ratios Whether to add the correlations of the estimates,
#'   and the estimates over their standard errors.
#' @param digits The number of significant digits to print.
#' @param parm,level The columns of the design, by name or number, and the level of
#'   their Wald intervals.
#' @param test `"Chisq"` for likelihood-ratio tests, or `"none"`.
#' @param ... For `anova()`, more fits of the same rows. Otherwise disregarded,
#'   with a warning.
#' @return What the same function returns for `nnet::multinom()`.
#' @examples
#' fit <- gpuMultinom(Species ~ Sepal.Length, iris)
#' confint(fit)
#' anova(update(fit, . ~ 1), fit)
#' @name gpuMultinom-methods
NULL

has_one_logit <- function(fit) length(fit$shown) == 1L

#' @export
coef.gpuMultinom <- function(object, ...) {
  chkDots(...)
  estimates <- object$estimates
  if (has_one_logit(object)) stats::setNames(estimates[1, ], colnames(estimates)) else estimates
}

# The estimates as one vector, class after class.
stacked_estimates <- function(fit) {
  estimates <- t(fit$estimates)
  names <- rownames(estimates)[row(estimates)]
  if (!has_one_logit(fit)) {
    names <- paste(colnames(estimates)[col(estimates)], names, sep = ":")
  }
  stats::setNames(c(estimates), names)
}

#' @export
vcov.gpuMultinom <- function(object, complete = TRUE, ...) {
  entry_point({
    chkDots(...)
    estimates <- stacked_estimates(object)
    known <- !is.na(estimates)
    names <- names(estimates)
    covariance <- matrix(NA_real_, length(names), length(names), dimnames = list(names, names))
    covariance[known, known] <- upgraded(object)$covariance
    if (check_flag(complete, "complete")) covariance else covariance[known, known, drop = FALSE]
  })
}

# In the shape of coef().
multinom_errors <- function(fit) {
  errors <- stats::coef(fit)
  errors[] <- matrix(sqrt(diag(stats::vcov(fit))), nrow(fit$estimates), byrow = TRUE)
  errors
}

#' @export
logLik.gpuMultinom <- function(object, ...) {
  chkDots(...)
  new_log_likelihood(object$deviance, object$edf, stats::nobs(object))
}

#' @export
nobs.gpuMultinom <- function(object, use.fallback = FALSE, ...) {
  chkDots(...)
  sum(object$weights)
}

# `trace` is taken because drop1() and add1() pass it on.
#' @export
extractAIC.gpuMultinom <- function(fit, scale = 0, k = 2, trace = FALSE, ...) {
  chkDots(...)
  warn_disregarded(if (!identical(as.double(scale), 0)) "scale", "the model has no dispersion")
  c(fit$edf, fit$deviance + k * fit$edf)
}

#' @export
model.frame.gpuMultinom <- function(formula, data = NULL, subset, na.action, xlev = NULL, ...) {
  chkDots(...)
  warn_disregarded(if (length(xlev) && !identical(xlev, formula$xlevels)) "xlev", "use predict()")
  call <- formula$call
  call$formula <- formula$terms
  if (!is.null(data)) {
    call$data <- data
  }
  if (!missing(subset)) {
    call$subset <- substitute(subset)
  }
  if (!missing(na.action)) {
    call["na.action"] <- list(na.action)
  }
  call[[1]] <- function(formula, data, na.action, ...) {
    model_frame(match.call(), environment(), parent.frame())
  }
  eval(call, environment(formula$terms))
}

#' @export
print.gpuMultinom <- function(x, ...) {
  print_multinom(x, list(Coefficients = stats::coef(x)), ...)
}

#' @rdname gpuMultinom-methods
#' @export
summary.gpuMultinom <- function(
  object,
  correlation = FALSE,
  digits = getOption("digits"),
  Wald.ratios = FALSE, # nolint: object_name_linter. The name is nnet's.
  ...
) {
  chkDots(...)
  summary <- unclass(object)
  summary$coefficients <- stats::coef(object)
  summary$standard.errors <- multinom_errors(object)
  summary$digits <- check_count(digits, "digits")
  if (check_flag(Wald.ratios, "Wald.ratios")) {
    summary[["Wald.ratios"]] <- summary$coefficients / summary$standard.errors
  }
  if (check_flag(correlation, "correlation")) {
    summary$correlation <- stats::cov2cor(stats::vcov(object, FALSE))
  }
  structure(summary, class = "summary.gpuMultinom")
}

#' @export
print.summary.gpuMultinom <- function(x, digits = x$digits, ...) {
  entry_point({
    tables <- list(
      Coefficients = x$coefficients,
      "Std. Errors" = x$standard.errors,
      "Wald statistics" = x$Wald.ratios,
      Correlations = x$correlation
    )
    print_multinom(x, Filter(length, tables), digits, ...)
  })
}

print_multinom <- function(x, tables, digits = NULL, ...) {
  chkDots(...)
  cat("Call:\n")
  print(x$call)
  for (title in names(tables)) {
    cat("\n", title, ":\n", sep = "")
    print(tables[[title]], digits = digits)
  }
  figures <- c("Residual Deviance" = x$deviance, AIC = x$AIC)
  writeLines(c("", sprintf("%s: %s ", names(figures), vapply(figures, format, ""))))
  invisible(x)
}

#' @rdname gpuMultinom-methods
#' @export
confint.gpuMultinom <- function(object, parm, level = 0.95, ...) {
  chkDots(...)
  errors <- matrix(multinom_errors(object), nrow(object$estimates))
  limits <- lapply(seq_len(nrow(errors)), function(class) {
    estimates <- stats::setNames(object$estimates[class, ], colnames(object$estimates))
    wald_intervals(estimates, errors[class, ], level, Inf)
  })
  if (!missing(parm)) {
    limits <- lapply(limits, chosen_rows, parm)
  }
  if (has_one_logit(object)) {
    return(limits[[1]])
  }
  names <- c(dimnames(limits[[1]]), list(rownames(object$estimates)))
  array(unlist(limits), lengths(names), names)
}

#' @rdname gpuMultinom-methods
#' @export
anova.gpuMultinom <- function(object, ..., test = c("Chisq", "none")) {
  test <- as_input_error(match.arg(test))
  fits <- unname(list(object, ...))
  if (length(fits) < 2L || !all(vapply(fits, inherits, NA, "gpuMultinom"))) {
    abort_input(
      "anova() compares two or more fits of gpuMultinom(). drop1() tests the terms of one"
    )
  }
  response <- function(fit) deparse1(fit$terms[[2]])
  if (length(unique(lapply(fits, function(fit) list(response(fit), unname(fit$weights))))) > 1L) {
    abort_input("the fits must have the same response, rows and weights")
  }
  fits <- fits[order(vapply(fits, `[[`, 1, "edf"))]
  df <- length(object$weights) * (length(object$lev) - 1) - vapply(fits, `[[`, 1, "edf")
  deviance <- vapply(fits, `[[`, 1, "deviance")
  later <- seq_along(fits)[-1]
  table <- data.frame(
    Model = vapply(fits, function(fit) deparse1(fit$terms[[3]]), ""),
    "Resid. df" = df,
    "Resid. Dev" = deviance,
    Test = c("", paste(later - 1L, "vs", later)),
    "   Df" = c(NA, -diff(df)),
    "LR stat." = c(NA, -diff(deviance)),
    "Pr(Chi)" = c(NA, stats::pchisq(-diff(deviance), -diff(df), lower.tail = FALSE)),
    check.names = FALSE
  )
  structure(
    if (test == "none") table[1:3] else table,
    heading = c("Multinomial models compared\n", paste("Response:", response(object))),
    class = c("Anova", "data.frame")
  )
}

#' @rdname gpuMultinom-methods
#' @export
predict.gpuMultinom <- function(object, newdata, type = c("class", "probs"), ...) {
  entry_point({
    chkDots(...)
    type <- as_input_error(match.arg(type))
    if (missing(newdata)) {
      probabilities <- stats::napredict(object$na.action, object$fitted.values)
      if (has_one_logit(object)) probabilities <- cbind(1 - probabilities, probabilities)
    } else {
      frame <- prediction_frame(object, as.data.frame(newdata))
      design <- stats::model.matrix(attr(frame, "terms"), frame, object$contrasts)
      estimates <- replace(object$estimates, is.na(object$estimates), 0)
      scores <- cbind(0, gpuTcrossprod(design, estimates))
      scores <- scores + (class_offset(frame, length(object$lev)) %or% 0)
      odds <- exp(scores - scores[cbind(seq_len(nrow(scores)), max.col(scores, "first"))])
      probabilities <- odds / rowSums(odds)
    }
    if (type == "class") {
      return(factor(max.col(probabilities, "first"), seq_along(object$lev), object$lev))
    }
    colnames(probabilities) <- object$lev
    probabilities[, object$shown]
  })
}
