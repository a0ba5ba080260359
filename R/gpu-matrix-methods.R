#' @include gpu-matrix.R
NULL

# Applies R's own function to the values. A matrix of doubles becomes a gpuMatrix again.
through_host <- function(name, arguments, single) {
  home <- if (any(vapply(arguments, is_sparse, NA))) asNamespace("Matrix") else baseenv()
  result <- do.call(name, lapply(arguments, on_host), envir = home)
  is_numbers <- inherits(result, "dMatrix") || (is.matrix(result) && is.double(result))
  if (is_numbers) gpuMatrix(result, single) else result
}

#' @export
Ops.gpuMatrix <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter.
  if (missing(e2)) {
    return(switch(operator, "-" = e1 * -1, "+" = e1, !on_host(e1)))
  }
  if (is_sparse(e1) || is_sparse(e2)) {
    return(through_host(operator, list(e1, e2), FALSE))
  }
  e1 <- as_numbers(e1, "e1")
  e2 <- as_numbers(e2, "e2")
  shape <- recycled_shape(e1, e2)
  single <- allows_single(FALSE, e1, e2)
  fits <- min(length(e1), length(e2)) > 0L && prod(shape) %% min(length(e1), length(e2)) == 0
  values <- if (fits && native_has_kernel(operator)) {
    checked(native_arithmetic(operator, bare_values(e1), bare_values(e2), shape))
  }
  if (is.null(values)) {
    return(through_host(operator, list(e1, e2), single))
  }
  new_gpu_matrix(
    values,
    if (length(dimnames(e1)) == 2L) {
      dimnames(e1)
    } else if (length(dim(e2)) == 2L) {
      dimnames(e2)
    },
    single
  )
}

recycled_shape <- function(e1, e2) {
  shape <- if (isS4(e1)) dim(e1) else dim(e2)
  conforms <- function(x) {
    if (length(dim(x)) == 2L) all(dim(x) == shape) else length(x) <= max(prod(shape), 1)
  }
  if (!conforms(e1) || !conforms(e2)) {
    abort_nonconforming(list(e1 = e1, e2 = e2))
  }
  shape
}

#' @export
Math.gpuMatrix <- function(x, ...) {
  name <- .Generic # nolint: object_usage_linter.
  result <- if (native_has_kernel(name) && ...length() == 0L && length(x) && !is_sparse(x)) {
    checked(native_mathematics(name, x@values))
  }
  if (is.null(result)) {
    return(through_host(name, list(x, ...), x@single))
  }
  if (result$made_nan) {
    warn(gettext("NaNs produced", domain = "R"))
  }
  new_gpu_matrix(result$values, x@labels, x@single)
}

#' @export
Summary.gpuMatrix <- function(..., na.rm = FALSE) {
  name <- .Generic # nolint: object_usage_linter.
  reduce <- function(x) {
    if (name == "sum" && is_gpu_matrix(x)) sum(margin_sums(x, "colSums", na.rm)) else on_host(x)
  }
  do.call(name, c(lapply(list(...), reduce), na.rm = na.rm), envir = baseenv())
}

#' @export
mean.gpuMatrix <- function(x, ...) if (...length()) mean(as.matrix(x), ...) else sum(x) / length(x)

#' @export
t.gpuMatrix <- function(x) {
  if (is_sparse(x)) {
    return(through_host("t", list(x), x@single))
  }
  values <- if (length(x)) checked(native_transpose(x@values))
  new_gpu_matrix(if (is.null(values)) t(x@values) else values, rev(x@labels), x@single)
}

#' @method solve gpuMatrix
#' @export
solve.gpuMatrix <- function(a, b = NULL, tol = NULL, ...) {
  if (is_sparse(a)) {
    through_host("solve", Filter(Negate(is.null), list(a, b, tol = tol, ...)), FALSE)
  } else {
    chkDots(...)
    gpuSolve(a, b, tol)
  }
}

#' @export
chol.gpuMatrix <- function(x, pivot = FALSE, ...) {
  if (is_sparse(x)) {
    return(through_host("chol", list(x, pivot = pivot, ...), x@single))
  }
  if (check_flag(pivot, "pivot")) {
    return(chol(as.matrix(x), pivot = TRUE, ...))
  }
  chkDots(...)
  if (nrow(x) != ncol(x) || nrow(x) == 0L) {
    abort_argument("x", "must be square, but is ", describe_shape(x))
  }
  new_gpu_matrix(checked(native_cholesky(x@values)), x@labels, x@single)
}

# `name` is that of the base R function.
margin_sums <- function(x, name, skip_na, dims = 1, ...) {
  chkDots(...)
  check_number(dims, "dims", dims == 1, "1 for a matrix")
  of_rows <- startsWith(name, "row")
  skip_na <- check_flag(skip_na, "na.rm")
  if (is_sparse(x)) {
    return(through_host(name, list(x, na.rm = skip_na), FALSE))
  }
  sums <- if (length(x)) checked(native_sums(x@values, of_rows, endsWith(name, "Means"), skip_na))
  if (is.null(sums)) {
    sums <- get(name, baseenv())(x@values, skip_na)
  }
  names(sums) <- x@labels[[2L - of_rows]]
  sums
}

crossprod_method <- function(x, y = NULL, ...) {
  chkDots(...)
  gpuCrossprod(x, y)
}

tcrossprod_method <- function(x, y = NULL, ...) {
  chkDots(...)
  gpuTcrossprod(x, y)
}

#' Products and sums of a gpuMatrix
#'
#' These base R functions dispatch on S4 classes only. See [gpuMatrix()].
#'
#' @param x,y A [gpuMatrix()], and for products anything that [gpuMatMult()]
#'   takes.
#' @param a,b A matrix, and a `gpuMatrix` of right-hand sides.
#' @param na.rm Whether to leave out missing values.
#' @param dims Must be 1.
#' @param ... Disregarded, with a warning.
#' @return A `gpuMatrix` for products, and a vector for sums and means.
#' @name gpuMatrix-methods
#' @keywords internal
NULL

#' @rdname gpuMatrix-methods
#' @export
setMethod("%*%", c("gpuMatrix", "ANY"), function(x, y) gpuMatMult(x, y))

#' @rdname gpuMatrix-methods
#' @export
setMethod("%*%", c("ANY", "gpuMatrix"), function(x, y) gpuMatMult(x, y))

#' @rdname gpuMatrix-methods
#' @export
setMethod("%*%", c("gpuMatrix", "gpuMatrix"), function(x, y) gpuMatMult(x, y))

#' @rdname gpuMatrix-methods
#' @export
setMethod("crossprod", c("gpuMatrix", "ANY"), crossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("crossprod", c("ANY", "gpuMatrix"), crossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("crossprod", c("gpuMatrix", "gpuMatrix"), crossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("tcrossprod", c("gpuMatrix", "ANY"), tcrossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("tcrossprod", c("ANY", "gpuMatrix"), tcrossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("tcrossprod", c("gpuMatrix", "gpuMatrix"), tcrossprod_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("solve", c("matrix", "gpuMatrix"), function(a, b, ...) solve.gpuMatrix(a, b, ...))

#' @rdname gpuMatrix-methods
#' @export
setMethod("colSums", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "colSums", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("rowSums", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "rowSums", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("colMeans", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "colMeans", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("rowMeans", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "rowMeans", na.rm, dims, ...)
})
