# Checks of arguments that several functions share.

is_gpu_matrix <- function(x) isS4(x) && inherits(x, "gpuMatrix")

is_number_storage <- function(x) is.double(x) || is.integer(x) || is.logical(x)

# Whether a vector's storage is not its values: bit64's integers lie in doubles, and the bit
# package's logicals are packed into integers.
is_encoded <- function(x) is.object(x) && inherits(x, c("integer64", "booltype"))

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

# A vector, matrix or gpuMatrix of real numbers, or of complex ones if those are allowed.
as_numbers <- function(x, name, complex = FALSE) {
  if (is.object(x)) {
    if (is_gpu_matrix(x) && !isS4(x@values)) {
      return(x)
    }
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
    x <- decoded(if (is.atomic(x)) x else as_input_error(as.matrix(x)))
  }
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
  if (is.double(x) && is.matrix(x) && !is.object(x)) {
    return(x)
  }
  x <- as_numbers(x, name, complex)
  if (inherits(x, "dist") || length(dim(x)) != 2L) as.matrix(x) else x
}

# Such an argument without the gpuMatrix around it, as the native code takes it.
bare_values <- function(x) if (isS4(x) && !is.atomic(x)) x@values else x

# The same argument as an ordinary R object.
on_host <- function(x) {
  if (!is_gpu_matrix(x)) {
    decoded(x)
  } else if (isS4(x@values)) {
    x@values
  } else {
    as.matrix(x)
  }
}

# A vector that may be on the card, as an ordinary one.
downloaded <- function(x) if (native_is_resident(x)) as.vector(checked(native_download(x))) else x

is_finite_throughout <- function(x) checked(native_is_finite(bare_values(x)))

check_finite <- function(x, name) {
  if (!is_finite_throughout(x)) abort_input(name, " has missing or infinite values")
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
  check_flag(flag, "useSingle") || (isS4(a) && a@single) || (isS4(b) && b@single)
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
