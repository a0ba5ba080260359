#' Leading singular values and vectors
#'
#' Finds the greatest singular values of a dense or sparse matrix and their
#' vectors, as `irlba::irlba()` does. The columns can be centred and scaled
#' without making the matrix dense, which gives a truncated PCA. On a GPU the
#' matrix is uploaded once, and must fit there: a sparse one twice.
#'
#' Each value is within a share `tol` of one of [svd()]'s. One start of Lanczos'
#' method finds only one of several equal values, so further starts search what
#' is left until they find nothing greater. A vector is as accurate as `tol`
#' times its value, divided by the gap to the next. Centring within the products
#' loses as many digits as a column's mean exceeds its spread.
#'
#' The greatest entry of each column of `v` is positive. irlba's own signs turn
#' on rounding, and may differ.
#'
#' @param A A numeric matrix, data frame or [gpuMatrix()], or a sparse matrix of
#'   the Matrix package.
#' @param nv,nu The numbers of right and left vectors. `nu` may be zero.
#' @param maxit The most restarts. A warning says if they are not enough.
#' @param work The number of vectors in a basis, which is raised to three more
#'   than are wanted. More take more memory and fewer products.
#' @param tol The greatest residual of a pair of vectors, as a share of their
#'   value.
#' @param v A vector to start from, with a value for each column. Without it one
#'   is drawn by [rnorm()], as in irlba.
#' @param scale,center `TRUE` for what [scale()] would use, or a number for each
#'   column. The centre is subtracted first.
#' @return A list of the values `d`, the vectors `u` and `v`, the restarts `iter`
#'   and the products `mprod`.
#' @seealso `vignette("cells", package = "gpurs")`, and [gpuSvd()] for all values.
#' @examples
#' found <- gpuIrlba(volcano, nv = 3, center = TRUE)
#' found$d / sqrt(nrow(volcano) - 1)
#' prcomp(volcano)$sdev[1:3]
#' @export
gpuIrlba <- function(
  A, # nolint: object_name_linter.
  nv = 5,
  nu = nv,
  maxit = 1000,
  work = max(nu, nv) + max(nu, nv, 30),
  tol = 1e-5,
  v = NULL,
  scale = NULL,
  center = NULL
) {
  entry_point({
    handle <- if (is_sparse(A) && is_gpu_matrix(A)) A@handle
    x <- if (is_sparse(A)) on_host(A) else as_number_matrix(A, "A")
    if (is_sparse(x) && !native_sparse_is_resident(handle)) {
      x <- as_sparse(x)
    }
    check_not_empty(x, "A")
    nu <- nu %or% nv
    wanted <- c(check_count(nu, "nu", 0L), check_count(nv, "nv"))
    if (max(wanted) > min(dim(x))) {
      abort_input("`A` is ", describe_shape(x), ", so it has no ", max(wanted), " singular vectors")
    }
    columns <- min(max(check_count(work, "work"), wanted + 3L), dim(x))
    counts <- as.integer(c(wanted, columns, check_count(maxit, "maxit")))
    tol <- check_number(tol, "tol", tol >= 0 && tol < 1, "a number from 0 up to 1")
    standard <- lanczos_standard(x, center %or% FALSE, scale %or% FALSE)
    start <- lanczos_start(v, ncol(x))
    slots <- if (is_sparse(x)) sparse_slots(x)
    found <- checked(native_lanczos(
      if (is_sparse(x)) handle else x,
      slots,
      standard,
      start,
      counts,
      tol
    ))
    if (!found$has_converged) {
      warn("the values did not converge in ", maxit, " restarts: raise `maxit` or `work`")
    }
    found[c("d", "u", "v", "iter", "mprod")]
  })
}

lanczos_start <- function(v, columns) {
  if (is.null(v)) {
    return(stats::rnorm(columns))
  }
  if (!is.numeric(v) || length(v) != columns || !all(is.finite(v)) || all(v == 0)) {
    abort_argument(
      "v",
      "must be a finite number for each of the ",
      columns,
      " columns, not all zero"
    )
  }
  as.double(v / max(abs(v)))
}

# The centre and the scale of the columns. Either is empty if there is none.
lanczos_standard <- function(x, center, scale) {
  center <- check_per_column(center, "center", x)
  scale <- check_per_column(scale, "scale", x)
  found <- (if (is_sparse(x)) sparse_standard else column_standard)(x, center, scale)
  if (is.null(found) || !all(is.finite(unlist(found, use.names = FALSE)))) {
    abort_input("`A`, its `center` or its `scale` has missing or infinite values")
  }
  if (any(found$scale == 0)) {
    place <- describe_place(which(found$scale == 0)[1L], colnames(x))
    abort_input("column ", place, " of `A` has a scale of zero")
  }
  list(as.double(found$center), as.double(found$scale))
}

# As column_standard().
sparse_standard <- function(x, center, scale) {
  moments <- function(center) checked(native_sparse_moments(sparse_slots(x), center))
  if (isTRUE(center)) {
    center <- moments(NULL)
  }
  if (isTRUE(scale)) {
    scale <- sqrt(moments(rep_len(as.double(center), ncol(x))) / max(1, nrow(x) - 1))
  }
  Filter(is.numeric, list(center = center, scale = scale))
}
