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
  encoded <- which(vapply(data, is_encoded, NA))
  for (column in if (isTRUE(names)) encoded else encoded[names(data)[encoded] %in% names]) {
    data <- `class<-`(`[[<-`(unclass(data), column, decoded(data[[column]])), oldClass(data))
  }
  data
}

is_finite_throughout <- function(x) checked(native_is_finite(x))

check_finite <- function(x, name) {
  if (!is_finite_throughout(x)) abort_input(name, " has missing or infinite values")
}

is_flag <- function(x) is.logical(x) && length(x) == 1L && !is.na(x)

check_flag <- function(x, name) {
  if (is_flag(x)) {
    return(x)
  }
  if (!is_number_storage(x) || is_encoded(x) || length(x) != 1L || is.na(x)) {
    abort_argument(name, "must be TRUE or FALSE")
  }
  as.logical(x)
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
  listed <- toString(dQuote(choices, FALSE))
  abort_argument(name, "must be one of ", listed, fields = list(choices = choices))
}

check_has_response <- function(formula) {
  if (length(formula) != 3L) abort_argument("formula", "must have a response")
}

is_numeric_response <- function(y) is_number_storage(y) && !is.factor(y)

shape_names <- c("dim", "dimnames", "names")

# Adds those of the attributes `kept` that do not describe a shape.
with_other_attributes <- function(x, kept) {
  for (name in names(kept)[!names(kept) %in% shape_names]) {
    attr(x, name) <- kept[[name]]
  }
  x
}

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
