#' CSV files as the data of a model
#'
#' Describes files that need not fit in memory, for the `data` of [gpuLm()] and
#' [gpuGlm()] or the `newdata` of `predict()`. They are read in chunks, by
#' [data.table::fread()]. See [gpuChunkedFit] for the result.
#'
#' Files may differ in separator, line endings and column order, and may have a
#' title line, blank lines, quoted line breaks or gzip compression. Semicolon files
#' may have decimal commas. An empty field is missing, even in a column of text.
#'
#' A line with the wrong number of fields is an error, and so is text in a column
#' that is mostly numbers: name it in `na.strings`, or declare the column in
#' `colClasses`. A file that is cut off within its very last field cannot be told
#' from a whole one.
#'
#' @param files Paths of files.
#' @param transform `NULL`, or a function that takes each chunk as a data frame and
#'   returns it cleaned: with columns renamed or added, or rows dropped. It must
#'   treat each row by itself, since it never sees all the data.
#' @param ... Named arguments for [data.table::fread()], such as `na.strings`,
#'   `colClasses`, `select`, `sep`, `dec` or `skip`.
#' @param chunkBytes About how much text to parse at once. Twice this is kept in
#'   [tempdir()], and a fit takes a few times as much memory.
#' @return An object of class `gpuCsv`. Nothing is read until it is used.
#' @examplesIf requireNamespace("data.table", quietly = TRUE)
#' file <- tempfile(fileext = ".csv")
#' write.csv(mtcars, file)
#' cars <- gpuCsv(file, transform = function(d) d[d$hp < 300, ])
#' summary(gpuLm(mpg ~ wt + factor(cyl), cars))
#' unlink(file)
#' @export
gpuCsv <- function(files, transform = NULL, ..., chunkBytes = 2^27) {
  if (!is.character(files) || !length(files) || anyNA(files)) {
    abort_input("`files` must be the paths of one or more files")
  }
  absent <- !utils::file_test("-f", files)
  if (any(absent)) {
    abort_input("there is no file ", toString(dQuote(files[absent], FALSE), 300))
  }
  if (!is.null(transform) && !is.function(transform)) {
    abort_input("`transform` must be a function or NULL")
  }
  if (!requireNamespace("data.table", quietly = TRUE)) {
    abort_input("reading CSV files needs the data.table package")
  }
  settings <- list(...)
  ours <- c(
    "input",
    "file",
    "text",
    "cmd",
    "nrows",
    "data.table",
    "blank.lines.skip",
    "stringsAsFactors",
    "yaml"
  )
  if (
    sum(names(settings) %in% setdiff(names(formals(data.table::fread)), ours)) < length(settings)
  ) {
    abort_input("`...` must be named arguments of fread(), other than ", toString(ours))
  }
  structure(
    class = "gpuCsv",
    list(
      files = normalizePath(files),
      transform = transform,
      settings = settings,
      bytes = check_count(chunkBytes, "chunkBytes")
    )
  )
}

#' @export
print.gpuCsv <- function(x, ...) {
  size <- format(structure(sum(file.size(x$files)), class = "object_size"), "auto", "SI")
  cat("<gpuCsv of ", size, ": ", toString(basename(x$files), 200), ">\n", sep = "")
  invisible(x)
}

# Calls `visit(chunk, fraction)` on each chunk while that gives TRUE. `wanted` names the columns
# that will be used, or is NULL for all.
each_csv_chunk <- function(csv, wanted, visit) {
  folder <- tempfile("gpurs")
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  sizes <- file.size(csv$files)
  kinds <- character()
  for (k in seq_along(csv$files)) {
    reader <- new_csv_reader(
      csv,
      csv$files[k],
      file.path(folder, 1:2),
      if (is.null(csv$transform)) wanted
    )
    reader$kinds <- kinds
    read <- 0
    go_on <- read_csv_file(reader, function(chunk) {
      read <<- read + reader$bytes
      visit(
        transformed(csv, chunk),
        (sum(sizes[seq_len(k - 1L)]) + min(read, sizes[k])) / sum(sizes)
      )
    })
    if (!go_on) {
      break
    }
    kinds <- reader$kinds
  }
}

transformed <- function(csv, chunk) {
  if (is.null(csv$transform)) {
    return(chunk)
  }
  chunk <- as_input_error(csv$transform(chunk))
  if (!is.data.frame(chunk)) {
    abort_input("`transform` must return a data frame, not ", class(chunk)[1])
  }
  chunk
}
