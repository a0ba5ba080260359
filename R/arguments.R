# Checks of arguments that several functions share.

is_gpu_matrix <- function(x) is.object(x) && inherits(x, "gpuMatrix")

is_number_storage <- function(x) is.double(x) || is.integer(x) || is.logical(x)

is_plain <- function(x) is_number_storage(x) && !is.object(x)

# Whether a vector's storage is not its values: bit64's integers lie in doubles, and the bit
# package's logicals are packed into integers.
encoded_classes <- c("integer64", "booltype")

is_encoded <- function(x) is.object(x) && inherits(x, encoded_classes)

# The same, of any in a list. A loop is faster than vapply() for the few columns of a small fit.
has_encoded <- function(values) {
  for (x in values) {
    if (is.object(x) && is_encoded(x)) {
      return(TRUE)
    }
  }
  FALSE
}

# The same values as R's own kind of vector, if they are encoded or of an S4 class.
decoded <- function(x) {
  if (!is.object(x) || !is.atomic(x) || (!isS4(x) && !is_encoded(x)) || is.factor(x)) {
    return(x)
  }
  if (inherits(x, "booltype")) {
    requireNamespace("bit")
    return(as.logical(x))
  }
  shape <- attributes(x)[intersect(c("dim", "dimnames", "names"), names(attributes(x)))]
  x <- if (inherits(x, "integer64")) checked(native_from_integer64(x)) else asS4(x, FALSE, FALSE)
  attributes(x) <- shape
  x
}

# A data frame or list with those of the columns named that are encoded made plain.
decoded_columns <- function(data, names = TRUE) {
  encoded <- vapply(data, is_encoded, NA)
  encoded <- which(
    if (any(encoded) && !isTRUE(names)) encoded & names(data) %in% names else encoded
  )
  for (column in encoded) {
    data <- `class<-`(`[[<-`(unclass(data), column, decoded(data[[column]])), oldClass(data))
  }
  data
}

# The values of a data frame or other object, unless its class says that they are no numbers.
values_of_object <- function(x, name) {
  if (is.data.frame(x)) {
    x <- decoded_columns(x)
    usable <- vapply(
      x,
      function(column) is.numeric(column) || is.logical(column) || is.complex(column),
      NA
    )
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

is_finite_throughout <- function(x) checked(native_is_finite(x))

check_finite <- function(x, name) {
  if (!is_finite_throughout(x)) abort_input(name, " has missing or infinite values")
}

# Names the first cell of a matrix that is not finite.
check_cells <- function(x) {
  if (if (is.complex(x)) all(is.finite(x)) else is_finite_throughout(x)) {
    return(invisible())
  }
  x <- on_host(x)
  place <- arrayInd(which.min(is.finite(x)), dim(x))
  abort_input(
    "`x` must be finite, but has ",
    format(x[place]),
    " in row ",
    describe_place(place[1L], rownames(x)),
    ", column ",
    describe_place(place[2L], colnames(x)),
    fields = list(argument = "x", places = as.vector(place))
  )
}

check_square <- function(x, least = 1L) {
  if (nrow(x) != ncol(x) || nrow(x) < least) {
    abort_argument(
      "x",
      "must be square",
      if (least) " and not empty",
      ", but is ",
      describe_shape(x)
    )
  }
  x
}

check_not_empty <- function(x) {
  if (!length(x)) {
    abort_argument("x", "must have rows and columns, but is ", describe_shape(x))
  }
  x
}

# A number from 1 to `most`, which `limit` describes. R drops its fraction.
check_order <- function(x, name, most, limit = NULL) {
  expected <- paste0(
    "a number from 1",
    if (length(limit)) paste0(" to ", most, ", to suit ", limit)
  )
  trunc(check_number(x, name, is.finite(x) && x >= 1 && trunc(x) <= most, expected))
}

refuse_linpack <- function(is_given) {
  if (is_given) abort_argument("LINPACK", "is defunct, as it is in base R")
}

check_flag <- function(x, name) {
  if (is.logical(x) && length(x) == 1L && !is.na(x)) {
    return(x)
  }
  if (!is_number_storage(x) || is_encoded(x) || length(x) != 1L || is.na(x)) {
    abort_argument(name, "must be TRUE or FALSE")
  }
  as.logical(x)
}

# Whether float32 is allowed, by the caller or by a gpuMatrix among the operands.
allows_single <- function(flag, a = NULL, b = NULL) {
  check_flag(flag, "useSingle") || (is.object(a) && is_single(a)) || (is.object(b) && is_single(b))
}

check_number <- function(x, name, valid = x >= 0, expected = "a number that is not negative") {
  if (is_encoded(x)) {
    abort_argument(name, "must be an ordinary number, not of class ", class(x)[1])
  }
  if (!is.numeric(x) || length(x) != 1L || is.na(x) || !valid) {
    abort_argument(name, "must be ", expected)
  }
  as.double(x)
}

check_count <- function(x, name, least = 1L) {
  as.integer(check_number(
    x,
    name,
    x >= least && x <= .Machine$integer.max && x == round(x),
    paste("a whole number of at least", least)
  ))
}

# The choice that `x` names or begins. `aliases` maps other names to choices.
match_choice <- function(x, name, choices, aliases = character()) {
  if (is.character(x) && length(x) == 1L && !is.na(x) && nzchar(x)) {
    if (!is.na(found <- match(x, choices))) {
      return(choices[found])
    }
    spellings <- c(choices, names(aliases))
    hits <- if (x %in% spellings) spellings == x else startsWith(spellings, x)
    found <- unique(c(choices, aliases)[hits])
    if (length(found) == 1L) {
      return(found)
    }
  }
  abort_argument(
    name,
    "must be one of ",
    toString(dQuote(choices, FALSE)),
    fields = list(choices = choices)
  )
}

check_has_response <- function(formula) {
  if (length(formula) != 3L) abort_argument("formula", "must have a response")
}

is_numeric_response <- function(y) is_number_storage(y) && !is.factor(y)

describe_shape <- function(x) {
  if (length(dim(x)) == 2L) paste(dim(x), collapse = " x ") else paste("of length", length(x))
}

`%or%` <- function(x, otherwise) if (is.null(x)) otherwise else x

# The values that a class calls missing, as SPSS's declared codes are, made NA. So are those of each
# column of a data frame.
with_declared_na <- function(x) {
  if (is.data.frame(x)) {
    columns <- unclass(x)
    columns[] <- lapply(columns, with_declared_na)
    return(`oldClass<-`(columns, oldClass(x)))
  }
  if (!is.object(x) || !is.atomic(x) || is.factor(x) || isS4(x) || is_encoded(x)) {
    return(x)
  }
  bare <- unclass(x)
  is_declared <- is.na(x)
  declared <- if (length(is_declared) == length(bare)) which(is_declared & !is.na(bare))
  if (length(declared)) `oldClass<-`(replace(bare, declared, NA), oldClass(x)) else x
}
