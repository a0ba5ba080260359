# Tells errors that come from a lack of memory or time from those that come from the input. None of
# this may use a regular expression: R's engine ends the process when it cannot allocate.

# Sets the reserve of memory aside, and gives the calling handler that spends it. That must see an
# error before any other handler of ours does.
memory_handler <- function() {
  native_hold_reserve()
  raise_memory_error
}

raise_memory_error <- function(error) {
  # Even loading the next function takes memory, which there may be none of.
  .Call(wrap__native_release_reserve)
  if (!inherits(error, "gpurs_error") && is_memory_error(error)) {
    abort("memory", "there is too little free memory: ", conditionMessage(error))
  }
}

# The text of a C format, in the pieces that lie around its conversions.
literal_parts <- function(template) {
  parts <- strsplit(template, "%", fixed = TRUE)[[1]]
  after_conversion <- function(part) {
    is_letter <- strsplit(part, "", fixed = TRUE)[[1]] %in% letters
    substring(part, match(TRUE, is_letter & !c(is_letter[-1], FALSE), 0L) + 1L)
  }
  c(parts[1], vapply(parts[-1], after_conversion, "", USE.NAMES = FALSE))
}

# Whether R itself gave one of these messages, in any language. Most have no class to go by.
has_r_message <- function(error, templates) {
  has <- function(part) grepl(part, conditionMessage(error), fixed = TRUE, useBytes = TRUE)
  matches <- function(template) all(vapply(literal_parts(template), has, NA))
  any(vapply(unique(c(templates, gettext(templates, domain = "R"))), matches, NA))
}

# A translation is found only under the exact format, which varies with the version of R.
is_memory_error <- function(error) {
  sizes <- c("%0.1f Gb", "%0.1f Mb", "%0.f Kb", "%0.f Tb", "%0.1f %s", "%0.f %s")
  has_r_message(
    error,
    c(
      paste("cannot allocate vector of size", sizes),
      paste("cannot allocate memory block of size", sizes),
      paste0(c("", "vector ", "cons "), "memory exhausted (limit reached?)"),
      paste0(c("", "vector ", "cons "), "memory exhausted"),
      "vector memory limit of %0.1f %s reached, see mem.maxVSize()",
      "cons memory limit of %llu nodes reached, see mem.maxNSize()",
      "vector size specified is too large",
      "could not allocate memory",
      "cannot allocate memory",
      "Failed to allocate",
      "Unable to allocate",
      "could not be memory mapped",
      "failed to map segment from shared object"
    )
  )
}

# Whether an error that has passed memory_handler() says that memory or time ran out.
is_exhaustion <- function(error) inherits(error, "gpurs_error_memory") || is_time_limit(error)

is_time_limit <- function(error) {
  limits <- paste0("reached ", c("elapsed", "CPU", "session elapsed", "session CPU"), " time limit")
  has_r_message(error, limits)
}

# The value of `expr`, or else `otherwise(error)`.
unless_failing <- function(expr, otherwise) {
  tryCatch(withCallingHandlers(expr, error = memory_handler()), error = function(error) {
    if (is_exhaustion(error)) stop(error) else otherwise(error)
  })
}

# Gives the errors of R's formula machinery and of families our class.
as_input_error <- function(expr) {
  withCallingHandlers(withCallingHandlers(expr, error = memory_handler()), error = function(error) {
    if (inherits(error, c("simpleError", "subscriptOutOfBoundsError")) && !is_exhaustion(error)) {
      abort_input(conditionMessage(error))
    }
  })
}

# Gives an error of the library that reads a source our class. `what` introduces its message.
as_reader_error <- function(what, expr) {
  unless_failing(expr, function(error) {
    if (inherits(error, "gpurs_error")) {
      stop(error)
    } else {
      abort_input(what, ": ", conditionMessage(error))
    }
  })
}
