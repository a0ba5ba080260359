#' Correlations between columns
#'
#' The coefficients equal those of [cor()]. Kendall's is tau-b.
#'
#' @param x,y Numeric matrices, vectors, data frames or [gpuMatrix()] objects
#'   with the same number of rows. Without `y`, `x` is compared with itself.
#' @param use `"everything"`, `"all.obs"`, `"complete.obs"`, `"na.or.complete"` or
#'   `"pairwise.complete.obs"`, as for [cor()].
#' @param method `"pearson"`, `"kendall"` or `"spearman"`.
#' @inheritParams gpuMatMult
#' @return A list of `ncol(x)` by `ncol(y)` matrices: `coefficients`; their t
#'   statistics `ts`, except for Kendall's method; and `pairs`, the number of
#'   rows behind each.
#' @examples
#' gpuCor(airquality[1:4], use = "pairwise.complete.obs")
#' @export
gpuCor <- function(x, y = NULL, use = "everything", method = "pearson", useSingle = FALSE) {
  x <- as_number_matrix(x, "x")
  y <- second_columns(y, x)
  use <- match_choice(use, "use", missing_value_rules)
  method <- match_choice(method, "method", pair_methods)
  pairwise <- use == "pairwise.complete.obs"
  needs_rows <- use %in% c("all.obs", "complete.obs") || (pairwise && method == "pearson")
  if (needs_rows && nrow(x) == 0L) {
    abort_input("`x` has no rows, and `use` is \"", use, "\"")
  }
  used <- usable_rows(x, y, use)
  result <- checked(native_cor(used$x, used$y, method, pairwise, allows_single(useSingle, x, y)))
  if (result$met_constant) {
    warn(gettext("the standard deviation is zero", domain = "stats"))
  }
  result$met_constant <- NULL
  if (is.null(result$ts)) {
    result$ts <- NULL
  }
  names <- pair_names(x, y)
  for (part in if (!is.null(names)) names(result)) {
    dimnames(result[[part]]) <- names
  }
  result
}

#' t statistics of correlations
#'
#' Computes `coeffs * sqrt((goodPairs - 2) / (1 - coeffs^2))`, the `ts` of [gpuCor()]. This is too
#' little arithmetic to repay an upload, so it runs on the GPU only if an
#' argument is a [gpuMatrix()].
#'
#' @param goodPairs The number of rows behind each coefficient, or one number
#'   for all.
#' @param coeffs The coefficients.
#' @param useSingle Accepted for symmetry. It has no effect.
#' @return The statistics, in the shape of `coeffs`.
#' @examples
#' gpuTtest(50, cor(cars$speed, cars$dist))
#' @export
gpuTtest <- function(goodPairs, coeffs, useSingle = FALSE) {
  n <- as_numbers(goodPairs, "goodPairs")
  r <- as_numbers(coeffs, "coeffs")
  allows_single(useSingle)
  if (!length(n) %in% c(1L, length(r))) {
    abort_argument(
      "goodPairs",
      "must be one number, or one for each of the ",
      length(r),
      " coefficients"
    )
  }
  r * sqrt(((if (isS4(n)) n else as.vector(n)) - 2) / (1 - r^2))
}

pair_methods <- c("pearson", "kendall", "spearman")

missing_value_rules <- c(
  "everything",
  "all.obs",
  "complete.obs",
  "na.or.complete",
  "pairwise.complete.obs"
)

# `x` and `y` without the rows that `use` leaves out for every pair of columns.
usable_rows <- function(x, y, use) {
  takes_all <- use %in% c("everything", "pairwise.complete.obs")
  if (takes_all || (is_finite_throughout(x) && (is.null(y) || is_finite_throughout(y)))) {
    return(list(x = x, y = y))
  }
  complete <- stats::complete.cases(on_host(x), on_host(y))
  if (use == "all.obs" && !all(complete)) {
    abort_input("there are missing values, and `use` is \"all.obs\"")
  }
  if (use == "complete.obs" && !any(complete)) {
    abort_input("there are no complete rows")
  }
  list(x = x[complete, , drop = FALSE], y = y[complete, , drop = FALSE])
}

# The optional second set of columns of a function of pairs.
second_columns <- function(y, x) {
  if (is.null(y)) {
    return(NULL)
  }
  y <- as_number_matrix(y, "y")
  if (nrow(y) != nrow(x)) {
    abort_input("`x` has ", nrow(x), " rows but `y` has ", nrow(y))
  }
  y
}

pair_names <- function(x, y) {
  names <- list(dimnames(x)[[2]], dimnames(if (is.null(y)) x else y)[[2]])
  if (any(lengths(names))) names
}
