# Reads one CSV file. The native code cuts it into excerpts of whole records and counts those, so
# that no record can go missing in the parser unnoticed. Each excerpt begins with a header of our
# own.

# `space` has the paths that all readers of a source share: the `scratch` for small work, and two
# `buffers`, of which one is filled while the other is parsed.
new_csv_reader <- function(csv, file, space) {
  threads <- checked(native_settings())$threads
  defaults <- list(
    header = TRUE,
    quote = "\"",
    na.strings = c("NA", ""),
    integer64 = "double",
    showProgress = FALSE,
    # fread's threads wait for each other, so one that shares its core with the cutting delays all.
    nThread = min(threads, max(8, floor(0.75 * threads)))
  )
  settings <- c(csv$settings, defaults[setdiff(names(defaults), names(csv$settings))])
  # These spellings ask for what happens anyway when the argument is not given.
  for (name in c("sep", "dec", "skip")) {
    if (isTRUE(settings[[name]] %in% c("auto", "__auto__"))) settings[[name]] <- NULL
  }
  list2env(list(file = file, name = dQuote(file, FALSE), space = space, settings = settings))
}

# A reader of the source's file `k`, with its first excerpt under way. Where workers share the file,
# this one has the `turns` that divide_files() gave it.
open_csv_file <- function(csv, k, uses, space) {
  reader <- new_csv_reader(csv, csv$files[k], space)
  reader$number <- csv$numbers[k] %or% k
  layout <- reader$layout <- csv_layout(reader)
  used <- which(layout$columns$name %in% (uses$wanted %or% layout$columns$name))
  reader$columns <- lapply(layout$columns, `[`, if (length(used)) used else 1L)
  at_place(reader$name, open_records(reader, layout$settings$sep))
  if (layout$leading > 0) {
    start_excerpt(reader, space$scratch, 0, layout$leading)
    at_place(reader$name, finish_excerpt(reader))
  }
  # With `fill`, one more column shows whether any record is too long.
  names <- paste0("V", seq_len(layout$width + is_filled(layout$settings)))
  reader$header <- charToRaw(paste0(paste(names, collapse = layout$settings$sep), "\n"))
  reader$turns <- csv$turns[[k]] %or% list(slots = TRUE, bytes = csv$bytes)
  # The first excerpt is short, as nothing can overlap its reading. So is the first under other
  # names, of which transformed() keeps a copy.
  is_new <- !any(vapply(space$headings, identical, NA, layout$columns$name))
  space$headings <- c(space$headings, if (is_new) list(layout$columns$name))
  reader$short <- if (is_new || is_shared(reader)) length(reader$turns$slots) else 0
  reader$short_bytes <- min(reader$turns$bytes, csv$first_bytes %or% 2^20)
  reader$passed <- 0
  start_own_excerpt(reader)
}

is_shared <- function(reader) length(reader$turns$slots) > 1L

# Workers that share a file cut it into the same excerpts, and each passes over those of the others.
start_own_excerpt <- function(reader) {
  slots <- reader$turns$slots
  numbers <- reader$passed + seq_along(slots) - 1
  numbers <- numbers[seq_len(which.max(slots[numbers %% length(slots) + 1]))]
  bytes <- as.double(ifelse(numbers < reader$short, reader$short_bytes, reader$turns$bytes))
  records <- if (reader$passed == 0 && !is_shared(reader)) layout_records else 1
  space <- reader$space
  space$buffers <- rev(space$buffers)
  start_excerpt(reader, space$buffers[1], bytes[length(bytes)], records, bytes[-length(bytes)])
  reader$passed <- reader$passed + length(numbers)
  reader
}

