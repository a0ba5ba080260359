#' Mutual information between columns
#'
#' Estimates mutual information in bits with B-spline bins. Each column is
#' rescaled from its own range onto clamped, evenly spaced knots, and each value
#' shares its weight among `splineOrder` bins. Order 1 is a plain histogram.
#'
#' @param x,y Matrices with the same number of rows and no missing values.
#'   Without `y`, `x` is compared with itself.
#' @param bins The number of bins.
#' @param splineOrder The order of the splines, at most `bins`.
#' @inheritParams gpuTtest
#' @return An `ncol(y)` by `ncol(x)` matrix.
#' @examples
#' gpuMi(iris[1:4], bins = 10, splineOrder = 3)
#' @export
gpuMi <- function(x, y = NULL, bins = 2, splineOrder = 1, useSingle = FALSE) {
  entry_point({
    x <- finite_columns(x, "x")
    y <- second_columns(y, x, finite_columns)
    order <- check_count(splineOrder, "splineOrder")
    bins <- check_count(bins, "bins", order)
    allows_single(useSingle)
    if (nrow(x) == 0L) {
      abort_input("`x` has no rows")
    }
    if (as.double(bins) * max(ncol(x), ncol(y)) > .Machine$integer.max) {
      abort_input("`bins` is too large")
    }

    rows <- if (is.null(y)) x else y
    information <- checked(native_mutual_information(rows, if (!is.null(y)) x, bins, order))
    dimnames(information) <- pair_names(rows, x)
    information
  })
}
