# How a CSV file is laid out, from its first records. It does not depend on the size of a chunk.
#
# A layout has the number of `leading` records, which are a title and a header, the `width` of a
# record, the `settings` with which every excerpt is parsed, and the `columns` that fread() would
# give: the `name`, `position` and declared `class` of each.

# fread learns a layout from this many records, and may guess wrongly from fewer.
layout_records <- 100

column_settings <- c("select", "drop", "colClasses", "col.names", "check.names")

csv_layout <- function(reader) {
  settings <- reader$settings
  records <- first_records(reader)
  place <- sprintf("%s, lines 1 to %.0f", reader$name, max(records$line))
  at_place(place, {
    settings$dec <- settings$dec %or% decimal_mark(records$text)
    skipped <- skipped_records(records, settings)
    text <- utils::head(records$text[seq_along(records$text) > skipped], layout_records + 1)
    plain <- settings[setdiff(names(settings), c(column_settings, "skip", "comment.char"))]
    head <- parse_head(reader, text, plain)
    before <- length(head$text) - nrow(head$chunk)
    has_header <- !isFALSE(settings$header) && before > 0
    may_be_data <- !has_header ||
      !is.null(settings$col.names) ||
      count_numbers(names(head$chunk))$numbers > 0
    if (before > has_header && is.null(settings$skip) && may_be_data) {
      abort_input(
        sprintf("the lines up to line %.0f ", records$line[skipped + before]),
        "differ in their number of fields. If they are a title, give `skip`. ",
        "If the rows end in a separator that the header lacks, give `fill = TRUE`",
        comment_advice(text[seq_len(before)])
      )
    }
    plain[c("sep", "header")] <- list(head$separator, TRUE)
    list(
      leading = skipped + before,
      width = ncol(head$chunk),
      settings = plain,
      columns = chosen_columns(reader, head, settings)
    )
  })
}

# The `text` and the `line` of the first thousand records or so.
first_records <- function(reader) {
  skip <- if (is.numeric(reader$settings$skip)) reader$settings$skip else 0
  at_place(reader$name, {
    open_records(reader, reader$settings$sep)
    on.exit(close_records(reader))
    start_excerpt(reader, reader$space$scratch, 2^20, layout_records + 1 + skip)
    count <- finish_excerpt(reader)$records
    if (any(readBin(reader$path, "raw", 1000L) == 0L)) {
      abort_input("it is not plain text. Save it as UTF-8, and compress it only with gzip")
    }
  })
  if (count == 0) {
    abort_input(reader$name, " is empty")
  }
  numbers <- seq_len(if (is.character(reader$settings$skip)) count else min(count, 1000 + skip))
  text <- record_texts(reader, numbers, reader$path)
  if (count == 1 && grepl("\r[^\r]", text, useBytes = TRUE)) {
    abort_input("in ", reader$name, ": its lines must end in LF or CRLF")
  }
  list(text = text, line = checked(native_csv_records(reader$handle, numbers))$line)
}

# The records that `skip` passes over. Without it, those of a title that a spreadsheet has padded
# with separators, which fread would take for the header.
skipped_records <- function(records, settings) {
  skip <- settings$skip
  if (is.character(skip)) {
    found <- grep(skip, records$text, fixed = TRUE, useBytes = TRUE)
    if (!length(found)) {
      abort_input("none of them has the text that `skip` gives")
    }
    return(found[1] - 1L)
  }
  if (!is.null(skip) || isFALSE(settings$header)) {
    return(sum(records$line <= skip))
  }
  title <- "^(\"[^\"]*\"|[^,;\t]*)[,;\t]+\r?$"
  match(FALSE, grepl(title, records$text, perl = TRUE, useBytes = TRUE), 1L) - 1L
}

decimal_mark <- function(lines) {
  has <- function(pattern) grepl(pattern, lines, perl = TRUE, useBytes = TRUE)
  has_field <- function(mark) {
    any(has(";") & has(paste0("(^|;)[\" -]*[0-9]+", mark, "[0-9]+[\" \r]*(;|$)")))
  }
  if (
    sum(has(";")) > length(lines) / 2 && !has_field("[.]") && (has_field(",") || !any(has(",")))
  ) {
    ","
  } else {
    "."
  }
}

parse_text <- function(reader, text, settings) {
  writeLines(text, reader$space$scratch, useBytes = TRUE)
  run_fread(reader$space$scratch, settings)
}

