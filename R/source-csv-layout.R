# How a CSV file is laid out, as fread finds it in the first records.
#
# A layout has the number of `leading` records, which are a title and a header, and the `width` of a
# record. It has the `settings` with which every excerpt is parsed, a `header` for them, and the
# `opening` records of the data. Its `columns` have a `name`, a `position` and a declared `class`.

# fread learns a layout from this many records, and may guess wrongly from fewer.
layout_records <- 100

column_settings <- c("select", "drop", "colClasses", "col.names", "check.names")

csv_settings <- function(source) {
  given <- source$settings
  given$nThread <- if (isTRUE(source$is_forked)) 1L else given$nThread
  threads <- checked(native_settings())$threads
  defaults <- list(header = TRUE, quote = "\"", na.strings = c("NA", ""), integer64 = "double")
  # fread's threads wait for each other, so one that shares its core with the cutting delays all.
  defaults[c("nThread", "showProgress")] <- list(min(threads, max(8, floor(0.75 * threads))), FALSE)
  # These spellings ask for what happens anyway when the argument is not given.
  is_auto <- names(given) %in% c("sep", "dec", "skip") & given %in% c("auto", "__auto__")
  c(given[!is_auto], defaults[setdiff(names(defaults), names(given))])
}

csv_layout <- function(reader, records) {
  settings <- reader$settings
  at_place(sprintf("%s, lines 1 to %.0f", reader$name, max(records$line)), {
    skipped <- skipped_records(reader, records)
    text <- utils::head(records$text[seq_along(records$text) > skipped], layout_records + 1)
    head <- with_decimal_mark(reader, text)
    before <- length(head$text) - nrow(head$chunk)
    has_header <- !isFALSE(settings$header) && before > 0
    may_be_data <- !has_header || !is.null(settings$col.names) || has_number(names(head$chunk))
    if (before > has_header && is.null(settings$skip) && may_be_data) {
      abort_input(
        sprintf("the lines up to line %.0f differ ", records$line[skipped + before]),
        "in their number of fields. If they are a title, give `skip`. ",
        "If the rows end in a separator that the header lacks, give `fill = TRUE`. ",
        "If they begin with row names, give `skip = 1`, `header = FALSE` and `col.names`",
        comment_advice(text[seq_len(before)])
      )
    }
    lapply(head$warnings, warn_as_fread, reader, reader$name)
    list(
      leading = skipped + before,
      width = ncol(head$chunk),
      settings = replace(head$settings, "header", TRUE),
      # The names are not used, so a record of data will do.
      header = head$text[before + (!has_header || head$has_row_names)],
      opening = utils::tail(head$text, nrow(head$chunk)),
      columns = chosen_columns(reader, head, settings)
    )
  })
}

# The records that `skip` passes over. Without it, those of a title that a spreadsheet has padded
# with separators, which have only a first field. fread would take one for the header.
skipped_records <- function(reader, records) {
  skip <- reader$settings$skip
  if (is.character(skip)) {
    found <- grep(skip, records$text, fixed = TRUE, useBytes = TRUE)
    if (length(found)) return(found[1] - 1L) else abort_input("none has the text that `skip` gives")
  }
  if (!is.null(skip) || isFALSE(reader$settings$header)) {
    return(sum(records$line <= skip))
  }
  is_header <- function(text) {
    fields <- parse_text(reader, text, list(header = FALSE, na.strings = ""))$chunk
    length(fields) < 2L || !all(is.na(fields[-1]))
  }
  Position(is_header, records$text, nomatch = 1L) - 1L
}

parse_text <- function(reader, text, settings) {
  writeLines(text, reader$space$scratch, useBytes = TRUE)
  run_fread(reader$space$scratch, settings)
}

# Parses as many of the first records as are sound. The damage is met again later, when the layout
# is known and its line can be named. Gives the `chunk`, its `text` and its `settings`.
parse_head <- function(reader, text, settings) {
  if (!length(text)) {
    abort_input("no line is left after those that `skip` passes over")
  }
  head <- c(parse_text(reader, text, settings), list(text = text, settings = settings))
  if (length(head$warnings) && length(text) > 1L) {
    return(parse_head(reader, text[seq_len(ceiling(length(text) / 2))], settings))
  }
  head$settings$sep <- settings$sep %or% found_separator(reader, head)
  head
}

# fread does not say which separator it chose, so this finds the one that gives the same columns. A
# file of one column has none, which a control character stands for.
found_separator <- function(reader, head) {
  is_there <- function(mark) {
    grepl(mark, head$text[length(head$text)], fixed = TRUE, useBytes = TRUE)
  }
  marks <- Filter(is_there, c(",", "\t", "|", ";", " ", ":"))
  gives_same <- function(mark) {
    again <- function() parse_text(reader, head$text, c(head$settings, sep = mark))$chunk
    identical(dimnames(unless_failing(again(), function(error) NULL)), dimnames(head$chunk))
  }
  c(if (ncol(head$chunk) > 1L) c(Find(gives_same, marks[-length(marks)]), rev(marks)), "\037")[1]
}

