# Reads one CSV file. The native code cuts it into pieces of whole records and counts those, so that
# no record can go missing in the parser unnoticed. Each later piece begins with the header.

# fread learns a file's layout from this many records, and may guess wrongly from fewer.
layout_records <- 100

new_csv_reader <- function(csv, file, buffers, wanted) {
  defaults <- list(
    header = TRUE,
    quote = "\"",
    na.strings = c("NA", ""),
    integer64 = "double",
    showProgress = FALSE,
    nThread = checked(native_settings())$threads
  )
  settings <- c(csv$settings, defaults[setdiff(names(defaults), names(csv$settings))])
  list2env(list(
    file = file,
    buffers = buffers,
    wanted = wanted,
    settings = settings,
    most = csv$bytes
  ))
}

# Calls `visit(chunk)` while that gives TRUE, and says whether it always did.
read_csv_file <- function(reader, visit) {
  name <- dQuote(reader$file, FALSE)
  reader$handle <- at_place(
    name,
    checked(native_pieces_open(charToRaw(reader$file), charToRaw(reader$settings$quote)))
  )
  on.exit(native_pieces_close(reader$handle))
  # The first piece is short, as nothing can overlap its reading, but reaches well past any title.
  skip <- reader$settings$skip
  start_piece(reader, min(reader$most, 2^20), layout_records + if (is.numeric(skip)) skip else 0)
  while ((records <- at_place(name, checked(native_pieces_finish(reader$handle)))) > 0) {
    reader$bytes <- piece_record(reader, records)$end
    lines <- sprintf(
      "%s, lines %.0f to %.0f",
      name,
      piece_record(reader, 1)$line,
      piece_record(reader, records)$line
    )
    chunk <- at_place(lines, parse_piece(reader, records))
    if (!at_place(lines, nrow(chunk) == 0L || visit(chunk))) {
      return(FALSE)
    }
  }
  if (is.null(reader$header)) {
    abort_input(name, " is empty")
  }
  TRUE
}

# Says where bad input was met.
at_place <- function(place, expr) {
  withCallingHandlers(expr, gpurs_error_input = function(error) {
    error$message <- paste0("in ", place, ": ", error$message)
    stop(error)
  })
}

start_piece <- function(reader, bytes = reader$most, records = 1) {
  reader$buffers <- rev(reader$buffers)
  checked(native_pieces_start(
    reader$handle,
    charToRaw(reader$buffers[1]),
    as.raw(reader$header),
    bytes,
    records
  ))
}

piece_record <- function(reader, number) checked(native_pieces_record(reader$handle, number))

parse_piece <- function(reader, records) {
  piece <- reader$buffers[1]
  is_first <- is.null(reader$header)
  if (is_first) {
    lines <- first_lines(piece, records)
    reader$settings$dec <- c(reader$settings$dec, decimal_mark(lines))[1]
    if (is.null(reader$settings$skip) && !isFALSE(reader$settings$header)) {
      reader$settings$skip <- padded_title_lines(lines)
    }
    reader$names <- names(
      run_fread(piece, utils::modifyList(reader$settings, list(nrows = layout_records)))$chunk
    )
  } else {
    start_piece(reader)
  }
  copies <- if (is_first) 1 else ceiling(layout_records / records)
  if (copies > 1) {
    repeat_records(piece, length(reader$header), copies)
  }
  parsed <- run_fread(piece, piece_settings(reader))
  chunk <- parsed$chunk
  if (!is_first && nrow(chunk) < copies * records) {
    # The parser stops at a line of another length, or starts after it if it comes early.
    stopped <- length(parsed$warnings) && all(names(chunk) %in% reader$names)
    at <- if (stopped) nrow(chunk) %% records + 1 else 1
    abort_input(
      "line ",
      sprintf("%.0f", piece_record(reader, at)$line),
      if (at == 1) ", or one soon after,",
      " has another number of fields than the header. The file may be truncated or damaged"
    )
  }
  if (length(parsed$warnings)) {
    abort_input("the file may be truncated or damaged. ", parsed$warnings[1])
  }
  if (nrow(chunk) > copies * records) {
    abort_input("its lines must end in LF or CRLF, and its quotes must be whole fields")
  }
  if (is_first) {
    take_header(reader, piece, records - nrow(chunk))
    start_piece(reader)
  }
  if (copies > 1) {
    chunk <- chunk[seq_len(records), , drop = FALSE]
  }
  check_kinds(reader, chunk, records - nrow(chunk))
  chunk
}

repeat_records <- function(piece, header_bytes, copies) {
  bytes <- readBin(piece, "raw", file.size(piece))
  in_header <- seq_along(bytes) <= header_bytes
  ending <- setdiff(charToRaw("\n"), bytes[length(bytes)])
  writeBin(c(bytes[in_header], rep(c(bytes[!in_header], ending), copies)), piece)
}