# Parses as many of the first records as are sound. The damage is met again later, when the layout
# is known and its line can be named. Gives the `chunk`, its `text`, the `separator`, and whether
# it `has_row_names`.
parse_head <- function(reader, text, settings) {
  if (!length(text)) {
    abort_input("no line is left after those that `skip` passes over")
  }
  repeat {
    head <- c(parse_text(reader, text, settings), list(text = text))
    before <- length(text) - nrow(head$chunk)
    head$separator <- settings$sep %or%
      found_separator(reader, head, text[max(1L, before)], settings)
    head <- with_row_names(reader, head, settings)
    if (head$has_row_names || !length(head$warnings) || length(text) == 1L) {
      return(head)
    }
    text <- text[seq_len(ceiling(length(text) / 2))]
  }
}

# fread does not say which separator it chose, so this finds the one that gives the same columns.
found_separator <- function(reader, head, header, settings) {
  marks_in <- function(text) {
    Filter(
      function(mark) grepl(mark, text, fixed = TRUE, useBytes = TRUE),
      c(",", "\t", "|", ";", " ", ":")
    )
  }
  marks <- marks_in(if (length(marks_in(header))) header else utils::tail(head$text, 1L))
  gives_same <- function(mark) {
    settings$sep <- mark
    again <- unless_failing(parse_text(reader, head$text, settings)$chunk, function(error) NULL)
    identical(dimnames(again), dimnames(head$chunk))
  }
  # A file of one column has none, which a control character stands for.
  if (ncol(head$chunk) > 1L) c(Find(gives_same, marks[-length(marks)]), rev(marks))[1] else "\037"
}

# write.table() gives row names no field in the header. Told that there is a header, fread then
# takes the first row for it. Left to itself, it adds a name and warns.
with_row_names <- function(reader, head, settings) {
  head$has_row_names <- FALSE
  is_row <- count_numbers(names(head$chunk))$numbers > 0 &&
    length(head$text) > nrow(head$chunk) + 1L
  if (!is_row && !(identical(settings$header, "auto") && length(head$warnings))) {
    return(head)
  }
  settings$header <- "auto"
  again <- parse_text(reader, head$text, settings)
  chunk <- again$chunk
  header <- head$text[length(head$text) - nrow(chunk)]
  is_sound <- length(again$warnings) == 1L &&
    isTRUE(count_fields(header, head$separator, settings$quote) == ncol(chunk) - 1L) &&
    identical(names(chunk)[1], "V1") &&
    !anyDuplicated(chunk[[1]]) &&
    !all(is.na(chunk[[ncol(chunk)]]))
  if (is_sound) replace(head, c("chunk", "warnings", "has_row_names"), c(again, TRUE)) else head
}

count_fields <- function(records, separator, quote) {
  count <- function(record) {
    text <- textConnection(record, encoding = "bytes")
    on.exit(close(text))
    counts <- suppressWarnings(
      utils::count.fields(text, if (separator == " ") "" else separator, quote, comment.char = "")
    )
    counts[length(counts)][1]
  }
  vapply(
    records,
    function(record) unless_failing(count(record), function(error) NA),
    1L,
    USE.NAMES = FALSE
  )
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
  positions <- if (is.null(select)) {
    seq_along(names)
  } else {
    selected$position %or% column_positions(select, names)
  }
  classes <- rep(NA_character_, length(names))
  for (declared in list(declared_classes(settings$colClasses, names), selected)) {
    # As fread does, a vector without names goes with the selected columns if it has their number.
    if (
      !is.list(settings$colClasses) &&
        is.null(names(settings$colClasses)) &&
        length(settings$colClasses) == length(positions)
    ) {
      declared <- list(position = positions, class = settings$colClasses)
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
    settings$header <- if (head$has_row_names) "auto" else settings$header
    parsed <- parse_text(reader, head$text, settings)
    problems <- setdiff(parsed$warnings, head$warnings)
    if (length(problems) || ncol(parsed$chunk) != length(positions)) {
      abort_input(toString(paste0("`", given, "`")), " cannot be honoured. ", problems[1])
    }
    names[positions] <- names(parsed$chunk)
  } else if (head$has_row_names) {
    positions <- positions[-1]
  }
  names <- as_written(names, settings, TRUE)
  list(name = names[positions], position = positions, class = classes[positions])
}
