# The type of a column, the type that holds the values of two, and conversion to it.
#
# A type has a `kind`, a `form` that is identical for columns that need no conversion, and an
# `example` without rows. It is `blank` if only missing values have been seen, which tell nothing.

# Each of these holds the values of those before it, as in c().
plain_kinds <- c("logical", "integer", "integer64", "double", "text")

time_units <- c("secs", "mins", "hours", "days", "weeks")

kind_of <- function(x) {
  classes <- setdiff(oldClass(x), c("AsIs", "matrix"))
  if (!length(classes)) {
    return(if (is.character(x)) "text" else typeof(x))
  }
  known <- c(factor = "factor", duration = "difftime", date = "Date", time = "POSIXct")
  known <- c(known, integer64 = "integer64")
  # As in lm(), a class of numbers that has no unit, such as one with labels, is just numbers.
  is_number <- is.numeric(x) && is.null(attr(x, "units"))
  other <- if (is_number) typeof(x) else paste(c(classes[1], attr(x, "units")), collapse = " ")
  c(names(known)[known %in% classes], other)[1]
}

new_type <- function(example, blank = FALSE) {
  kind <- kind_of(example)
  detail <- switch(
    kind,
    factor = list(levels(example), is.ordered(example)),
    duration = units(example),
    time = c(attr(example, "tzone"), "")[1],
    date = typeof(example)
  )
  list(kind = kind, form = list(kind, NCOL(example), detail), example = example, blank = blank)
}

type_of <- function(x) {
  type <- new_type(unname(rows_of(x, 0L)), is_blank(x))
  if (is.factor(x)) {
    type$order <- new_level_order(levels(x))
  }
  type
}

types_of_kind <- function(types, kind) Filter(function(type) type$kind == kind, types)

# The narrowest type that holds the values of both, or NULL if there is none.
join_types <- function(a, b) {
  if (a$blank || b$blank) {
    return(if (a$blank && (!b$blank || a$kind == "logical")) b else a)
  }
  kinds <- c(a$kind, b$kind)
  if (NCOL(a$example) != NCOL(b$example)) {
    return(NULL)
  }
  if (kinds[1] != kinds[2]) {
    ranks <- match(kinds, if (all(kinds %in% plain_kinds)) plain_kinds else c("date", "time"))
    if (anyNA(ranks)) {
      return(NULL)
    }
    return(`[[<-`(list(a, b)[[which.max(ranks)]], "is_mixed", TRUE))
  }
  a$is_mixed <- c(a$is_mixed, b$is_mixed)[1]
  switch(
    a$kind,
    factor = join_factor_types(a, b),
    # R gives a time difference the largest unit that its shortest value reaches.
    duration = list(a, b)[[which.min(match(c(units(a$example), units(b$example)), time_units))]],
    date = if (is.integer(a$example) && is.double(b$example)) b else a,
    a
  )
}

# The same for a column that is parsed from text. Whatever is not all of one kind stays text.
join_parsed_types <- function(a, b) {
  kinds <- c(a$kind, b$kind)
  is_logical <- kinds == "logical" & !c(isTRUE(a$is_01), isTRUE(b$is_01))
  quoted <- union(a$quoted, b$quoted)
  # A quoted NA is missing among logicals, but text among numbers and dates.
  has_text <- any(is_logical & !c(a$blank, b$blank)) || any(nzchar(quoted))
  joined <- if (!has_text || all(is_logical | kinds == "text")) join_types(a, b)
  joined <- joined %or% list(a, b)[kinds == "text"][1][[1]] %or% new_type(character())
  joined[c("place", "is_parsed", "is_mixed")] <- list(joined$place %or% a$place, TRUE, FALSE)
  joined$is_guessed <- !isFALSE(b$is_guessed)
  joined$is_clock <- any(a$is_clock, b$is_clock)
  `[[<-`(joined, "quoted", if (joined$blank) quoted)
}

join_factor_types <- function(a, b) {
  if (is.ordered(a$example) != is.ordered(b$example)) {
    return(NULL)
  }
  order <- join_level_orders(a$order, b$order)
  for (type in list(a, b)) {
    if (identical(levels(type$example), order$levels)) {
      return(`[[<-`(type, "order", order))
    }
  }
  example <- structure(integer(), levels = order$levels, class = class(a$example))
  c(new_type(example), list(order = order, place = a$place))
}

describe_type <- function(type) {
  width <- NCOL(type$example)
  paste0(
    if (is.ordered(type$example)) "ordered ",
    if (type$kind == "double") "numeric" else type$kind,
    if (width != 1L) paste(" of", width, "columns")
  )
}

# `x` in a type that holds its own.
cast <- function(x, type) {
  example <- type$example
  if (is_blank(x)) {
    return(rows_of(example, rep(NA_integer_, NROW(x))))
  }
  switch(
    type$kind,
    factor = `attributes<-`(match(levels(x), levels(example))[unclass(x)], attributes(example)),
    duration = `units<-`(x, units(example)),
    time = .POSIXct(as.double(x) * if (inherits(x, "Date")) 86400 else 1, attr(example, "tzone")),
    date = if (is.integer(example)) x else .Date(as.double(x)),
    integer64 = bit64::as.integer64(x),
    if (type$kind %in% plain_kinds) `storage.mode<-`(decoded(x), typeof(example)) else x
  )
}

# Columns in the `types` of their names.
in_types <- function(columns, types) {
  recast <- function(x, type) if (identical(type_of(x)$form, type$form)) x else cast(x, type)
  Map(recast, columns, types[names(columns)])
}

# Whether results computed from a column of the type `old` are wrong once it has the type `new`.
# A column that `is_bare` enters the model as it is, and no function has seen it.
invalidates <- function(old, new, is_bare) {
  if (identical(old$form, new$form)) {
    return(FALSE)
  }
  if (old$kind == new$kind && old$kind %in% c("factor", "distinct")) {
    return(!is_bare && !keeps_codes(old$levels %or% levels(old$example), new))
  }
  is_number <- old$kind %in% c("integer", "integer64") && new$kind == "double"
  # In a file, a quoted empty field is missing unless its column is text.
  !is_bare || !(is_number || (old$blank && !(length(old$quoted) && new$kind == "text")))
}

keeps_codes <- function(levels, new) {
  identical(levels, (new$levels %or% levels(new$example))[seq_along(levels)])
}

# A column that is now text and now numbers has lost how those were written.
check_spelling <- function(text, name) {
  text <- unique(text)
  for (read in list(as.logical, as.double)) {
    for (lost in text[which(as.character(suppressWarnings(read(text))) != text)]) {
      abort_input(
        sprintf("`%s` has the text %s, but is not text in other chunks, ", name, quote_text(lost)),
        sprintf("where that cannot be told from %s. Make it text in all", read(lost))
      )
    }
  }
}
