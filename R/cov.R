#' Covariances between columns
#'
#' Equals [cov()].
#'
#' @inheritSection gpuCor Last digits
#' @inheritParams gpuCor
#' @param use As for [gpuCor()]. Only Pearson's method takes
#'   `"pairwise.complete.obs"`, as in base R.
#' @return A matrix, or a [gpuMatrix()] if an argument is one. For two vectors, a
#'   number.
#' @examples
#' gpuCov(trees)
#' gpuCov(airquality[1:4], use = "pairwise.complete.obs")
#' @export
gpuCov <- function(
  x,
  y = NULL,
  use = "everything",
  method = c("pearson", "kendall", "spearman"),
  useSingle = FALSE
) {
  entry_point({
    gives_matrix <- length(dim(x)) == 2L || length(dim(y)) == 2L
    if (length(dim(x)) != 2L && is.null(y)) {
      abort_argument("x", "must be a matrix, unless `y` is given")
    }
    is_default <- is.null(method) || identical(method, pair_methods)
    request <- pair_request(x, y, use, if (is_default) "pearson" else method, useSingle)
    request$single <- allows_single(useSingle)
    if (request$pairwise && request$method != "pearson") {
      abort_argument("use", "can be \"pairwise.complete.obs\" only with Pearson's method")
    }
    found <- covariances(if (NROW(request$x) > 1L) with_usable_rows(request) else request)
    if (gives_matrix) found else as.vector(found)
  })
}

covariances <- function(request) {
  x <- request$x
  y <- request$y
  rows <- if (is.null(request$rows)) NROW(x) else length(request$rows)
  if (rows < 2L || !NCOL(x) || identical(ncol(y), 0L)) {
    return(through_host("cov", list(as_number_matrix(x, "x"), y, request$use, request$method)))
  }
  resident <- isS4(x) || isS4(y)
  found <- checked(native_cov(request, resident))
  values <- found$values
  # With no other reference, R changes the values in place.
  found$values <- NULL
  dimnames(values) <- pair_names(x, y)
  if (resident) {
    values <- new_gpu_matrix(values, is_single(x) || is_single(y))
  }
  if (length(found$x_gaps) || length(found$y_gaps)) {
    unrecorded({
      values[found$x_gaps, ] <- NA
      values[, found$y_gaps] <- NA
    })
  }
  values
}
