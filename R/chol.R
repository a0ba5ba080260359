#' The Cholesky factor, and the inverse from it
#'
#' `gpuChol()` equals [chol()], and `gpuChol2inv()` equals [chol2inv()]. Both
#' read only the upper triangle of `x`. Pivoting, and input with missing or
#' infinite values, are left to R's own LAPACK.
#'
#' @param x For `gpuChol()`, a positive definite matrix, data frame or
#'   [gpuMatrix()]. For `gpuChol2inv()`, the factor of one.
#' @param pivot Whether to pivot, which also suits a semi-definite `x`.
#' @param LINPACK Defunct, as in base R: giving it is an error.
#' @param tol With `pivot`, the least pivot that counts towards the rank. A
#'   negative one stands for LAPACK's own.
#' @param size How many rows and columns of `x` hold the factor.
#' @param ... Disregarded, with a warning.
#' @inheritParams gpuSolve
#' @return A matrix, or a [gpuMatrix()] if `x` is one. `gpurs_error_singular`
#'   names the minor that is not positive, or the zero on the factor's diagonal.
#' @examples
#' root <- gpuChol(cov(trees))
#' root
#' gpuChol2inv(root)
#' @export
gpuChol <- function(
  x,
  pivot = FALSE,
  LINPACK = FALSE, # nolint: object_name_linter.
  tol = -1,
  ...,
  useSingle = FALSE
) {
  entry_point({
    chkDots(...)
    refuse_linpack(!missing(LINPACK))
    x <- check_square(as_number_matrix(x, "x"))
    tol <- check_number(tol, "tol", TRUE, "a number")
    single <- allows_single(useSingle)
    factor <- if (!check_flag(pivot, "pivot")) checked(native_cholesky(x, single, isS4(x)))
    if (is.null(factor)) {
      return(through_host("chol.default", list(x, pivot = pivot, tol = tol)))
    }
    as_result(factor, isS4(x), is_single(x), attributes(x))
  })
}

#' @rdname gpuChol
#' @export
gpuChol2inv <- function(
  x,
  size = NCOL(x),
  LINPACK = FALSE, # nolint: object_name_linter.
  useSingle = FALSE
) {
  entry_point({
    refuse_linpack(!missing(LINPACK))
    x <- as_number_matrix(x, "x")
    size <- check_order(size, "size", min(dim(x)), "the rows and columns of `x`")
    inverse <- checked(native_cholesky_inverse(x, size, allows_single(useSingle), isS4(x)))
    if (is.null(inverse)) {
      return(through_host("chol2inv", list(x, size)))
    }
    as_result(inverse, isS4(x), is_single(x))
  })
}
