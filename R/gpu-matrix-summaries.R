# Sums, extremes and norms of a gpuMatrix. Values that are on the host are summarised there.

#' @include gpu-matrix.R
NULL

# `name` is that of the base R function.
margin_sums <- function(x, name, skip_na, dims = 1, ...) {
  chkDots(...)
  check_number(dims, "dims", dims == 1, "1 for a matrix")
  of_rows <- startsWith(name, "row")
  skip_na <- check_flag(skip_na, "na.rm")
  statistic <- if (endsWith(name, "Means")) "mean" else "sum"
  sums <- if (is_on_card(x)) checked(native_sums(x, statistic, of_rows, skip_na))
  if (is.null(sums) && is_on_card(x) && !of_rows) {
    known <- checked(native_column_statistic(x, statistic))
    sums <- if (skip_na || all(known$count == nrow(x))) known$values
  }
  if (is.null(sums)) {
    return(through_host(name, list(x, na.rm = skip_na)))
  }
  names(sums) <- dimnames(x)[[2L - of_rows]]
  sums
}

# Up to so many values are downloaded for their total, which then has R's bits.
most_summed_on_host <- 2^18

# A few values of which the Summary function `name` gives what it gives of `x`.
condensed <- function(x, name, skip_na) {
  is_short_sum <- name == "sum" && is.double(x) && length(x) <= most_summed_on_host
  found <- if (is_on_card(x) && name != "prod" && !is_short_sum) condensed_on_card(x, name, skip_na)
  found %or% on_host(x)
}

# NULL where the result depends on whether a gap is NA or NaN, or a sum overflows on its way.
condensed_on_card <- function(x, name, skip_na) {
  columns <- checked(native_column_summaries(x))
  has_gaps <- sum(columns$count) < length(x)
  total <- sum(columns$sum)
  if ((has_gaps && is.double(x) && !skip_na) || (name == "sum" && !is.finite(total))) {
    return(NULL)
  }
  if (name == "sum") {
    is_integer <- is.logical(x) && total <= .Machine$integer.max
    return(c(if (is_integer) as.integer(total) else total, if (has_gaps) NA))
  }
  known <- if (any(columns$count > 0)) c(min(columns$least), max(columns$greatest))
  as.vector(c(known, if (has_gaps) NA), typeof(x))
}

#' @export
Summary.gpuMatrix <- function(..., na.rm = FALSE) {
  entry_point({
    name <- .Generic # nolint: object_usage_linter.
    parts <- if ("finite" %in% ...names()) {
      lapply(list(...), on_host)
    } else {
      lapply(list(...), condensed, name, check_flag(na.rm, "na.rm"))
    }
    through_host(name, c(parts, na.rm = na.rm))
  })
}

#' @export
mean.gpuMatrix <- function(x, trim = 0, na.rm = FALSE, ...) {
  entry_point({
    if (is_sparse(x) && missing(trim) && missing(na.rm) && !...length()) {
      return(sum(x) / length(x))
    }
    if (!is_on_card(x) || length(x) <= most_summed_on_host || !missing(trim) || ...length()) {
      return(mean(as_dense(x), trim, na.rm, ...))
    }
    found <- if (isTRUE(na.rm)) sum(x, na.rm = TRUE) / sum(!is.na(x)) else sum(x) / length(x)
    # A mean may be finite where its sum is not.
    if (is.infinite(found)) mean(on_host(x), na.rm = na.rm) else found
  })
}

#' @rdname gpuMatrix-methods
#' @export
setMethod("colSums", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "colSums", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("rowSums", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "rowSums", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("colMeans", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "colMeans", na.rm, dims, ...)
})

#' @rdname gpuMatrix-methods
#' @export
setMethod("rowMeans", "gpuMatrix", function(x, na.rm = FALSE, dims = 1, ...) {
  margin_sums(x, "rowMeans", na.rm, dims, ...)
})

matrix_norm <- function(x, type, ...) {
  chkDots(...)
  type <- if (missing(type)) "O" else type
  is_known <- is.character(type) && length(type) == 1L && suits_kernels(x)
  found <- if (is_known && (is_on_card(x) || identical(type, "2")) && is_finite_throughout(x)) {
    switch(
      EXPR = toupper(type),
      "O" = ,
      "1" = max(colSums(abs(x * 1))),
      "I" = max(rowSums(abs(x * 1))),
      "M" = greatest_size(x),
      "E" = ,
      "F" = frobenius_norm(x),
      "2" = gpuSvd(x, 0L, 0L)$d[1L]
    )
  }
  found %or% through_host("norm", list(x, type))
}

greatest_size <- function(x) max(abs(as.double(range(x))))

# Dividing by the greatest value first keeps the squares in range.
frobenius_norm <- function(x) {
  size <- greatest_size(x)
  if (size > 0) size * sqrt(sum((x / size)^2)) else 0
}

#' @rdname gpuMatrix-methods
#' @export
setMethod("norm", c("gpuMatrix", "missing"), matrix_norm)

#' @rdname gpuMatrix-methods
#' @export
setMethod("norm", c("gpuMatrix", "character"), matrix_norm)
