#' Multinomial logistic regression
#'
#' Fits the model of `nnet::multinom()` by Newton's method, to convergence. The
#' first class is the baseline, and aliased columns get `NA`.
#'
#' @param formula The response is a factor, or a matrix of counts with a column
#'   for each class. An offset has a column for each class too, or is a vector
#'   if there are two.
#' @param data,weights,subset,na.action,contrasts As for [lm()].
#' @param maxit The most iterations.
#' @param useSingle Whether the iterations may use a float32 Hessian, which does
#'   not change the estimates or their covariance.
#' @param object A fit.
#' @param newdata A data frame, or missing for the rows that were fitted.
#' @param type `"class"` for the likeliest class, or `"probs"` for the
#'   probability of each.
#' @param ... Not used.
#' @return An object of class `gpuMultinom`, whose [coef()], [vcov()],
#'   [summary()], [predict()], [fitted()] and [logLik()] are laid out as for
#'   `nnet::multinom()`.
#' @examples
#' fit <- gpuMultinom(Species ~ Sepal.Length, iris)
#' summary(fit)
#' predict(fit, data.frame(Sepal.Length = c(5, 7)), type = "probs")
#' @export
gpuMultinom <- function(
  formula,
  data,
  weights,
  subset,
  na.action,
  contrasts = NULL,
  maxit = 100,
  useSingle = FALSE
) {
  call <- match.call()
  frame <- model_frame(call, environment(), parent.frame())
  terms <- attr(frame, "terms")
  counts <- class_counts(frame)
  totals <- rowSums(counts)
  classes <- colnames(counts)
  design <- frame_design(terms, frame, contrasts)
  pivots <- least_squares(
    design,
    NULL,
    gpuLm.defaultTol(),
    FALSE,
    scale = sqrt(totals),
    detailed = FALSE
  )
  kept <- pivots$pivot[seq_len(pivots$rank)]
  if (!length(kept)) {
    abort_input("the model has no coefficient to estimate")
  }
  estimable <- design
  if (is.list(design)) {
    estimable$columns <- design$columns[kept]
  } else {
    estimable <- design[, kept, drop = FALSE]
  }
  offset <- class_offset(frame, length(classes))
  if (!is.null(offset)) {
    check_finite(offset, "the offset")
  }
  fit <- checked(native_multinom(
    estimable,
    counts,
    offset,
    check_count(maxit, "maxit"),
    allows_single(useSingle)
  ))
  if (!fit$converged) {
    warn("the fit did not converge in ", maxit, " iterations")
  }

  coefficients <- matrix(
    NA_real_,
    length(classes) - 1L,
    ncol(design),
    dimnames = list(classes[-1], colnames(design))
  )
  coefficients[, kept] <- t(fit$coefficients)
  dimnames(fit$probabilities) <- list(row.names(frame), classes)
  shown <- if (length(classes) == 2L && !is.matrix(frame[[1]])) 2L else seq_along(classes)
  edf <- length(fit$coefficients)
  structure(
    class = "gpuMultinom",
    list(
      estimates = coefficients,
      Hessian = fit$hessian,
      lev = classes,
      shown = shown,
      fitted.values = fit$probabilities[, shown, drop = FALSE],
      residuals = (counts / totals - fit$probabilities)[, shown, drop = FALSE],
      weights = totals,
      deviance = fit$deviance,
      edf = edf,
      AIC = fit$deviance + 2 * edf,
      rank = pivots$rank,
      iter = fit$iterations,
      converged = fit$converged,
      call = call,
      terms = terms,
      na.action = attr(frame, "na.action"),
      contrasts = attr(design, "contrasts"),
      xlevels = stats::.getXlevels(terms, frame)
    )
  )
}

# A column for each class, holding each row's weight in it.
class_counts <- function(frame) {
  if (attr(attr(frame, "terms"), "response") == 0L) {
    abort_input("`formula` must have a response")
  }
  y <- frame[[1]]
  if (is.matrix(y)) {
    if (!is.numeric(y) || !all(is.finite(y) & y >= 0)) {
      abort_input("a matrix response must hold counts")
    }
    counts <- matrix(as.double(y), nrow(y), dimnames = list(NULL, colnames(y, FALSE, "")))
  } else {
    y <- as.factor(y)
    if (anyNA(y)) {
      abort_input("the response has missing values")
    }
    counts <- matrix(0, length(y), nlevels(y), dimnames = list(NULL, levels(y)))
    counts[cbind(seq_along(y), as.integer(y))] <- 1
  }
  if (ncol(counts) < 2L || nrow(counts) == 0L) {
    abort_input("the response must have at least two classes")
  }
  weights <- check_weights(stats::model.weights(frame), "weights", nrow(frame))
  if (is.null(weights)) counts else counts * weights
}