first_lines <- function(piece, records) {
  if (any(readBin(piece, "raw", 1000L) == 0L)) {
    abort_input("it is not plain text. Save it as UTF-8, and compress it only with gzip")
  }
  lines <- suppressWarnings(readLines(piece, 1000L))
  if (records == 1 && sum(nzchar(lines)) > 1L) {
    abort_input("its lines must end in LF or CRLF")
  }
  lines
}

# A spreadsheet pads a title with separators, so that fread takes it for the header.
padded_title_lines <- function(lines) {
  is_title <- grepl("^(\"[^\"]*\"|[^,;\t]*)[,;\t]+$", lines, useBytes = TRUE)
  count <- match(FALSE, is_title | !nzchar(lines), 1L) - 1L
  if (any(is_title[seq_len(count)])) count
}

decimal_mark <- function(lines) {
  has <- function(pattern) grepl(pattern, lines, useBytes = TRUE)
  has_field <- function(mark) {
    any(has(";") & has(paste0("(^|;)[\" -]*[0-9]+", mark, "[0-9]+[\" ]*(;|$)")))
  }
  if (
    sum(has(";")) > sum(has("[^ ]")) / 2 && !has_field("[.]") && (has_field(",") || !any(has(",")))
  ) {
    ","
  } else {
    "."
  }
}

# Past the first piece unused columns are not parsed, and a column that has held text stays text.
piece_settings <- function(reader) {
  settings <- reader$settings
  if (!is.null(settings$col.names)) {
    return(settings)
  }
  used <- if (!is.null(reader$header)) intersect(reader$names, reader$wanted)
  if (
    length(used) &&
      is.null(settings$select) &&
      is.null(settings$drop) &&
      !isTRUE(settings$check.names)
  ) {
    settings$select <- used
  }
  text <- intersect(reader$names, names(which(reader$kinds == "text")))
  if (length(text) && is.null(settings$colClasses) && !isTRUE(settings$check.names)) {
    settings$colClasses <- list(character = text)
  }
  settings
}

run_fread <- function(piece, settings) {
  warnings <- character()
  fixed <- list(file = piece, data.table = FALSE, blank.lines.skip = TRUE)
  chunk <- withCallingHandlers(
    as_input_error(do.call(data.table::fread, c(fixed, settings))),
    warning = function(warning) {
      warnings <<- c(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  )
  list(chunk = chunk, warnings = warnings)
}

# `before` records of the first piece came before its rows. They must be a title and a header.
take_header <- function(reader, piece, before) {
  settings <- reader$settings
  has_header <- !isFALSE(settings$header) && before > 0
  may_be_data <- !has_header || !is.null(settings$col.names) || any(is_number_text(reader$names))
  if (before > has_header && is.null(settings$skip) && may_be_data) {
    abort_input(
      "the lines up to line ",
      piece_record(reader, before)$line,
      " differ in their number of fields. If they are a title, give `skip`"
    )
  }
  # Without a header the first row serves as one, which shows the parser how lines are laid out.
  record <- before + !has_header
  bytes <- readBin(piece, "raw", piece_record(reader, record)$end)
  reader$header <- bytes[seq_along(bytes) > piece_record(reader, record - 1)$end]
  if (!has_header) {
    reader$settings[c("header", "col.names")] <- list(TRUE, reader$names)
  }
  reader$settings$skip <- NULL
}

is_number_text <- function(text) {
  !is.na(suppressWarnings(as.double(sub(",", ".", text, fixed = TRUE, useBytes = TRUE))))
}

# Records which columns hold numbers and which text, and refuses text among numbers.
check_kinds <- function(reader, chunk, before) {
  classes <- reader$settings$colClasses
  declared <- if (is.null(names(classes)) && length(classes)) {
    names(chunk)
  } else {
    c(names(classes), unlist(classes))
  }
  used <- if (is.null(reader$wanted)) names(chunk) else intersect(names(chunk), reader$wanted)
  for (name in setdiff(used, c(declared, names(which(reader$kinds == "text"))))) {
    values <- chunk[[name]]
    if (is.numeric(values)) {
      reader$kinds[name] <- "number"
    } else if (is.character(values) && !all(is.na(values))) {
      known <- which(!is.na(values))
      sample <- values[known[seq(1, length(known), length.out = min(length(known), 1000))]]
      if (!is.na(reader$kinds[name]) || mean(is_number_text(sample)) > 0.5) {
        row <- known[which.min(is_number_text(values[known]))]
        abort_input(
          "the numeric column `",
          name,
          "` has the text ",
          encodeString(values[row], quote = "\""),
          " on line ",
          sprintf("%.0f", piece_record(reader, before + row)$line),
          ". List it in `na.strings`, give `dec`, or declare the column in `colClasses`"
        )
      }
      reader$kinds[name] <- "text"
    }
  }
}
