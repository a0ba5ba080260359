#' Multinomial logistic regression
#'
#' Fits the model of `nnet::multinom()` by Newton's method, to convergence. The
#' first class is the baseline, and aliased columns get `NA`. The fit does not
#' depend on the origin or the unit of a predictor, nor on the unit of the weights.
#'
#' If the predictors separate a class from the others, some estimates are infinite.
#' The fit then has large estimates and larger standard errors, with a warning.
#'
#' @param formula The response is a factor, or a matrix of counts with a column
#'   for each class. An offset has a column for each class too, or is a vector
#'   if there are two.
#' @param data,weights,subset,na.action,contrasts As for [lm()].
#' @param maxit The most iterations.
#' @param useSingle Whether the iterations may use a float32 Hessian, which does
#'   not change the estimates or their covariance.
#' @return An object of class `gpuMultinom`. See [gpuMultinom-methods].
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
  entry_point({
    call <- match.call()
    frame <- model_frame(call, environment(), parent.frame())
    terms <- attr(frame, "terms")
    observed <- class_counts(frame)
    weights <- check_weights(stats::model.weights(frame), "weights", nrow(frame))
    counts <- if (is.null(weights)) observed else observed * weights
    totals <- rowSums(counts)
    classes <- colnames(counts)
    design <- frame_design(terms, frame, contrasts)
    basis <- working_basis(design, totals, is_categorical_column(terms, design))
    kept <- basis$kept
    offset <- class_offset(frame, length(classes))
    if (!is.null(offset)) {
      check_finite(offset, "the offset")
    }
    steps <- check_count(maxit, "maxit")
    fit <- checked(native_multinom(basis$design, counts, offset, steps, allows_single(useSingle)))
    if (!fit$converged) {
      warn("the fit did not converge in ", maxit, " iterations")
    }
    if (fit$separated) {
      warn(
        "fitted probabilities numerically 0 or 1 occurred. If the classes are separated, ",
        "the largest estimates and their standard errors mean nothing"
      )
    }

    names <- list(classes[-1], colnames(design))
    coefficients <- matrix(NA_real_, length(classes) - 1L, ncol(design), dimnames = names)
    coefficients[, kept] <- t(basis$map %*% fit$coefficients)
    dimnames(fit$probabilities) <- list(row.names(frame), classes)
    shown <- if (length(classes) == 2L && !is.matrix(frame[[1]])) 2L else seq_along(classes)
    edf <- length(fit$coefficients)
    structure(
      class = "gpuMultinom",
      list(
        version = current_version("gpuMultinom"),
        estimates = coefficients,
        Hessian = by_class(t(basis$inverse), fit$hessian),
        covariance = by_class(basis$map, inverse_information(fit$hessian)),
        aliases = basis$aliases,
        lev = classes,
        shown = shown,
        fitted.values = fit$probabilities[, shown, drop = FALSE],
        residuals = (observed / rowSums(observed) - fit$probabilities)[, shown, drop = FALSE],
        weights = totals,
        deviance = fit$deviance,
        edf = edf,
        AIC = fit$deviance + 2 * edf,
        rank = length(kept),
        iter = fit$iterations,
        converged = fit$converged,
        call = call,
        terms = terms,
        na.action = attr(frame, "na.action"),
        contrasts = attr(design, "contrasts"),
        xlevels = stats::.getXlevels(terms, frame)
      )
    )
  })
}

# A column for each class, holding each row's count in it.
class_counts <- function(frame) {
  check_has_response(attr(frame, "terms"))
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
  counts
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

# `map %*% block %*% t(map)` for each block of a symmetric matrix that has one for each two classes.
by_class <- function(map, blocks) {
  from_left <- function(x) matrix(map %*% matrix(x, nrow(map)), nrow(x))
  result <- from_left(t(from_left(blocks)))
  (result + t(result)) / 2
}
