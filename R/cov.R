#' Covariances between columns
#'
#' Equals [cov()]. Pearson's covariances of infinite values are left to R's own
#' function.
#'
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
  gives_matrix <- length(dim(x)) == 2L || length(dim(y)) == 2L
  if (length(dim(x)) != 2L && is.null(y)) {
    abort_argument("x", "must be a matrix, unless `y` is given")
  }
  x <- as_number_matrix(x, "x")
  y <- second_columns(y, x)
  use <- match_choice(use, "use", missing_value_rules)
  is_default <- is.null(method) || identical(method, pair_methods)
  method <- match_choice(if (is_default) "pearson" else method, "method", pair_methods)
  if (use == "pairwise.complete.obs" && method != "pearson") {
    abort_argument("use", "can be \"pairwise.complete.obs\" only with Pearson's method")
  }
  single <- allows_single(useSingle)
  used <- if (nrow(x) > 1L) usable_rows(x, y, use)
  found <- if (NROW(used$x) > 1L && ncol(x) && !identical(ncol(y), 0L)) {
    covariances(used$x, used$y, use == "pairwise.complete.obs", method, single)
  }
  if (is.null(found)) {
    found <- through_host("cov", list(x, y, use, method))
  } else {
    shape <- list(dim = dim(found), dimnames = pair_names(x, y))
    found <- as_result(unwrapped(found), isS4(x) || isS4(y), is_single(x) || is_single(y), shape)
  }
  if (gives_matrix) found else as.vector(found)
}

# Of two rows or more. NULL if some mean is not finite.
covariances <- function(x, y, pairwise, method, single) {
  resident <- isS4(x) || isS4(y)
  sides <- Filter(Negate(is.null), list(x, y))
  if (method != "pearson") {
    sides <- lapply(sides, function(side) checked(native_mean_ranks(side)))
  }
  moments <- lapply(sides, column_moments)
  if (!all(unlist(lapply(moments, function(of) is.finite(of$squares) | of$count == 0)))) {
    return(NULL)
  }
  gaps <- lapply(moments, function(of) of$count < nrow(x))
  has_gaps <- any(unlist(gaps))
  by_pair <- pairwise && has_gaps
  if (by_pair || method == "kendall") {
    found <- checked(native_cov(sides[[1L]], sides[2L][[1L]], !by_pair))
  } else {
    centred <- Map(function(side, of) standardised(side, list(center = of$centre)), sides, moments)
    sizes <- c(ncol(x), nrow(x), ncol(y %or% x))
    sums <- function() {
      checked(native_product(
        centred[[1L]],
        TRUE,
        centred[2L][[1L]],
        FALSE,
        sizes,
        single,
        resident
      ))
    }
    if (resident) {
      found <- new_gpu_matrix(sums(), FALSE)
      found <- unrecorded(found / (nrow(x) - 1))
    } else {
      # R divides in place what no variable holds.
      found <- sums() / (nrow(x) - 1)
    }
  }
  if (has_gaps && !pairwise) {
    unrecorded({
      found[gaps[[1L]], ] <- NA
      found[, gaps[[length(gaps)]]] <- NA
    })
  }
  found
}