# Waits for that excerpt, and adds its `place`, its first `line` and its `bytes` if it has records.
finish_own_excerpt <- function(reader) {
  excerpt <- at_place(reader$name, finish_excerpt(reader))
  if (excerpt$records > 0) {
    ends <- checked(native_csv_records(reader$handle, as.integer(c(1, excerpt$records))))
    first <- if (reader$passed == 1) 1 else ends$line[1]
    excerpt$place <- sprintf("%s, lines %.0f to %.0f", reader$name, first, ends$line[2])
    excerpt$line <- first
    excerpt$bytes <- ends$end[2]
  }
  excerpt
}

is_filled <- function(settings) isTRUE(settings$fill > 0)

open_records <- function(reader, separator) {
  marks <- list(reader$file, separator, reader$settings$quote, reader$settings$comment.char)
  marks <- lapply(marks, function(mark) charToRaw(c(mark, "")[1]))
  reader$handle <- checked(do.call(native_csv_open, marks))
}

close_records <- function(reader) if (!is.null(reader$handle)) native_csv_close(reader$handle)

start_excerpt <- function(reader, path, bytes, records, skipped = NULL) {
  reader$path <- path
  header <- as.raw(reader$header)
  checked(native_csv_start(reader$handle, charToRaw(path), header, bytes, records, skipped))
}

finish_excerpt <- function(reader) c(checked(native_csv_finish(reader$handle)), path = reader$path)

record_line <- function(reader, number) {
  checked(native_csv_records(reader$handle, as.integer(number)))$line
}

# The text of consecutive records of the excerpt that was last finished.
record_texts <- function(reader, numbers, path) {
  ends <- checked(native_csv_records(
    reader$handle,
    as.integer(setdiff(c(numbers[1] - 1, numbers), 0))
  ))$end
  ends <- c(if (numbers[1] == 1) 0, ends)
  connection <- file(path, "rb")
  on.exit(close(connection))
  seek(connection, length(reader$header) + ends[1])
  bytes <- readBin(connection, "raw", max(ends) - ends[1])
  text <- `Encoding<-`(rawToChar(replace(bytes, bytes == as.raw(0L), as.raw(32L))), "bytes")
  text <- substring(text, utils::head(ends, -1L) - ends[1] + 1, ends[-1] - ends[1])
  `Encoding<-`(gsub("^\n+|\n+\\z", "", text, perl = TRUE, useBytes = TRUE), "unknown")
}

# fread guesses how a file is quoted from its first lines, and blank or broken lines can mislead it.
# This copy of an excerpt begins with empty records instead, and so is read by the usual rule.
padded <- function(reader, excerpt) {
  settings <- reader$layout$settings
  width <- reader$layout$width + is_filled(settings)
  field <- if (width == 1L || settings$sep == " ") strrep(settings$quote, 2L) else ""
  empty <- charToRaw(paste0(paste(rep(field, width), collapse = settings$sep), "\n"))
  excerpt$padding <- if (length(empty) > 1L && nzchar(settings$quote)) layout_records else 0
  body <- readBin(excerpt$path, "raw", file.size(excerpt$path))[-seq_along(reader$header)]
  excerpt$parsed <- paste0(excerpt$path, "-padded")
  writeBin(c(reader$header, rep(empty, excerpt$padding), body), excerpt$parsed)
  excerpt
}

