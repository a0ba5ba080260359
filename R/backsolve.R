#' Solve a triangular system
#'
#' These equal [backsolve()] and [forwardsolve()]. A system with missing,
#' infinite or complex values is left to R's own BLAS.
#'
#' @param r,l A matrix or [gpuMatrix()], of which one triangle is read.
#' @param x A vector or matrix of right-hand sides.
#' @param k How many rows and columns of the triangle, and rows of `x`, to use.
#' @param upper.tri Whether the triangle is the upper one.
#' @param transpose Whether to solve for its transpose.
#' @inheritParams gpuSolve
#' @return A vector if `x` is one, and otherwise a matrix, or a [gpuMatrix()] if
#'   an argument is one. A zero on the diagonal raises `gpurs_error_singular`.
#' @examples
#' root <- chol(cov(trees))
#' gpuBacksolve(root, gpuForwardsolve(t(root), 1:3))
#' @export
gpuBacksolve <- function(
  r,
  x,
  k = ncol(r),
  upper.tri = TRUE,
  transpose = FALSE,
  useSingle = FALSE
) {
  entry_point({
    r <- as_number_matrix(r, "r", complex = TRUE)
    solve_triangle(r, x, k, upper.tri, transpose, useSingle)
  })
}

#' @rdname gpuBacksolve
#' @export
gpuForwardsolve <- function(
  l,
  x,
  k = ncol(l),
  upper.tri = FALSE,
  transpose = FALSE,
  useSingle = FALSE
) {
  entry_point({
    l <- as_number_matrix(l, "l", complex = TRUE)
    solve_triangle(l, x, k, upper.tri, transpose, useSingle)
  })
}

solve_triangle <- function(r, x, k, upper, transposed, single) {
  stays_matrix <- is.matrix(x) || (is_gpu_matrix(x) && has_slots(x))
  x <- as_number_matrix(x, "x", complex = TRUE)
  k <- check_order(k, "k", min(dim(r), nrow(x)), "the triangle's sides and the rows of `x`")
  upper <- check_flag(upper, "upper.tri")
  transposed <- check_flag(transposed, "transpose")
  resident <- stays_matrix && (isS4(r) || isS4(x))
  single <- allows_single(single)
  solution <- if (!is.complex(r) && !is.complex(x)) {
    checked(native_backsolve(r, x, k, upper, transposed, single, resident))
  }
  solution <- if (is.null(solution)) {
    through_host("backsolve", list(r, x, k, upper, transposed))
  } else {
    as_result(solution, resident, is_single(r) || is_single(x))
  }
  if (stays_matrix) solution else base::drop(on_host(solution))
}
