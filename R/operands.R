# The matrices and vectors that operations take.

# The values of a data frame or other object, unless its class says that they are no numbers.
values_of_object <- function(x, name) {
  if (is.data.frame(x)) {
    x <- decoded_columns(x)
    usable <- vapply(x, function(x) is.numeric(x) || is.logical(x) || is.complex(x), NA)
    if (!all(usable)) {
      abort_argument(name, "must be numeric, but its column `", names(x)[!usable][1], "` is not")
    }
  }
  if (inherits(x, c("factor", "Date", "POSIXt"))) {
    abort_argument(name, "must be numeric, not of class ", class(x)[1])
  }
  decoded(if (is.atomic(x)) x else as_input_error(as.matrix(x)))
}

# A vector, matrix or gpuMatrix of real numbers, or of complex ones if those are allowed.
as_numbers <- function(x, name, complex = FALSE) {
  if (is.object(x)) {
    if (is_gpu_matrix(x) && !is_sparse(x)) {
      x <- if (has_slots(x) || !isS4(x)) new_gpu_matrix(unwrapped(x), is_single(x)) else x
      return(if (is.matrix(x) && is_number_storage(x)) x else as_numbers(on_host(x), name, complex))
    }
    x <- values_of_object(x, name)
  }
  if (is.double(x) && is.matrix(x)) x else check_numbers(x, name, complex)
}

check_numbers <- function(x, name, complex) {
  if (!is_number_storage(x) && !(complex && is.complex(x))) {
    abort_argument(name, "must be numeric, not ", typeof(x))
  }
  if (length(dim(x)) > 2L) {
    abort_argument(name, "must be a matrix, not an array of ", length(dim(x)), " dimensions")
  }
  if (!is.matrix(x) && length(x) > .Machine$integer.max) {
    abort_argument(name, "is too long to be a row or column of a matrix")
  }
  x
}

# The same, with a vector made a column.
as_number_matrix <- function(x, name, complex = FALSE) {
  x <- as_numbers(x, name, complex)
  if ((is.object(x) && inherits(x, "dist")) || length(dim(x)) != 2L) as.matrix(x) else x
}

# Names the first cell of a matrix that is not finite.
check_cells <- function(x, name = "x") {
  if (if (is.complex(x)) all(is.finite(x)) else is_finite_throughout(x)) {
    return(invisible())
  }
  x <- on_host(x)
  place <- arrayInd(which.min(is.finite(x)), dim(x))
  at <- c(describe_place(place[1L], rownames(x)), describe_place(place[2L], colnames(x)))
  fault <- paste0("must be finite, but has ", format(x[place]), " in row ", at[1])
  abort_argument(name, fault, ", column ", at[2], fields = list(places = as.vector(place)))
}

# Evaluates native work that refuses values that are not finite, and then names the first such cell
# of its named `operands`. Sound input is spared a pass.
naming_cells <- function(work, operands) {
  withCallingHandlers(work, gpurs_error_input = function(error) {
    operands <- Filter(Negate(is.null), operands)
    Map(check_cells, operands, names(operands))
  })
}

# A matrix on the host with a point in each row.
as_points <- function(x, name) on_host(as_number_matrix(x, name))

check_square <- function(x, least = 1L) {
  if (nrow(x) != ncol(x) || nrow(x) < least) {
    abort_shape("x", x, "must be square", if (least) " and not empty")
  }
  x
}

check_not_empty <- function(x, name = "x") {
  if (any(dim(x) == 0L)) {
    abort_shape(name, x, "must have rows and columns")
  }
  x
}

# A number from 1 to `most`, which `limit` describes. R drops its fraction.
check_order <- function(x, name, most, limit = NULL) {
  expected <- paste0("a number from 1", sprintf(" to %.0f, to suit %s", most, limit))
  trunc(check_number(x, name, is.finite(x) && x >= 1 && trunc(x) <= most, expected))
}

refuse_linpack <- function(is_given) {
  if (is_given) abort_argument("LINPACK", "is defunct, as it is in base R")
}

# Whether float32 is allowed, by the caller or by a gpuMatrix among the operands.
allows_single <- function(flag, a = NULL, b = NULL) {
  check_flag(flag, "useSingle") || (is.object(a) && is_single(a)) || (is.object(b) && is_single(b))
}

as_design <- function(x) if (inherits(x, "gpurs_design")) x else as_number_matrix(x, "x")