run_fread <- function(path, settings) {
  # fread maps the file and fills its columns, and OpenMP ends R if it cannot start a thread.
  settings$nThread <- checked(native_require(2 * file.size(path), settings$nThread))
  warnings <- character()
  fixed <- list(file = path, data.table = FALSE, blank.lines.skip = TRUE)
  chunk <- withCallingHandlers(
    as_input_error(do.call(data.table::fread, c(fixed, settings))),
    warning = function(warning) {
      warnings <<- c(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  )
  # Quotes that are escaped by a backslash get a warning only when they come late. They are read
  # properly unless a field is left with its opening quote.
  is_healed <- grepl("improper quoting", warnings, fixed = TRUE, useBytes = TRUE)
  has_opening <- function(x) is.character(x) && any(startsWith(x, settings$quote), na.rm = TRUE)
  if (any(is_healed) && !any(vapply(chunk, has_opening, NA))) {
    warnings <- warnings[!is_healed]
  }
  list(chunk = chunk, warnings = warnings)
}

# The columns of an excerpt that `which` picks from the reader's. `classes` has NA where fread is to
# choose.
parse_columns <- function(reader, excerpt, which, classes) {
  layout <- reader$layout
  positions <- reader$columns$position[which]
  settings <- layout$settings
  settings$select <- c(positions, if (is_filled(settings)) layout$width + 1L)
  settings$colClasses <- if (!all(is.na(classes))) split(positions, classes)
  settings$logical01 <- FALSE
  parsed <- unless_failing(run_fread(excerpt$parsed %or% excerpt$path, settings), function(error) {
    list(chunk = data.frame(), warnings = conditionMessage(error))
  })
  columns <- as.list(parsed$chunk)
  # Late in an excerpt, fread may choose 64-bit integers against its setting.
  is_long <- vapply(columns[seq_along(positions)], inherits, NA, "integer64") & is.na(classes)
  if (any(is_long) && settings$integer64 != "integer64") {
    class <- if (settings$integer64 == "character") "character" else "double"
    return(parse_columns(reader, excerpt, which, replace(classes, is_long, class)))
  }
  if (length(parsed$warnings) || nrow(parsed$chunk) != sum(excerpt$padding, excerpt$records)) {
    if (is.null(excerpt$padding)) {
      return(parse_columns(reader, padded(reader, excerpt), which, classes))
    }
    abort_damaged(reader, excerpt, parsed)
  }
  if (!is.null(excerpt$padding)) {
    columns <- lapply(columns, `[`, excerpt$padding + seq_len(excerpt$records))
  }
  too_long <- if (is_filled(settings)) which(!is.na(columns[[length(columns)]]))
  if (length(too_long)) {
    line <- record_line(reader, too_long[1])
    abort_input(
      sprintf("line %.0f has more fields than the header", line),
      fields = list(line = line)
    )
  }
  lapply(columns[seq_along(positions)], function(x) {
    if (is.character(x)) as_written(x, settings, excerpt$doubled) else x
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

comment_advice <- function(records) {
  if (any(grepl("^ *#", records, useBytes = TRUE))) ". For comments, give `comment.char = \"#\"`"
}

abort_damaged <- function(reader, excerpt, parsed) {
  layout <- reader$layout
  # The parser stops at a line of another length.
  stopped <- min(max(nrow(parsed$chunk) - excerpt$padding, 0) + 1, excerpt$records)
  numbers <- stopped:min(excerpt$records, stopped + layout_records)
  texts <- record_texts(reader, numbers, excerpt$path)
  counts <- count_fields(texts, layout$settings$sep, layout$settings$quote)
  odd <- which(counts > layout$width | (counts < layout$width & !is_filled(layout$settings)))[1]
  if (!is.na(odd)) {
    line <- record_line(reader, numbers[odd])
    abort_input(
      sprintf("line %.0f has another number of fields ", line),
      sprintf("than the header: %d for %d. ", counts[odd], layout$width),
      "The file may be truncated or damaged",
      comment_advice(texts[odd]) %or%
        if (counts[odd] < layout$width) ". If short lines are meant, give `fill = TRUE`",
      fields = list(line = line)
    )
  }
  if (!length(parsed$warnings)) {
    abort_input("its lines must end in LF or CRLF, and its quotes must be whole fields")
  }
  # fread knows the columns by the names of our own header, and counts lines within the excerpt.
  report <- iconv(parsed$warnings[1], sub = "byte")
  found <- gregexpr("(?<=<<|')V[0-9]+(?=>>|')", report, perl = TRUE)
  positions <- as.integer(substring(regmatches(report, found)[[1]], 2L))
  regmatches(report, found) <- list(paste(layout$columns$name[match(
    positions,
    layout$columns$position
  )]))
  abort_input("the file may be truncated or damaged. Of these lines, fread() says: ", report)
}
