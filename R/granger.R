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
    x <- as_number_matrix(with_declared_na(x), "x")
    y <- second_columns(with_declared_na(y), x)
    if (missing(lag)) {
      abort_argument("lag", "must be given")
    }
    lag <- check_count(lag, "lag")
    allows_single(useSingle)
    freedom <- nrow(x) - 3 * lag - 1
    if (freedom < 1) {
      abort_input(
        "a lag of ",
        lag,
        " needs at least ",
        3 * lag + 2,
        " rows, but there are ",
        nrow(x)
      )
    }
    check_finite(x, "`x`")
    if (!is.null(y)) {
      check_finite(y, "`y`")
    }
    statistics <- checked(native_granger(x, y %or% x, lag))
    if (is.null(y)) {
      diag(statistics) <- 0
    }
    dimnames(statistics) <- pair_names(x, y)
    list(
      fStatistics = statistics,
      pValues = stats::pf(statistics, lag, freedom, lower.tail = FALSE)
    )
  })
}
