# Matrices that R's functions are handed in place of large ones, and that are formed only if they
# are put to some use other than those below. None is ever returned to the user.

# `full()` gives the matrix. The other functions may be absent, or give NULL, to leave it to that:
# `columns(picks)` gives some of its columns, `times(y)` a product, and `squared()` the square of
# each cell.
new_deferred <- function(dim, dimnames, full, ...) {
  structure(list(shape = dim, labels = dimnames, full = full, ...), class = "gpurs_deferred")
}

is_deferred <- function(x) inherits(x, "gpurs_deferred")

#' @export
dim.gpurs_deferred <- function(x) x$shape

#' @export
dimnames.gpurs_deferred <- function(x) x$labels

#' @export
length.gpurs_deferred <- function(x) prod(x$shape)

#' @export
as.matrix.gpurs_deferred <- function(x, ...) x$full()

#' @export
`[.gpurs_deferred` <- function(x, i, j, ..., drop = TRUE) {
  picks <- if (missing(i) && !missing(j) && !is.null(x$columns)) {
    unname(stats::setNames(seq_len(ncol(x)), colnames(x))[j])
  }
  part <- if (length(picks) && !anyNA(picks)) x$columns(picks)
  if (!is.null(part)) {
    return(if (drop && any(dim(part) == 1L)) base::drop(as.matrix(part)) else part)
  }
  if (nargs() == 2L) as.matrix(x)[i] else as.matrix(x)[i, j, drop = drop]
}

#' @export
Ops.gpurs_deferred <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter. Dispatch sets it.
  if (operator == "^" && identical(e2, 2) && !is.null(e1$squared)) {
    return(e1$squared())
  }
  operands <- if (missing(e2)) list(e1) else list(e1, e2)
  do.call(operator, lapply(operands, function(x) if (is_deferred(x)) as.matrix(x) else x))
}

# A matrix whose square can be multiplied by a vector, by `row_sums(weights)`.
with_row_squares <- function(dim, dimnames, full, row_sums, ...) {
  times <- function(y) {
    sums <- if (!is.matrix(y)) row_sums(y)
    if (!is.null(sums)) {
      matrix(sums, dimnames = if (length(dimnames[[1L]])) list(dimnames[[1L]], NULL))
    }
  }
  squared <- function() new_deferred(dim, dimnames, function() full()^2, times = times)
  new_deferred(dim, dimnames, full, squared = squared, ...)
}

# Some columns of a design that frame_design() has described. `parent` is an environment with the
# whole `design`, and whatever fits of its columns share.
deferred_design <- function(parent, picks = NULL) {
  design <- parent$design
  if (!is.null(picks)) {
    names <- colnames(design)[picks]
    design <- new_design(nrow(design), design$columns[picks], rownames(design), names)
  }
  described <- attributes(design)[setdiff(names(attributes(design)), c("names", "class"))]
  picks <- picks %or% seq_len(ncol(design))
  full <- function() {
    values <- unrecorded(checked(native_scale(design, FALSE)))
    attributes(values) <- c(list(dim = dim(design), dimnames = dimnames(design)), described)
    values
  }
  x <- new_deferred(
    dim(design),
    dimnames(design),
    full,
    columns = function(chosen) deferred_design(parent, picks[chosen]),
    times = function(y) design_product(design, y),
    design = design,
    parent = parent,
    picks = picks
  )
  attributes(x) <- c(attributes(x), described)
  x
}

# What the native code reads, for a matrix that R's fitters would accept.
design_of <- function(x) {
  if (is_deferred(x) && !is.null(x$design)) {
    return(x$design)
  }
  if (is.matrix(x)) x else decline("`x` is not a matrix")
}

design_product <- function(design, y) {
  shape <- c(nrow(design), NCOL(y))
  names <- joined_dimnames(design, 1L, y, 2L)
  labelled <- function(values) `attributes<-`(values, list(dim = shape, dimnames = names))
  if (shape[2L] == 1L) {
    return(labelled(checked(native_linear_predictor(design, y))))
  }
  row_sums <- function(weights) {
    sums <- checked(native_row_squares(design, y, weights))
    # A card does not keep NA apart from NaN.
    gaps <- which(is.na(sums))
    rows <- vapply(design$columns, design_values, numeric(length(gaps)), gaps, nrow(design))
    replace(sums, gaps, (matrix(rows, ncol = ncol(design)) %*% y)^2 %*% weights)
  }
  with_row_squares(shape, names, \() labelled(checked(native_design_product(design, y))), row_sums)
}
