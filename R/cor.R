#' Correlations between columns
#'
#' The coefficients equal those of [cor()]. Kendall's is tau-b.
#'
#' @section Last digits:
#' A last digit can break a tie between correlations, and so change a clustering
#' or a ranking. Kendall's and Spearman's methods give R's bits at every size. So
#' does Pearson's for whole numbers, for up to 32 columns, and whenever the rows
#' times the pairs of columns come to at most 134 million. Larger sets of other
#' numbers go through a matrix product, which is many times faster and agrees to
#' rounding.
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
  entry_point(correlate(x, y, use, method, useSingle, with_tests = TRUE))
}

correlate <- function(x, y, use, method, single, with_tests) {
  request <- pair_request(x, y, use, method, single)
  needs_rows <- c(
    "all.obs",
    "complete.obs",
    if (request$method == "pearson") "pairwise.complete.obs"
  )
  if (NROW(request$x) == 0L && request$use %in% needs_rows) {
    abort_input("`x` has no rows, and `use` is \"", request$use, "\"")
  }
  result <- checked(native_cor(with_usable_rows(request), with_tests))
  if (result$met_constant) {
    warn(gettext("the standard deviation is zero", domain = "stats"))
  }
  parts <- c("coefficients", if (!is.null(result$ts)) "ts", if (with_tests) "pairs")
  names <- pair_names(request$x, request$y)
  for (part in if (!is.null(names)) parts) {
    dimnames(result[[part]]) <- names
  }
  result[parts]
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
  entry_point({
    n <- as_numbers(goodPairs, "goodPairs")
    r <- as_numbers(coeffs, "coeffs")
    allows_single(useSingle)
    if (!length(n) %in% c(1L, length(r))) {
      expected <- sprintf("one number, or one for each of the %.0f coefficients", length(r))
      abort_argument("goodPairs", "must be ", expected)
    }
    r * sqrt(((if (isS4(n)) n else as.vector(n)) - 2) / (1 - r^2))
  })
}

pair_methods <- c("pearson", "kendall", "spearman")

missing_value_rules <- c(
  "everything",
  "all.obs",
  "complete.obs",
  "na.or.complete",
  "pairwise.complete.obs"
)

# What cor() and cov() are asked for, as pairs.rs takes it. A bare vector is not copied.
pair_request <- function(x, y, use, method, single) {
  use <- match_choice(use, "use", missing_value_rules)
  method <- match_choice(method, "method", pair_methods)
  pairwise <- use == "pairwise.complete.obs"
  as_columns <- function(x, name) {
    # Only where R ranks a vector does it ask the class what is missing.
    if (method != "pearson" && !pairwise && is.atomic(x)) {
      x <- with_declared_na(x)
    }
    if (is.null(attr(x, "dim")) && !is.object(x)) as_numbers(x, name) else as_number_matrix(x, name)
  }
  x <- as_columns(x, "x")
  y <- second_columns(y, x, as_columns)
  single <- allows_single(single, x, y)
  list(x = x, y = y, rows = NULL, use = use, method = method, pairwise = pairwise, single = single)
}

# The request with its `rows`, if its `use` leaves some out for every pair of columns.
with_usable_rows <- function(request) {
  is_whole <- function(side) is.null(side) || is_finite_throughout(side)
  keeps_all <- request$use == "everything" || request$pairwise
  if (keeps_all || (is_whole(request$x) && is_whole(request$y))) {
    return(request)
  }
  rows <- checked(native_complete_rows(request$x, request$y))
  if (request$use == "all.obs" && length(rows) < NROW(request$x)) {
    abort_input("there are missing values, and `use` is \"all.obs\"")
  }
  if (request$use == "complete.obs" && !length(rows)) {
    abort_input("there are no complete rows")
  }
  replace(request, "rows", list(rows))
}

# The optional second set of columns of a function of pairs.
second_columns <- function(y, x, as_columns = as_number_matrix) {
  if (is.null(y)) {
    return(NULL)
  }
  y <- as_columns(y, "y")
  if (NROW(y) != NROW(x)) {
    abort_input("`x` has ", NROW(x), " rows but `y` has ", NROW(y))
  }
  y
}

finite_columns <- function(x, name) {
  x <- as_number_matrix(with_declared_na(x), name)
  check_finite(x, paste0("`", name, "`"))
  x
}

pair_names <- function(x, y) {
  names <- list(dimnames(x)[[2]], dimnames(if (is.null(y)) x else y)[[2]])
  if (any(lengths(names))) names
}
