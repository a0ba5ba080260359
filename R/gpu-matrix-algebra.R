# Base R's linear algebra on a gpuMatrix, which is that of the `gpu` functions.

#' @include gpu-matrix.R
NULL

#' S4 methods for a gpuMatrix
#'
#' These functions of base R take no S3 methods for a [gpuMatrix()]. Each gives
#' what it gives for a plain matrix.
#'
#' @param x,y A `gpuMatrix`, or an ordinary operand beside one.
#' @param na.rm,dims,digits,type,symmetric,only.values As in base R.
#' @param EISPACK,use,method,MARGIN,STATS,FUN,check.margin As in base R.
#' @param ... Further arguments of base R's function. Others give a warning.
#' @return A `gpuMatrix` where base R gives a matrix.
#' @name gpuMatrix-methods
#' @keywords internal
NULL

#' @method solve gpuMatrix
#' @export
solve.gpuMatrix <- function(a, b = NULL, tol = NULL, ...) {
  entry_point({
    if (is_sparse(a)) {
      through_host("solve", Filter(Negate(is.null), list(a, b, tol = tol, ...)), FALSE)
    } else {
      chkDots(...)
      if (NROW(a) != NCOL(a)) {
        abort_argument("a", "must be square, but is ", NROW(a), " x ", NCOL(a))
      }
      gpuSolve(a, b, tol)
    }
  })
}

#' @export
chol.gpuMatrix <- function(x, pivot = FALSE, ...) {
  if (is_sparse(x)) through_host("chol", list(x, pivot = pivot, ...)) else gpuChol(x, pivot, ...)
}

#' @export
determinant.gpuMatrix <- function(x, logarithm = TRUE, ...) {
  if (is_sparse(x)) {
    through_host("determinant", list(x, logarithm, ...))
  } else {
    gpuDeterminant(x, logarithm, ...)
  }
}

#' @export
scale.gpuMatrix <- function(x, center = TRUE, scale = TRUE) gpuScale(x, center, scale)

#' @export
prcomp.gpuMatrix <- function(x, ...) gpuPrcomp(x, ...)

# Another class of `a`, such as "qr", has a method of its own.
solve_method <- function(a, b, ...) {
  if (is.object(a) && !is_gpu_matrix(a) && !is.data.frame(a)) {
    return(rewrapped(solve(a, on_host(b), ...), is_single(b)))
  }
  solve.gpuMatrix(a, if (!missing(b)) b, ...)
}

crossprod_method <- function(x, y = NULL, ...) {
  chkDots(...)
  gpuCrossprod(x, y)
}

tcrossprod_method <- function(x, y = NULL, ...) {
  chkDots(...)
  gpuTcrossprod(x, y)
}

backsolve_method <- function(r, x, k = ncol(r), upper.tri = TRUE, transpose = FALSE, ...) {
  chkDots(...)
  gpuBacksolve(r, x, k, upper.tri, transpose)
}

forwardsolve_method <- function(l, x, k = ncol(l), upper.tri = FALSE, transpose = FALSE) {
  gpuForwardsolve(l, x, k, upper.tri, transpose)
}

#' @name gpuMatrix-methods
#' @aliases %*%,gpuMatrix,gpuMatrix-method %*%,gpuMatrix,ANY-method %*%,gpuMatrix,Matrix-method
#' @aliases %*%,ANY,gpuMatrix-method %*%,Matrix,gpuMatrix-method
#' @aliases crossprod,gpuMatrix,gpuMatrix-method crossprod,gpuMatrix,ANY-method
#' @aliases crossprod,gpuMatrix,Matrix-method crossprod,ANY,gpuMatrix-method
#' @aliases crossprod,Matrix,gpuMatrix-method tcrossprod,gpuMatrix,gpuMatrix-method
#' @aliases tcrossprod,gpuMatrix,ANY-method tcrossprod,gpuMatrix,Matrix-method
#' @aliases tcrossprod,ANY,gpuMatrix-method tcrossprod,Matrix,gpuMatrix-method
#' @aliases solve,gpuMatrix,gpuMatrix-method solve,gpuMatrix,ANY-method
#' @aliases solve,gpuMatrix,Matrix-method solve,ANY,gpuMatrix-method solve,Matrix,gpuMatrix-method
#' @aliases backsolve,gpuMatrix,gpuMatrix-method backsolve,gpuMatrix,ANY-method
#' @aliases backsolve,ANY,gpuMatrix-method forwardsolve,gpuMatrix,gpuMatrix-method
#' @aliases forwardsolve,gpuMatrix,ANY-method forwardsolve,ANY,gpuMatrix-method
#' @exportMethod %*% crossprod tcrossprod solve backsolve forwardsolve
NULL

set_pair_methods("%*%", function(x, y) gpuMatMult(x, y), "Matrix")
set_pair_methods("crossprod", crossprod_method, "Matrix")
set_pair_methods("tcrossprod", tcrossprod_method, "Matrix")
set_pair_methods("solve", solve_method, "Matrix")
set_pair_methods("backsolve", backsolve_method)
set_pair_methods("forwardsolve", forwardsolve_method)

#' @rdname gpuMatrix-methods
#' @export
setMethod("chol2inv", "gpuMatrix", function(x, ...) gpuChol2inv(x, ...))

#' @rdname gpuMatrix-methods
#' @export
setMethod("svd", "gpuMatrix", function(x, ...) gpuSvd(x, ...))

# nolint start: object_name_linter. The arguments are eigen()'s.
#' @rdname gpuMatrix-methods
#' @export
setMethod("eigen", "gpuMatrix", function(x, symmetric, only.values = FALSE, EISPACK = FALSE) {
  gpuEigen(x, symmetric, only.values, EISPACK)
})
# nolint end

#' @rdname gpuMatrix-methods
#' @export
setMethod(
  "cov",
  "gpuMatrix",
  function(x, y = NULL, use = "everything", method = c("pearson", "kendall", "spearman")) {
    gpuCov(x, y, use, method)
  }
)
