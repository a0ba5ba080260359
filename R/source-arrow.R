# A dataset, table or dplyr query of the arrow package.

as_arrow_error <- function(expr) as_reader_error("arrow cannot read it", expr)

# The columns of a table as a chunk. Those that are `coded` are text that was read as a dictionary.
# As in arrow and rbind(), the levels of any other dictionary stand in order of appearance.
arrow_chunk <- function(table, coded = NULL) {
  # A column that arrow leaves in its own memory is converted later, on one thread.
  old <- options(arrow.use_altrep = FALSE)
  on.exit(options(old))
  data <- c(as.list(as.data.frame(table)))
  coded <- names(data) %in% coded & vapply(data, is.factor, NA)
  data[coded] <- lapply(data[coded], function(x) levels(x)[x])
  list(data = data, notes = lapply(data, function(x) list(rule = if (is.factor(x)) "appearance")))
}

# Visits a table in slices of so many `rows`. `describe(done)` gives a slice's other fields.
each_slice <- function(table, rows, coded, visit, describe) {
  for (done in seq(0, by = rows, length.out = ceiling(nrow(table) / rows))) {
    chunk <- as_arrow_error(arrow_chunk(table$Slice(done, min(rows, nrow(table) - done)), coded))
    if (!visit(c(chunk, describe(done)))) {
      return(FALSE)
    }
  }
  TRUE
}

#' @rawNamespace S3method(each_chunk, arrow_source, each_arrow_chunk)
each_arrow_chunk <- function(source, request, visit) {
  need_package("arrow", "an Arrow dataset or table")
  names <- as_arrow_error(names(source$data))
  needed <- names[needed_columns(names, request)]
  reader <- as_arrow_error(batch_reader(source$data, needed))
  on.exit(reader$Close())
  rows <- chunk_rows(source, request, length(needed))
  before <- 0
  describe <- function(done) {
    place <- sprintf("the rows from %.0f on", before + done + 1)
    list(names = names, place = place, position = c(1, before + done))
  }
  visit_next <- function() {
    table <- as_arrow_error(next_batches(reader, rows / 2))
    on.exit(before <<- before + NROW(table))
    !is.null(table) && each_slice(table, rows, NULL, visit, describe)
  }
  while (visit_next()) {
    make_room(8 * min(rows, before) * length(needed), request)
  }
}

# Only a scanner keeps the order of the rows, but it can do no more than filter and select.
batch_reader <- function(data, columns) {
  simple <- c(".data", "selected_columns", "filtered_rows", "group_by_vars", "drop_empty_groups")
  is_query <- inherits(data, "arrow_dplyr_query")
  steps <- if (is_query) setdiff(names(Filter(length, unclass(data))), simple)
  if (length(steps) || (is_query && inherits(data$.data, "arrow_dplyr_query"))) {
    return(arrow::as_record_batch_reader(data[, columns]))
  }
  scanner <- arrow::Scanner$create(if (is_query) data[, columns] else data, if (!is_query) columns)
  scanner$ToRecordBatchReader()
}

# A table of at least so many rows, or of the rest. NULL after the last.
next_batches <- function(reader, rows) {
  batches <- list()
  while (rows > 0 && !is.null(batch <- reader$read_next_batch())) {
    batches[[length(batches) + 1L]] <- batch
    rows <- rows - nrow(batch)
  }
  if (length(batches)) do.call(arrow::Table$create, batches)
}
