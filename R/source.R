# What the fits know of a source of rows. Each kind has a class, a file and these methods.
#
# A source may have a `transform`, the paths of its `files`, and a `folder` for temporary ones. One
# that `is_forked` must start no threads.

arrow_classes <- c("Dataset", "ArrowTabular", "arrow_dplyr_query")

is_source <- function(data) {
  is.function(data) || inherits(data, c("gpuCsv", "gpuParquet", "gpuQuery", arrow_classes))
}

as_source <- function(data) {
  if (is.function(data)) {
    structure(list(next_chunk = data), class = "function_source")
  } else if (inherits(data, arrow_classes)) {
    structure(list(data = data, bytes = 2^26), class = "arrow_source")
  } else {
    data
  }
}

# Calls `visit(chunk)` on each chunk while that gives TRUE.
#
# The `request` has the names of the `columns` that are needed, or NULL for all, and a function that
# gives the `kinds` that some columns have had so far. It says whether the rows must come
# `in_order`, and whether it `is_brief`, and will stop after one chunk.
#
# A chunk has its columns as `data`, which nothing else will change, and all the `names` that there
# are. Its `place` is for messages, its `position` is two numbers that put chunks in order, and it
# may know the `fraction` that is done. It may have `notes` on each column's type: see schema.R.
each_chunk <- function(source, request, visit) UseMethod("each_chunk")

# Up to so many sources that other processes can read, which have each row once. Or else NULL.
divide_source <- function(source, count) UseMethod("divide_source")

#' @export
divide_source.default <- function(source, count) NULL

# Whether a source `is_text` that must be parsed. One that forks may read has its `size`: about how
# many bytes its rows would take as text. The user may have limited its `threads`.
describe_source <- function(source) UseMethod("describe_source")

#' @export
describe_source.default <- function(source) list(is_text = FALSE)

# Which of some columns are needed. With none, the first still gives the number of rows.
needed_columns <- function(names, request) {
  needed <- which(names %in% (request$columns %or% names))
  if (length(needed) || !length(names)) needed else 1L
}

# The rows of a chunk of so many columns.
chunk_rows <- function(source, request, width) {
  if (request$is_brief) 1000 else min(ceiling(source$bytes / (8 * max(width, 1))), 2^21)
}

new_source <- function(class, package, transform, bytes, ...) {
  if (!is.null(transform) && !is.function(transform)) {
    abort_argument("transform", "must be a function or NULL")
  }
  need_package(package, paste0(class, "()"))
  source <- list(..., transform = transform, bytes = check_count(bytes, "chunkBytes"))
  structure(source, class = class)
}

checked_paths <- function(files, exists) {
  if (!is.character(files) || !length(files) || anyNA(files)) {
    abort_argument("files", "must be the paths of one or more files")
  }
  if (!all(exists(files))) {
    abort_input("there is no file ", toString(dQuote(files[!exists(files)], FALSE), 300))
  }
  normalizePath(files)
}

# What tells whether the files of a source have changed.
source_stamps <- function(source) {
  written <- function(size) format(size, digits = 15, scientific = 0L, decimal.mark = ".")
  files <- as.character(source$files)
  paste(vapply(file.size(files), written, ""), sprintf("%.6f", file.mtime(files)))
}

#' @rawNamespace S3method(print, gpuCsv, print_files)
#' @rawNamespace S3method(print, gpuParquet, print_files)
print_files <- function(x, ...) {
  chkDots(...)
  size <- format(structure(sum(file.size(x$files)), class = "object_size"), "auto", "SI")
  cat("<", class(x), " of ", size, ": ", toString(basename(x$files), 200), ">\n", sep = "")
  invisible(x)
}

# sandwich::vcovCL() is not generic, and comes here for its clusters.
#' @rawNamespace S3method(as.data.frame, gpuCsv, refuse_rows)
#' @rawNamespace S3method(as.data.frame, gpuParquet, refuse_rows)
#' @rawNamespace S3method(as.data.frame, gpuQuery, refuse_rows)
refuse_rows <- function(x, ...) {
  abort_input(
    "this data is read in chunks, by gpuLm(), gpuGlm(), gpuBoost() and the methods of their fits. ",
    "For clustered errors, use vcov(fit, cluster = ~id)"
  )
}
