#' Granger causality between all pairs of series
#'
#' Entry `[i, j]` is the F test of `lmtest::grangertest()` for whether the past
#' of `y[, j]`, or of `x[, j]` without `y`, helps to predict `x[, i]`. It has
#' `lag` and `nrow(x) - 3 * lag - 1` degrees of freedom.
#'
#' @param x,y Matrices with a series in each column, and no missing values.
#' @param lag The number of past values in the regressions.
#' @inheritParams gpuTtest
#' @return A list of two matrices, `fStatistics` and `pValues`. Without `y`, F is
#'   0 on the diagonal. A pair whose lags are collinear, as those of a constant
#'   series are, gets `NA`.
#' @examples
#' gpuGranger(diff(log(EuStockMarkets)), lag = 2)$pValues
#' @export
gpuGranger <- function(x, y = NULL, lag, useSingle = FALSE) {
  entry_point({
    x <- finite_columns(x, "x")
    y <- second_columns(y, x, finite_columns)
    if (missing(lag)) {
      abort_argument("lag", "must be given")
    }
    lag <- check_count(lag, "lag")
    allows_single(useSingle)
    freedom <- nrow(x) - 3 * lag - 1
    if (freedom < 1) {
      needed <- sprintf("a lag of %d needs at least %.0f rows", lag, 3 * lag + 2)
      abort_input(needed, ", but there are ", nrow(x))
    }

    statistics <- checked(native_granger(x, y %or% x, lag))
    if (is.null(y)) {
      diag(statistics) <- 0
    }
    dimnames(statistics) <- pair_names(x, y)
    chances <- stats::pf(statistics, lag, freedom, lower.tail = FALSE)
    list(fStatistics = statistics, pValues = chances)
  })
}
