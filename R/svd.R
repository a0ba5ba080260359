#' Singular value decomposition
#'
#' Equals [svd()], with LAPACK's accuracy for small singular values and for
#' matrices that lack rank. A matrix at least four times as long as wide need not
#' fit on the GPU. A complex one is left to R's own LAPACK.
#'
#' @inheritSection gpuEigen Signs
#' @param x A matrix, data frame or [gpuMatrix()], with finite values.
#' @param nu,nv How many left and right singular vectors to give.
#' @inheritParams gpuEigen
#' @inheritParams gpuChol
#' @return A list of the values `d`, and of the vectors `u` and `v` unless none
#'   were asked for. Those are of class [gpuMatrix()] if `x` is.
#' @examples
#' gpuSvd(scale(USArrests), nu = 0)
#' @export
gpuSvd <- function(
  x,
  nu = min(n, p),
  nv = min(n, p),
  LINPACK = FALSE, # nolint: object_name_linter.
  useSingle = FALSE
) {
  entry_point({
    refuse_linpack(!missing(LINPACK))
    x <- check_not_empty(as_number_matrix(x, "x", complex = TRUE))
    n <- nrow(x)
    p <- ncol(x)
    nu <- min(check_count(nu, "nu", 0L), n)
    nv <- min(check_count(nv, "nv", 0L), p)
    single <- allows_single(useSingle)
    check_cells(x)
    if (is.complex(x)) {
      return(through_host("svd", list(x, nu, nv)))
    }
    found <- checked(native_svd(x, nu, nv, single, isS4(x)))[c(TRUE, nu > 0L, nv > 0L)]
    if (isS4(x)) {
      found[-1L] <- lapply(found[-1L], new_gpu_matrix, is_single(x))
    }
    found
  })
}