# The head with the decimal mark under which fread finds more numbers. Only a file with semicolons
# may have commas unasked, and one that shows neither mark has them.
with_decimal_mark <- function(reader, text) {
  given <- reader$settings
  given <- given[setdiff(names(given), c(column_settings, "skip", "comment.char"))]
  parse <- function(settings) with_row_names(reader, parse_head(reader, text, settings))
  head <- parse(replace(given, "dec", given$dec %or% "."))
  has_semicolons <- grepl(";", text[length(text)], fixed = TRUE, useBytes = TRUE)
  if (!is.null(given$dec) || !has_semicolons || !identical(given$sep %or% ";", ";")) {
    return(head)
  }
  other <- parse(replace(given, c("sep", "dec"), c(";", ",")))
  count <- function(head) sum(lengths(Filter(is.numeric, head$chunk)))
  gain <- count(other) - count(head) + (count(other) > 0L && head$settings$sep != ";")
  if (head$settings$sep == ";" && gain < 1L) {
    written <- parse_text(reader, head$text, c(head$settings, colClasses = "character"))$chunk
    shows_point <- shows_decimal_point(written[vapply(head$chunk, is.numeric, NA)])
    gain <- !shows_point && !any(grepl(",", head$text, fixed = TRUE, useBytes = TRUE))
  }
  if (gain > 0L && ncol(other$chunk) > 1L) other else head
}

# write.table() gives row names no field in the header. Told that there is a header, fread then
# takes the first row for it. Left to itself, it adds a name and warns. A header may also lack its
# last name, so the first fields must be quoted, or else be no fractions in a file without commas.
with_row_names <- function(reader, head) {
  settings <- replace(head$settings, "header", "auto")
  text <- head$text
  is_short <- length(text) > 1L && !isFALSE(head$settings$header) && !is_filled(settings)
  counts <- if (is_short) count_fields(text[1:2], settings)
  again <- if (isTRUE(diff(counts) == 1L)) parse_text(reader, text, settings)
  first <- again$chunk[1][[1]]
  is_sound <- identical(dim(again$chunk), c(length(text) - 1L, counts[2])) &&
    !anyDuplicated(first) &&
    !all(is.na(again$chunk[[counts[2]]])) &&
    (startsWith(text[2], "\"") || !(is.double(first) || settings$sep %in% c(",", ";")))
  found <- if (is_sound) c(again, list(text = text, settings = settings)) else head
  c(found, has_row_names = is_sound)
}

is_filled <- function(settings) isTRUE(settings$fill > 0)

count_fields <- function(records, settings) {
  count <- function(record) {
    text <- textConnection(record, encoding = "bytes")
    on.exit(close(text))
    counts <- utils::count.fields(text, sub(" ", "", settings$sep), settings$quote, 0, TRUE, "")
    counts[length(counts)][1]
  }
  unname(vapply(records, \(x) unless_failing(suppressWarnings(count(x)), \(error) NA), 1L))
}

# The positions that some names or numbers stand for.
column_positions <- function(which, names) if (is.numeric(which)) which else match(which, names)

# For `colClasses` or `select` in any of their forms, the `class` that each `position` is given.
declared_classes <- function(classes, names) {
  if (is.list(classes)) {
    positions <- lapply(classes, column_positions, names)
    list(position = unlist(positions), class = rep(names(classes), lengths(classes)))
  } else if (!is.null(names(classes))) {
    list(position = match(names(classes), names), class = unname(classes))
  } else if (length(classes)) {
    list(position = seq_along(names), class = rep_len(classes, length(names)))
  }
}

chosen_columns <- function(reader, head, settings) {
  names <- names(head$chunk)
  select <- settings$select
  selected <- if (is.list(select) || !is.null(names(select))) declared_classes(select, names)
  positions <- selected$position %or% column_positions(select %or% seq_along(names), names)
  classes <- rep(NA_character_, length(names))
  given <- settings$colClasses
  for (declared in list(declared_classes(given, names), selected)) {
    # As fread does, a vector without names goes with the selected columns if it has their number.
    if (!is.list(given) && is.null(names(given)) && length(given) == length(positions)) {
      declared <- list(position = positions, class = given)
    }
    known <- declared$position %in% seq_along(names)
    classes[declared$position[known]] <- declared$class[known]
  }
  dropped <- c(column_positions(settings$drop, names), which(classes == "NULL"))
  positions <- setdiff(intersect(positions, seq_along(names)), dropped)

  given <- intersect(column_settings, names(settings))
  if (length(given)) {
    # fread itself judges these arguments, and names the columns.
    settings[c("skip", "comment.char")] <- NULL
    settings[names(head$settings)] <- head$settings
    parsed <- parse_text(reader, head$text, settings)
    problems <- setdiff(parsed$warnings, head$warnings)
    if (length(problems) || ncol(parsed$chunk) != length(positions)) {
      abort_input(quote_names(given), " cannot be honoured. ", problems[1])
    }
    names[positions] <- names(parsed$chunk)
  } else if (head$has_row_names) {
    positions <- positions[-1]
  }
  names <- as_written(names, settings, TRUE)
  list(name = names[positions], position = positions, class = classes[positions])
}
