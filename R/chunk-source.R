# Sources of chunks: CSV files, and functions that return data frames.

is_chunk_source <- function(data) inherits(data, "gpuCsv") || is.function(data)

# Calls `visit(chunk, fraction)` on each data frame of a source while that gives TRUE, and shows
# progress. `schema$place` says where the chunk is from, and `schema$position` has two numbers that
# put chunks in order. Returns the number of rows.
each_chunk <- function(source, schema, uses, visit) {
  on.exit(end_progress())
  began <- Sys.time()
  rows <- 0
  counted <- function(chunk, fraction) {
    rows <<- rows + nrow(chunk)
    goes_on <- visit(chunk, fraction)
    show_rows(rows, began, fraction)
    goes_on
  }
  if (is.function(source)) {
    each_function_chunk(source, schema, counted)
  } else {
    each_csv_chunk(source, schema, uses, counted)
  }
  rows
}

show_rows <- function(rows, began, fraction) {
  seconds <- seconds_since(began)
  if (seconds > 2) {
    counts <- format_count(c(rows, rows / seconds))
    show_progress(fraction, paste(counts[1], "rows,", counts[2], "a second"))
  }
}

each_function_chunk <- function(source, schema, visit) {
  if (!"reset" %in% names(formals(source))) {
    abort_input("a function as `data` must have the argument `reset`")
  }
  source(reset = TRUE)
  number <- empty <- 0L
  while (!is.null(chunk <- source(reset = FALSE))) {
    number <- number + 1L
    empty <- if (NROW(chunk)) 0L else empty + 1L
    if (!is.data.frame(chunk) || empty > 1000L) {
      abort_input("the function in `data` must return data frames, and NULL after the last")
    }
    schema$place <- attr(source, "place") %or% paste("chunk", number)
    schema$position <- c(1, number)
    if (!empty && !visit(chunk, NA)) break
  }
}

# What tells whether the files of a source have changed.
source_stamps <- function(source) {
  if (!is.function(source)) {
    sizes <- vapply(
      file.size(source$files),
      format,
      "",
      digits = 15,
      scientific = 0L,
      decimal.mark = "."
    )
    paste(sizes, sprintf("%.6f", file.mtime(source$files)))
  }
}

# New data with the same transform is read with the types that the fit's files had.
transform_text <- function(source) {
  if (!is.function(source) && !is.null(source$transform)) deparse(source$transform)
}

# Says where bad input was met.
at_place <- function(place, expr) {
  withCallingHandlers(expr, gpurs_error_input = function(error) {
    error$message <- paste0("in ", place, ": ", error$message)
    error$place <- place
    stop(error)
  })
}

rows_of <- function(x, rows) if (length(dim(x)) == 2L) x[rows, , drop = FALSE] else x[rows]

# The rows of vectors or matrices of one type, one after another.
bind_rows <- function(parts) {
  if (length(parts) == 1L) {
    return(parts[[1]])
  }
  if (length(dim(parts[[1]])) == 2L) {
    return(do.call(rbind, unname(parts)))
  }
  # c() would drop a class that has no method for it.
  `oldClass<-`(do.call(c, unname(parts)), oldClass(parts[[1]]))
}

# The same for each column of some lists of columns.
bind_columns <- function(parts) do.call(Map, c(function(...) bind_rows(list(...)), parts))

# `merge(a, b, ...)`, for results of which either may be NULL because it had no rows.
merge_either <- function(a, b, merge, ...) {
  if (is.null(a) || is.null(b)) a %or% b else merge(a, b, ...)
}

merge_totals <- function(totals, merge, ...) {
  Reduce(function(a, b) merge_either(a, b, merge, ...), totals)
}

format_count <- function(n) formatC(n, format = "f", digits = 0, big.mark = ",", decimal.mark = ".")
