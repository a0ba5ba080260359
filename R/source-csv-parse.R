# Has fread parse an excerpt, into the types that it would give the whole source.

run_fread <- function(path, settings) {
  # fread maps the file and fills its columns, and OpenMP ends R if it cannot start a thread.
  settings$nThread <- checked(native_require(2 * file.size(path), settings$nThread %or% 1L))
  fixed <- list(file = path, data.table = FALSE, blank.lines.skip = TRUE)
  found <- keeping_warnings(as_input_error(do.call(data.table::fread, c(fixed, settings))))
  list(chunk = found$value, warnings = found$warnings)
}

# A file's first warning stands for any later ones.
warn_as_fread <- function(text, reader, place) {
  if (!isTRUE(reader$has_warned)) {
    warn("in ", place, ", fread() says: ", iconv(text, sub = "byte"))
  }
  reader$has_warned <- TRUE
}

# fread learns how a file is quoted from its first lines, and a short excerpt can mislead it. This
# copy begins as the file does, and so is read as the whole would be.
after_opening <- function(reader, excerpt) {
  opening <- reader$layout$opening
  body <- readBin(excerpt$path, "raw", file.size(excerpt$path))[-seq_along(reader$header)]
  lead <- unlist(lapply(paste0(opening, "\n"), charToRaw))
  writeBin(c(reader$header, lead, body), copy <- paste0(excerpt$path, "-copy"))
  c(excerpt, list(copy = copy, lead = length(opening)))
}

# The columns of an excerpt that `which` picks from the reader's. `classes` has NA where fread is to
# choose.
parse_columns <- function(reader, excerpt, which, classes) {
  positions <- reader$columns$position[which]
  settings <- replace(reader$layout$settings, "logical01", FALSE)
  # With `fill`, only all the columns show whether a record is too long.
  settings$select <- if (!is_filled(settings)) positions
  settings$colClasses <- if (!all(is.na(classes))) split(positions, classes)
  parsed <- unless_failing(run_fread(excerpt$copy %or% excerpt$path, settings), function(error) {
    list(chunk = data.frame(), warnings = conditionMessage(error))
  })
  columns <- as.list(parsed$chunk)[if (is_filled(settings)) positions else seq_along(positions)]
  # Late in an excerpt, fread may choose 64-bit integers against its setting.
  is_long <- vapply(columns, inherits, NA, "integer64") & is.na(classes)
  if (any(is_long) && settings$integer64 != "integer64") {
    class <- if (settings$integer64 == "character") "character" else "double"
    return(parse_columns(reader, excerpt, which, replace(classes, is_long, class)))
  }
  is_whole <- all(lengths(columns) == sum(excerpt$lead, excerpt$records))
  if (!is_whole || length(parsed$warnings)) {
    if (is.null(excerpt$lead)) {
      return(parse_columns(reader, after_opening(reader, excerpt), which, classes))
    }
    check_records(reader, excerpt, parsed, is_whole)
  }
  own <- function(x) if (is.null(excerpt$lead)) x else x[excerpt$lead + seq_len(excerpt$records)]
  for (x in as.list(parsed$chunk)[-seq_len(reader$layout$width)]) {
    if (!is_blank(own(x))) abort_width(reader, which.min(is.na(own(x))), "more fields", NULL)
  }
  lapply(columns, \(x) {
    if (is.character(x)) as_written(own(x), settings, excerpt$doubled) else own(x)
  })
}

# fread leaves a doubled quote doubled, and Latin-1 as it is.
as_written <- function(text, settings, has_doubled_quote) {
  if (identical(settings$encoding, "Latin-1")) {
    text <- enc2utf8(text)
  }
  pair <- strrep(settings$quote, 2L)
  rows <- if (has_doubled_quote && nzchar(pair)) grep(pair, text, fixed = TRUE, useBytes = TRUE)
  if (length(rows)) {
    single <- gsub(pair, settings$quote, text[rows], fixed = TRUE, useBytes = TRUE)
    text[rows] <- `Encoding<-`(single, Encoding(text[rows]))
  }
  text
}

# Refuses an excerpt that has lost records or has some of another length. Passes any warning on.
check_records <- function(reader, excerpt, parsed, is_whole) {
  settings <- reader$layout$settings
  width <- reader$layout$width
  # The parser stops at a line of another length, unless that is among the first.
  stopped <- if (!is_whole) min(max(nrow(parsed$chunk) - excerpt$lead, 1), excerpt$records)
  for (from in c(1, stopped)) {
    texts <- record_texts(reader, from:min(excerpt$records, from + layout_records), excerpt$path)
    counts <- count_fields(texts, settings)
    for (odd in which(counts > width | (counts < width & !is_filled(settings)))) {
      fill <- ". If short lines are meant, give `fill = TRUE`"
      fill <- if (counts[odd] < width) fill else ". If the lines before are a title, give `skip`"
      fields <- sprintf("another number of fields, %d for %d,", counts[odd], width)
      abort_width(reader, from + odd - 1, fields, comment_advice(texts[odd]) %or% fill)
    }
  }
  if (!is_whole) {
    report <- c(iconv(parsed$warnings, sub = "byte"), "nothing. Are all quotes whole fields?")[1]
    abort_input("the file may be truncated or damaged. Of these lines, fread() says: ", report)
  }
  warn_as_fread(parsed$warnings[1], reader, excerpt$place)
}

