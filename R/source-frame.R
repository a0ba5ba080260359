# Columns in memory, as a source of one chunk.

frame_source <- function(columns, rows, place = NULL) {
  structure(list(columns = as.list(columns), rows = rows, place = place), class = "frame_source")
}

# nolint start: object_name_linter. The generic is in source.R.
#' @export
each_chunk.frame_source <- function(source, request, visit) {
  # nolint end
  chunk <- list(data = source$columns, names = names(source$columns), position = c(1, 1))
  visit(c(chunk, rows = source$rows, place = source$place))
}
