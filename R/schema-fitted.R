# Gives new data the types and levels that a fit's data had.

# The stored types of a fit, with the kinds and forms that their examples have today.
renewed_types <- function(types) {
  renew <- function(type) {
    if (is.null(type$example)) {
      type
    } else {
      replace(type, c("kind", "form"), new_type(type$example)[1:2])
    }
  }
  lapply(types, lapply, renew)
}

in_fitted_types <- function(values, schema, stage) {
  types <- schema$fixed[[stage]][names(values)]
  has_clocks <- function(types) any(unlist(lapply(types$file, `[[`, "is_clock")))
  for (k in which(lengths(types) > 0L)) {
    x <- values[[k]]
    if (stage == "data" && inherits(x, "POSIXct") && types[[k]]$kind == "time") {
      zones <- c(c(attr(types[[k]]$example, "tzone"), "")[1], c(attr(x, "tzone"), "")[1])
      is_clock <- zones == "UTC" & c(has_clocks(schema$fixed), has_clocks(schema$types))
      x <- if (any(is_clock) && zones[1] != zones[2]) with_same_clock(x, zones[1]) else x
    }
    # A term's labels are matched with the fit's levels later.
    if (stage == "data" || !is.factor(x) && !is.character(x)) {
      values[[k]] <- as_fitted(x, types[[k]], names(values)[k], stage == "terms")
    }
  }
  values
}

# The times at which clocks in another zone show what they do here.
with_same_clock <- function(x, zone) {
  clock <- unclass(as.POSIXlt(x))
  ISOdatetime(clock$year + 1900, clock$mon + 1, clock$mday, clock$hour, clock$min, 0, zone) +
    clock$sec
}

# `x` in the type that a fit's column or term had. Other readers choose other types for the same
# file, so this also converts from text and to it. What cannot be converted is left as it is, for
# the terms to deal with, unless this `is_term`.
as_fitted <- function(x, type, name, is_term) {
  own <- type_of(x)
  if (own$blank || identical(own$form, type$form)) {
    return(if (own$blank) cast(x, type) else x)
  }
  converted <- if (type$kind %in% c("text", "factor")) {
    if (is_term) as.character(x) else as_fitted_labels(x, type, name)
  } else if (own$kind %in% c("text", "factor")) {
    read <- read_text(as.character(x), type)
    if (!is.null(read)) as_fitted(read, type, name, is_term)
  } else {
    as_fitted_numbers(x, own, type)
  }
  if (is.null(converted) && is_term) {
    abort_input("`", name, "` was fitted as ", describe_type(type), ", but is ", describe_type(own))
  }
  converted %or% x
}

as_fitted_numbers <- function(x, own, type) {
  if (own$kind == "time" && type$kind == "date") {
    return(.Date(as.double(x) / 86400))
  }
  if (own$kind %in% c("integer", "double") && type$kind %in% c("logical", "integer")) {
    narrow <- suppressWarnings(`storage.mode<-`(x, type$kind))
    is_exact <- identical(is.na(narrow), is.na(x)) && all(narrow == x, na.rm = TRUE)
    return(
      if (is_exact) {
        narrow
      } else if (type$kind == "integer") {
        x
      }
    )
  }
  joined <- join_types(type, own)
  if (identical(joined$kind, type$kind) || own$kind == "integer64") {
    cast(x, if (own$kind == "integer64") joined %or% own else type)
  }
}

as_fitted_labels <- function(x, type, name) {
  labels <- union(type$labels, levels(type$example))
  text <- as.character(x)
  if (is.logical(x) || is_plain(x)) {
    # read.csv() makes TRUE of "T", and 7 of "007".
    meanings <- suppressWarnings(if (is.logical(x)) as.logical(labels) else as.double(labels))
    found <- match(x, meanings, incomparables = NA)
    is_unclear <- meanings[found] %in% stats::na.omit(meanings[duplicated(meanings)])
    if (any(is_unclear | (is.logical(x) & is.na(found) & !is.na(x)))) {
      abort_input("`", name, "` was fitted as text, but is ", typeof(x), ". Read it as text")
    }
    text[!is.na(found)] <- labels[found[!is.na(found)]]
  }
  if (length(labels) && !"" %in% labels) {
    text[which(text == "")] <- NA
  }
  if (type$kind == "text") {
    return(text)
  }
  levels <- union(levels(type$example), text[!is.na(text)])
  factor(text, levels, exclude = NULL, ordered = is.ordered(type$example))
}

# The numbers, logicals or ISO dates and times that some text spells, or NULL.
read_text <- function(text, type) {
  text[which(text == "")] <- NA
  values <- if (type$kind == "logical") {
    as.logical(text)
  } else if (type$kind %in% c("integer", "double")) {
    suppressWarnings(as.double(text))
  } else if (type$kind %in% c("date", "time")) {
    read_times(text, c(attr(type$example, "tzone"), if (type$kind == "date") "UTC", "")[1])
  }
  if (!is.null(values) && identical(is.na(values), is.na(text))) values
}

read_times <- function(text, zone) {
  pattern <- paste0(
    "^(\\d{4}-\\d\\d?-\\d\\d?)",
    "(?:[ T](\\d\\d:\\d\\d:\\d\\d(?:[.]\\d+)?))?",
    " ?(Z|[+-]\\d\\d(?::?\\d\\d)?)?$"
  )
  text[!grepl(pattern, text, perl = TRUE, useBytes = TRUE)] <- NA
  part <- function(number) sub(pattern, number, text, perl = TRUE)
  clock <- paste(part("\\1"), sub("^$", "00:00:00", part("\\2")))
  shift <- substr(paste0(sub("Z", "+", sub(":", "", part("\\3"))), "0000"), 1L, 5L)
  times <- as.POSIXct(clock, zone, "%Y-%m-%d %H:%M:%OS")
  shifted <- which(nzchar(part("\\3")) & !is.na(text))
  times[shifted] <- as.POSIXct(paste(clock, shift)[shifted], zone, "%Y-%m-%d %H:%M:%OS %z")
  times
}
