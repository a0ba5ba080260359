#' Determinants
#'
#' Equals [determinant()]. A matrix with missing or infinite values is left to
#' R's own LAPACK.
#'
#' @param x A square matrix or [gpuMatrix()].
#' @param logarithm Whether to give the logarithm of the modulus.
#' @param ... Disregarded, with a warning.
#' @inheritParams gpuSolve
#' @return A list of class `det`: the `modulus` and the `sign`.
#' @examples
#' gpuDeterminant(cov(trees))
#' @export
gpuDeterminant <- function(x, logarithm = TRUE, ..., useSingle = FALSE) {
  entry_point({
    chkDots(...)
    x <- check_square(as_number_matrix(x, "x"), least = 0L)
    logarithm <- check_flag(logarithm, "logarithm")
    single <- allows_single(useSingle)
    factors <- if (nrow(x)) checked(native_determinant(x, single))
    if (is.null(factors)) {
      return(through_host("determinant", list(x, logarithm)))
    }
    # prod() works in extended precision, so it would not overflow where R's determinant does.
    modulus <- if (logarithm) sum(log(abs(factors))) else Reduce(`*`, abs(factors))
    is_negative <- sum(factors < 0) %% 2L == 1L && (logarithm || modulus > 0)
    modulus <- structure(modulus, logarithm = logarithm)
    structure(list(modulus = modulus, sign = if (is_negative) -1L else 1L), class = "det")
  })
}
