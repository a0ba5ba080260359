# Columns in memory, as a source of one chunk.

frame_source <- function(columns, rows, place = NULL) {
  structure(list(columns = as.list(columns), rows = rows, place = place), class = "frame_source")
}

#' @rawNamespace S3method(each_chunk, frame_source, each_frame_chunk)
each_frame_chunk <- function(source, request, visit) {
  chunk <- list(data = source$columns, names = names(source$columns), position = c(1, 1))
  visit(c(chunk, rows = source$rows, place = source$place))
}
