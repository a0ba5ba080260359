#' Solve a linear system or invert a matrix
#'
#' For square `x` this equals [solve()]. For tall `x` it gives the
#' least-squares solution as [qr.solve()] does, or the pseudo-inverse without
#' `y`.
#'
#' @param x A square or tall matrix.
#' @param y A vector or matrix of right-hand sides, or `NULL` for the inverse.
#' @param tol For square `x`, the least reciprocal condition number, by default
#'   `.Machine$double.eps`. For tall `x`, the tolerance of [gpuQr()].
#' @param useSingle Whether float32 may be used. A system that is too
#'   ill-conditioned for it is solved in float64.
#' @return A vector if `y` is one, and otherwise a matrix, or a [gpuMatrix()]
#'   if an argument is one. A singular `x` raises `gpurs_error_singular`.
#' @examples
#' gpuSolve(cov(trees))
#' gpuSolve(cbind(1, cars$speed), cars$dist)
#' @export
gpuSolve <- function(x, y = NULL, tol = NULL, useSingle = FALSE) {
  entry_point({
    x <- as_number_matrix(x, "x", complex = TRUE)
    if (!is.null(y)) {
      y <- as_numbers(y, "y", complex = TRUE)
    }
    check_system(x, y)
    square <- dim(x)[1L] == dim(x)[2L]
    usual <- if (square) .Machine$double.eps else 1e-7
    tol <- if (is.null(tol)) usual else check_number(tol, "tol")
    if (is.complex(x) || is.complex(y)) {
      return(qr.solve(on_host(x), if (is.null(y)) diag(nrow(x)) else on_host(y), tol))
    }
    single <- allows_single(useSingle, x, y)
    resident <- (isS4(x) || isS4(y)) && (is.null(y) || length(dim(y)) == 2L)
    result <- if (square) {
      checked(native_solve(x, y, tol, single, resident))
    } else if (is.null(y)) {
      checked(native_pseudo_inverse(x, tol, single, resident), colnames(x))
    } else {
      checked(native_solve_tall(x, y, tol, single), colnames(x))
    }
    if (!is.null(y) && length(dim(y)) != 2L) {
      dim(result) <- NULL
      names(result) <- dimnames(x)[[2L]]
      return(result)
    }
    names <- list(dimnames(x)[[2L]], if (is.null(y)) dimnames(x)[[1L]] else dimnames(y)[[2L]])
    if (any(lengths(names))) {
      dimnames(result) <- names
    }
    if (resident) new_gpu_matrix(result, single) else result
  })
}

check_system <- function(x, y) {
  shape <- dim(x)
  if (shape[2L] == 0L || shape[1L] < shape[2L]) {
    abort_shape("x", x, "must be square or tall, with at least one column")
  }
  if (!is.null(y) && NROW(y) != shape[1L]) {
    abort_nonconforming(list(x = x, y = y))
  }
}
