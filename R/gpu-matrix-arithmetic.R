# Operators and functions of a gpuMatrix, cell by cell. The methods are S4's, since those of the
# methods package for "matrix" would come before any of S3's.

#' @include conditions.R gpu-matrix.R
NULL

logical_operators <- c("==", "!=", "<", "<=", ">", ">=", "&", "|")

# The result of a binary operator on the card, or NULL if it is left to R. With `by_column`, `e2`
# has a value for each column.
operate <- function(operator, e1, e2, by_column = FALSE) {
  shape <- if (suits_kernels(e1) && suits_kernels(e2)) recycled_shape(e1, e2)
  is_logical <- operator %in% logical_operators
  gives_doubles <- is.double(e1) || is.double(e2) || operator %in% c("/", "^")
  values <- if (!is.null(shape) && (is_logical || gives_doubles)) {
    checked(native_arithmetic(operator, e1, e2, by_column, shape, is_logical))
  }
  if (is.null(values)) {
    return(NULL)
  }
  of_whole <- function(x) if (length(x) == length(values)) attributes(x)
  kept <- c(of_whole(e1), of_whole(e2))
  is_kept <- if (is_logical) names(kept) %in% c("dim", "dimnames") else names(kept) != "names"
  new_gpu_matrix(values, is_single(e1) || is_single(e2), kept[is_kept & !duplicated(names(kept))])
}

# The shape of the result, if each operand covers it a whole number of times.
recycled_shape <- function(e1, e2) {
  shape <- attr(e1, "dim") %or% attr(e2, "dim")
  if (is.null(shape)) {
    return(NULL)
  }
  sizes <- c(length(e1), length(e2))
  shapes_differ <- is.matrix(e1) && is.matrix(e2) && any(attr(e2, "dim") != shape)
  if (shapes_differ || (max(sizes) > prod(shape) && prod(shape) > 1)) {
    abort_nonconforming(list(e1 = e1, e2 = e2))
  }
  if (all(prod(shape) %% sizes == 0)) shape
}

operator_method <- function(e1, e2) {
  entry_point({
    operator <- as.vector(.Generic) # nolint: object_usage_linter.
    if (missing(e2)) {
      negated <- if (operator == "-" && is.double(e1)) operate("*", e1, -1)
      return(negated %or% through_host(operator, list(e1)))
    }
    operate(operator, e1, e2) %or% through_host(operator, list(e1, e2))
  })
}

# A function of each value. A predicate keeps no attribute but the shape and its names.
map_cells <- function(name, x, ..., is_predicate = FALSE) {
  is_covered <- !...length() && suits_kernels(x) && is.matrix(x) && native_has_kernel(name)
  # Some functions make integers of logical values.
  result <- if (is_covered && (is_predicate || is.double(x))) {
    checked(native_mathematics(name, x, is_predicate))
  }
  if (is.null(result)) {
    return(through_host(name, list(x, ...)))
  }
  if (result$made_nan) {
    warn(gettext("NaNs produced", domain = "R"))
  }
  kept <- if (is_predicate) shape_attributes(x) else attributes(x)
  new_gpu_matrix(result$values, is_single(x), kept)
}

#' @name gpuMatrix-methods
#' @aliases Ops,gpuMatrix,gpuMatrix-method Ops,gpuMatrix,ANY-method Ops,gpuMatrix,vector-method
#' @aliases Ops,gpuMatrix,structure-method Ops,gpuMatrix,array-method Ops,gpuMatrix,Matrix-method
#' @aliases Ops,ANY,gpuMatrix-method Ops,vector,gpuMatrix-method Ops,structure,gpuMatrix-method
#' @aliases Ops,array,gpuMatrix-method Ops,Matrix,gpuMatrix-method
#' @exportMethod Ops
NULL

set_pair_methods("Ops", operator_method, c("vector", "structure", "array", "Matrix"))

#' @rdname gpuMatrix-methods
#' @export
setMethod("Math", "gpuMatrix", function(x) entry_point(map_cells(as.vector(.Generic), x)))

#' @rdname gpuMatrix-methods
#' @export
setMethod("Math2", "gpuMatrix", function(x, digits) {
  name <- as.vector(.Generic) # nolint: object_usage_linter.
  entry_point(if (missing(digits)) map_cells(name, x) else map_cells(name, x, digits))
})

logarithm <- function(x, base) {
  if (missing(base)) {
    return(map_cells("log", x))
  }
  if (!native_is_resident(x) || !is_plain(base) || length(base) != 1L || !isTRUE(base > 1)) {
    return(map_cells("log", x, base))
  }
  if (base %in% c(2, 10)) map_cells(paste0("log", base), x) else log(x) / log(as.vector(base))
}

#' @rdname gpuMatrix-methods
#' @export
setMethod("log", "gpuMatrix", function(x, ...) entry_point(logarithm(x, ...)))

#' @export
`!.gpuMatrix` <- function(x) entry_point(map_cells("!", x, is_predicate = TRUE))

#' @export
is.na.gpuMatrix <- function(x) entry_point(map_cells("is.na", x, is_predicate = TRUE))

#' @export
is.nan.gpuMatrix <- function(x) entry_point(map_cells("is.nan", x, is_predicate = TRUE))

#' @export
is.finite.gpuMatrix <- function(x) entry_point(map_cells("is.finite", x, is_predicate = TRUE))

#' @export
is.infinite.gpuMatrix <- function(x) entry_point(map_cells("is.infinite", x, is_predicate = TRUE))

# Whether `values` is one plain value for each row, or each column, of the matrix `x`.
spans_margin <- function(values, x, margin) {
  is_margin <- is.matrix(x) && is.numeric(margin) && isTRUE(margin %in% 1:2)
  is_margin && is_plain(values) && length(values) == dim(x)[margin] && sum(dim(values) > 1L) < 2L
}

# nolint start: object_name_linter. The arguments are sweep()'s.
#' @rdname gpuMatrix-methods
#' @export
setMethod("sweep", "gpuMatrix", function(x, MARGIN, STATS, FUN = "-", check.margin = TRUE, ...) {
  FUN <- match.fun(FUN)
  operators <- c("+", "-", "*", "/", "^", "%%", "%/%", logical_operators)
  operator <- Find(function(name) identical(FUN, get(name, baseenv())), operators)
  is_covered <- !is.null(operator) && !...length() && spans_margin(STATS, x, MARGIN)
  swept <- if (is_covered) operate(operator, x, as.vector(STATS), MARGIN == 2L)
  swept %or% base::sweep(x, MARGIN, STATS, FUN, check.margin, ...)
})
# nolint end