class_offset <- function(frame, classes) {
  offset <- stats::model.offset(frame)
  if (is.null(offset)) {
    return(NULL)
  }
  if (classes == 2L && NCOL(offset) == 1L) {
    offset <- cbind(0, offset)
  }
  if (NCOL(offset) != classes) {
    abort_input("the offset must have a column for each of the ", classes, " classes")
  }
  offset + 0
}

#' @export
coef.gpuMultinom <- function(object, ...) {
  estimates <- object$estimates
  if (length(object$shown) == 1L) {
    stats::setNames(estimates[1, ], colnames(estimates))
  } else {
    estimates
  }
}

#' @export
vcov.gpuMultinom <- function(object, ...) {
  estimates <- t(object$estimates)
  names <- rownames(estimates)[row(estimates)]
  if (length(object$shown) > 1L) {
    names <- paste(colnames(estimates)[col(estimates)], names, sep = ":")
  }
  scale <- tcrossprod(sqrt(diag(object$Hessian)))
  covariance <- matrix(NA_real_, length(names), length(names), dimnames = list(names, names))
  covariance[which(!is.na(estimates)), which(!is.na(estimates))] <- solve(
    object$Hessian / scale,
    tol = 0
  ) /
    scale
  covariance
}

#' @export
logLik.gpuMultinom <- function(object, ...) {
  structure(-object$deviance / 2, df = object$edf, nobs = sum(object$weights), class = "logLik")
}

#' @export
nobs.gpuMultinom <- function(object, ...) sum(object$weights)

#' @export
print.gpuMultinom <- function(x, ...) {
  print_multinom(x, list(Coefficients = stats::coef(x)), ...)
}

#' @export
summary.gpuMultinom <- function(object, ...) {
  errors <- coefficients <- stats::coef(object)
  errors[] <- matrix(sqrt(diag(stats::vcov(object))), nrow(object$estimates), byrow = TRUE)
  structure(
    c(unclass(object), list(coefficients = coefficients, standard.errors = errors)),
    class = "summary.gpuMultinom"
  )
}

#' @export
print.summary.gpuMultinom <- function(x, ...) {
  print_multinom(x, list(Coefficients = x$coefficients, "Std. Errors" = x$standard.errors), ...)
}

print_multinom <- function(x, tables, ...) {
  cat("Call:\n")
  print(x$call)
  for (title in names(tables)) {
    cat("\n", title, ":\n", sep = "")
    print(tables[[title]], ...)
  }
  cat("\nResidual Deviance:", format(x$deviance), "\nAIC:", format(x$AIC), "\n")
  invisible(x)
}

#' @rdname gpuMultinom
#' @export
predict.gpuMultinom <- function(object, newdata, type = c("class", "probs"), ...) {
  type <- match.arg(type)
  if (missing(newdata)) {
    probabilities <- stats::napredict(object$na.action, object$fitted.values)
    if (length(object$shown) == 1L) probabilities <- cbind(1 - probabilities, probabilities)
  } else {
    frame <- prediction_frame(object, as.data.frame(newdata))
    design <- stats::model.matrix(attr(frame, "terms"), frame, object$contrasts)
    scores <- cbind(0, gpuTcrossprod(design, replace(object$estimates, is.na(object$estimates), 0)))
    offset <- class_offset(frame, length(object$lev))
    if (!is.null(offset)) {
      scores <- scores + offset
    }
    odds <- exp(scores - scores[cbind(seq_len(nrow(scores)), max.col(scores, "first"))])
    probabilities <- odds / rowSums(odds)
  }
  if (type == "class") {
    return(factor(max.col(probabilities, "first"), seq_along(object$lev), object$lev))
  }
  colnames(probabilities) <- object$lev
  probabilities[, object$shown]
}