abort_width <- function(reader, number, fields, advice) {
  line <- record_line(reader, number)
  text <- "line %.0f has %s than the header. The file may be truncated or damaged"
  abort_input(sprintf(text, line, fields), advice, fields = list(line = line))
}

# An excerpt as a chunk. It also has the `tallies` of source-csv-misread.R.
csv_chunk <- function(reader, excerpt, request) {
  names <- reader$columns$name
  declared <- reader$columns$class
  parse <- function(which, classes) parse_columns(reader, excerpt, which, classes)
  # What fread calls logical hides its spelling and its quotes, so it is read as text. The next
  # excerpt is then likely to need the same.
  kinds <- ifelse(is.na(declared), request$kinds(make.unique(names)), NA)
  as_text <- kinds %in% c("text", "logical") | declared %in% "factor"
  columns <- parse(TRUE, replace(declared, as_text, "character"))
  spelt <- function(x) read_logicals(x, reader$settings)
  read <- vector("list", length(columns))
  was_logical <- which(kinds %in% "logical")
  read[was_logical] <- lapply(columns[was_logical], spelt)
  other <- was_logical[lengths(read[was_logical]) == 0L]
  columns[other] <- if (length(other)) parse(other, declared[other])
  fresh <- which(is.na(declared) & vapply(columns, is.logical, NA))
  columns[fresh] <- if (length(fresh)) parse(fresh, rep("character", length(fresh)))
  fresh <- is.na(declared) & !as_text & vapply(columns, is.character, NA)
  read[fresh] <- lapply(columns[fresh], spelt)
  names(columns) <- make.unique(names)
  tallies <- lapply(columns[is.na(declared)], tally_numbers, reader, excerpt$place)
  read <- Map(noted_column, columns, read, declared, names, list(reader$settings))
  read <- with_written_times(read, reader, excerpt)
  list(
    data = stats::setNames(lapply(read, `[[`, "values"), names),
    notes = lapply(read, function(column) c(column[-1], is_parsed = TRUE)),
    tallies = tallies,
    names = reader$layout$columns$name,
    place = excerpt$place,
    position = c(reader$number, excerpt$line)
  )
}

# The logical `values` that some text spells, or NULL. A missing value that is `quoted` counts as
# text if the column proves to be anything else.
read_logicals <- function(text, settings) {
  true <- c("TRUE", "True", "true", if (isTRUE(settings$logicalYN)) "Y")
  false <- c("FALSE", "False", "false", if (isTRUE(settings$logicalYN)) "N")
  codes <- code_text(text)
  words <- levels(codes)
  quoted <- intersect(words, c("", settings$na.strings))
  if (all(words %in% c(true, false, quoted, NA))) {
    values <- ifelse(words %in% c(true, false), words %in% true, NA)[codes]
    list(values = values, quoted = quoted, blank = all(words %in% c(quoted, NA)))
  }
}

# A column's `values`, and after them the notes on its type. One of numbers is that even if they are
# all NaN.
noted_column <- function(x, logicals, declared, name, settings) {
  kinds <- c(logical = "logical", integer = "integer", numeric = "double", double = "double")
  # Late in an excerpt, fread gives up a declared class without a word.
  if (declared %in% names(kinds) && typeof(x) != kinds[[declared]]) {
    abort_input("`", name, "` is declared ", declared, ", but has other values")
  }
  is_01 <- isTRUE(settings$logical01) && is.na(declared) && is.integer(x) && !is.object(x)
  if (declared %in% "factor") {
    list(values = factor(x, sort(unique(x), method = "radix")), rule = "bytes")
  } else if (is_01 && all(x %in% c(0:1, NA))) {
    list(values = as.logical(x), is_01 = TRUE)
  } else {
    logicals %or% list(values = x, blank = FALSE, is_guessed = is.na(declared))
  }
}

# fread reads a year of any length, and a time without a zone as one in UTC. The text tells more.
with_written_times <- function(read, reader, excerpt) {
  written <- function(k) parse_columns(reader, excerpt, k, "character")[[1]]
  for (k in which(vapply(read, \(column) inherits(column$values, c("Date", "POSIXct")), NA))) {
    x <- read[[k]]$values
    least <- x[checked(native_notable_rows(list(x)))[1]]
    if (isTRUE(as.POSIXlt(least)$year + 1900 < 1000)) {
      check_years(written(k), names(read)[k], reader)
    }
    if (inherits(x, "POSIXct") && !is.na(least)) {
      key <- paste("is_clock", k)
      reader[[key]] <- reader[[key]] %or% is_clock_reading(reader, excerpt, k, which.min(is.na(x)))
      read[[k]]$is_clock <- reader[[key]]
    }
  }
  read
}

is_clock_reading <- function(reader, excerpt, k, number) {
  settings <- replace(reader$layout$settings, "colClasses", "character")
  text <- c(reader$layout$header, record_texts(reader, number, excerpt$path))
  field <- as.list(parse_text(reader, text, settings)$chunk)[reader$columns$position[k]][[1]]
  !any(grepl(":[0-9.]+ ?(Z|[+-][0-9:]+)$", field, useBytes = TRUE))
}
