# Cuts one CSV file into excerpts of whole records. The native code counts those, so that no record
# can go missing in the parser unnoticed. Each excerpt begins with the header of the file's layout.

# A reader of the source's file `k`, with its first excerpt under way. `space` has the paths that
# all readers share: the `scratch` for small work, and two `buffers` that take turns.
open_csv_file <- function(source, k, request, space) {
  reader <- list2env(list(file = source$files[k], number = source$numbers[k] %or% k, space = space))
  reader$name <- dQuote(reader$file, FALSE)
  reader$settings <- csv_settings(source)
  records <- first_records(reader)
  layout <- reader$layout <- csv_layout(reader, records)
  reader$columns <- lapply(layout$columns, `[`, needed_columns(layout$columns$name, request))
  at_place(reader$name, open_records(reader, layout$settings$sep))
  if (layout$leading > 0) {
    start_excerpt(reader, space$scratch, 0, layout$leading)
    at_place(reader$name, finish_excerpt(reader))
  }
  reader$header <- charToRaw(paste0(layout$header, "\n"))
  reader$turns <- source$turns[[k]] %or% list(slots = TRUE, bytes = source$bytes)
  # The first excerpt is short, as nothing can overlap its reading. So is the first under other
  # names, of which transformed() keeps a copy.
  is_new <- !any(vapply(space$headings, identical, NA, layout$columns$name))
  space$headings <- c(space$headings, if (is_new) list(layout$columns$name))
  reader$short <- if (is_new || is_shared(reader)) length(reader$turns$slots) else 0
  reader$short_bytes <- if (request$is_brief) 0 else min(reader$turns$bytes, 2^20)
  reader$passed <- 0
  start_own_excerpt(reader)
}

# The `text` and the `line` of the first thousand records or so.
first_records <- function(reader) {
  skip <- reader$settings$skip
  skipped <- if (is.numeric(skip)) skip else 0
  most <- 1000 + skipped
  on.exit(close_records(reader))
  count <- at_place(reader$name, {
    open_records(reader, reader$settings$sep)
    start_excerpt(reader, reader$space$scratch, 2^20, skipped + 1 + layout_records)
    finish_excerpt(reader)$records
  })
  if (count == 0) {
    abort_input(reader$name, " is empty")
  }
  numbers <- seq_len(if (is.character(skip)) count else min(count, most))
  list(text = record_texts(reader, numbers, reader$path), line = record_line(reader, numbers))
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
    excerpt$line <- if (reader$passed == 1) 1 else ends$line[1]
    excerpt$place <- sprintf("%s, lines %.0f to %.0f", reader$name, excerpt$line, ends$line[2])
    excerpt$bytes <- ends$end[2]
  }
  excerpt
}

open_records <- function(reader, separator) {
  marks <- list(reader$file, separator, reader$settings$quote, reader$settings$comment.char)
  reader$handle <- checked(do.call(native_csv_open, lapply(marks, \(x) charToRaw(c(x, "")[1]))))
}

close_records <- function(reader) if (!is.null(reader$handle)) native_csv_close(reader$handle)

start_excerpt <- function(reader, path, bytes, records, skipped = NULL) {
  reader$path <- path
  header <- as.raw(reader$header)
  checked(native_csv_start(reader$handle, charToRaw(path), header, bytes, records, skipped))
}

finish_excerpt <- function(reader) c(checked(native_csv_finish(reader$handle)), path = reader$path)

record_line <- function(reader, numbers) {
  checked(native_csv_records(reader$handle, as.integer(numbers)))$line
}

# The text of consecutive records of the excerpt that was last finished.
record_texts <- function(reader, numbers, path) {
  bounds <- as.integer(setdiff(c(numbers[1] - 1, numbers), 0))
  ends <- c(if (numbers[1] == 1) 0, checked(native_csv_records(reader$handle, bounds))$end)
  connection <- file(path, "rb")
  on.exit(close(connection))
  seek(connection, length(reader$header) + ends[1])
  bytes <- readBin(connection, "raw", max(ends) - ends[1])
  text <- `Encoding<-`(rawToChar(replace(bytes, bytes == as.raw(0L), as.raw(32L))), "bytes")
  text <- substring(text, utils::head(ends, -1L) - ends[1] + 1, ends[-1] - ends[1])
  `Encoding<-`(gsub("^\n+|\n+\\z", "", text, perl = TRUE, useBytes = TRUE), "unknown")
}
