#' Centre and scale columns
#'
#' Equals [scale()], bit for bit. This is too little arithmetic to repay an upload,
#' so an ordinary matrix is done by the CPU's threads, and a [gpuMatrix()] where it is.
#'
#' @param x A matrix, data frame or [gpuMatrix()]. Missing values are left out of
#'   the means and scales.
#' @param center Whether to subtract the columns' means, or a number for each.
#' @param scale Whether to divide the columns by their root mean squares after
#'   that, or a number for each.
#' @inheritParams gpuTtest
#' @return A matrix, or a [gpuMatrix()] if `x` is one, with the attributes
#'   `"scaled:center"` and `"scaled:scale"` where they apply.
#' @examples
#' head(gpuScale(trees))
#' @export
gpuScale <- function(x, center = TRUE, scale = TRUE, useSingle = FALSE) {
  entry_point({
    x <- as_number_matrix(x, "x", complex = TRUE)
    allows_single(useSingle)
    center <- check_per_column(center, "center", x)
    scale <- check_per_column(scale, "scale", x)
    may_stay_whole <- isFALSE(scale) && (isFALSE(center) || (!is.double(x) && !isTRUE(center)))
    standard <- if (suits_kernels(x) && !may_stay_whole) column_standard(x, center, scale)
    if (is.null(standard)) {
      return(through_host("scale", list(x, center, scale)))
    }
    kept <- attributes(x)
    kept[sprintf("scaled:%s", names(standard))] <- standard
    data <- standardised(x, standard)
    as_result(checked(native_scale(data, isS4(x))), isS4(x), is_single(x), kept)
  })
}

# TRUE, FALSE, or a number for each column of `x`.
check_per_column <- function(value, name, x) {
  if (is.logical(value)) {
    return(check_flag(value, name))
  }
  value <- on_host(value)
  if (!is.numeric(value)) {
    value <- as_input_error(as.numeric(value))
  }
  if (length(value) != ncol(x)) {
    abort_argument(name, "must be TRUE, FALSE or a number for each of the ", ncol(x), " columns")
  }
  value
}

# The `center` and the `scale` of the columns, of those two that apply. NULL if they are not finite,
# where R's own function is to decide between NA and NaN.
column_standard <- function(x, center, scale) {
  found <- NULL
  if (isTRUE(center)) {
    found <- center <- checked(native_column_statistic(x, "mean"))$values
    names(center) <- colnames(x)
  }
  if (isTRUE(scale)) {
    centred <- if (is.numeric(center)) standardised(x, list(center = center)) else x
    squares <- checked(native_column_statistic(centred, "squares"))
    scale <- stats::setNames(sqrt(squares$values / pmax(1, squares$count - 1)), colnames(x))
    found <- c(found, scale, if (is.numeric(center)) center)
  }
  if (!all(is.finite(found))) {
    return(NULL)
  }
  Filter(is.numeric, list(center = center, scale = scale))
}

# What the native code reads as `x` with its columns centred and scaled, without making that matrix.
standardised <- function(x, standard) {
  each <- function(values, otherwise) rep_len(as.double(values %or% otherwise), ncol(x))
  constants <- rbind(each(standard$center, 0), each(standard$scale, 1))
  `class<-`(list(x, constants), "gpurs_standardised")
}
