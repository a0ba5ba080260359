# Gives new data the types and levels that a fit's data had.

# What `add(total, model, values, n)` makes of each chunk of new data in turn, or NULL without rows.
fold_newdata <- function(fit, model, newdata, add) {
  fixed <- fitted_types(fit, model)
  if (!is_chunk_source(newdata)) {
    chunk <- as_input_error(as.data.frame(newdata))
    schema <- new_schema()
    schema$fixed <- fixed
    columns <- chunk_columns(model, schema, chunk, FALSE)
    return(
      if (nrow(chunk)) {
        add(NULL, model, chunk_values(model, schema, columns, nrow(chunk)), nrow(chunk))
      }
    )
  }
  types <- new_schema()$types
  if (!is.function(newdata) && is.null(newdata$transform)) {
    text <- names(Filter(function(type) type$kind == "text", fixed$data))
    types$file[text] <- list(c(new_type(character()), is_vetted = TRUE, is_bare = TRUE))
  } else if (!is.function(newdata) && identical(transform_text(newdata), fit[["transform"]])) {
    types$file <- fixed$file
  }
  read <- function(types, skipped) list(read_source(newdata, model, types, add, fixed))
  read_shares(read, types, fixed)$totals[[1]]
}

# The schema of a fit, where each column also has the `labels` of the terms that use it. A fit in
# the first stored format has no schema, but its terms tell the types of its plain columns.
fitted_types <- function(fit, model) {
  types <- fit[["types"]]
  if (is.null(types)) {
    examples <- list(numeric = double(), logical = logical())
    examples[c("character", "factor", "ordered")] <- list(character())
    classes <- attr(fit$terms, "dataClasses")
    classes <- classes[classes %in% names(examples)]
    types <- list(terms = lapply(stats::setNames(examples[classes], names(classes)), new_type))
    types$data <- types$terms[intersect(names(classes), fit$columns)]
  }
  # Earlier fits name a class of numbers as a kind of its own.
  renew <- function(type) {
    if (is.numeric(type$example)) {
      replace(type, c("kind", "form"), new_type(type$example)[1:2])
    } else {
      type
    }
  }
  types[c("data", "terms")] <- lapply(types[c("data", "terms")], lapply, renew)
  for (term in intersect(names(fit$xlevels), names(model$expressions))) {
    for (name in intersect(free_names(model$expressions[term]), names(types$data))) {
      types$data[[name]]$labels <- union(types$data[[name]]$labels, fit$xlevels[[term]])
    }
  }
  types
}

in_fitted_types <- function(values, schema, stage) {
  types <- schema$fixed[[stage]][names(values)]
  for (k in which(lengths(types) > 0L)) {
    # A term's labels are matched with the fit's levels later.
    if (stage == "data" || !is.factor(values[[k]]) && !is.character(values[[k]])) {
      values[[k]] <- as_fitted(values[[k]], types[[k]], names(values)[k], stage == "terms")
    }
  }
  values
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
    return(
      if (identical(is.na(narrow), is.na(x)) && all(narrow == x, na.rm = TRUE)) {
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

with_fitted_levels <- function(x, levels, name, fit) {
  x <- if (is.factor(x)) x else code_text(as.character(x))
  labels <- levels(x)
  codes <- match(labels, levels)
  if (is.null(fit[["types"]])) {
    # Such a fit has the doubled quotes of its file in its levels.
    codes[is.na(codes)] <- match(gsub("\"", "\"\"", labels[is.na(codes)]), levels)
  }
  is_new <- is.na(codes) & !is.na(labels) & tabulate(x, length(labels)) > 0L
  if (any(is_new)) {
    labels <- toString(encodeString(labels[is_new], quote = "\""), 200)
    abort_input("`", name, "` has new levels that the fit has not seen: ", labels)
  }
  structure(codes[unclass(x)], levels = levels, class = "factor")
}
