# A source whose columns have been parsed and transformed once, and wait in a store.

# The `source`, its `blueprint`, and a function to `close()` it. The source has what was `seen` of
# the `original`, its `description` and the `reads` of its transform. Its factors have their final
# levels.
kept_source <- function(source, blueprint) {
  pool <- new_pool(source, blueprint, stores = TRUE, may_hold = FALSE)
  on.exit(pool$close())
  read <- scan_pool(pool, source, blueprint, keep_partition)
  types <- read$scope$schema$types
  for (name in names(types_of_kind(types$data, "factor"))) {
    known_column_levels(types$data[[name]], name)
  }
  on.exit()
  kept <- list(chunks = in_source_order(unlist(read$totals, FALSE)), types = types$data)
  kept$original <- c(read[c("seen", "reads")], list(description = describe_source(source)))
  blueprint$types <- source_types(types)
  list(source = structure(kept, class = "kept_source"), blueprint = blueprint, close = pool$close)
}

keep_partition <- function(partition, types) {
  partition$blueprint$expressions <- list()
  fold_into_store(partition, types, function(total, blueprint, values) {
    chunk <- attr(values, "chunk")
    c(total, list(replace(chunk, "columns", list(store_values(partition$store, chunk$columns)))))
  })
}

in_source_order <- function(chunks) {
  positions <- vapply(chunks, `[[`, c(0, 0), "position")
  chunks[order(positions[1L, ], positions[2L, ])]
}

#' @rawNamespace S3method(each_chunk, kept_source, each_kept_chunk)
each_kept_chunk <- function(source, request, visit) {
  for (k in seq_along(source$chunks)) {
    chunk <- source$chunks[[k]]
    chunk$data <- in_types(load_values(list(chunk$columns)), source$types)
    if (!visit(c(chunk, fraction = k / length(source$chunks)))) break
  }
}

#' @rawNamespace S3method(describe_source, kept_source, describe_kept)
describe_kept <- function(source) replace(source$original$description, "is_text", FALSE)

#' @rawNamespace S3method(divide_source, kept_source, divide_kept)
divide_kept <- function(source, count) {
  owners <- ceiling(seq_along(source$chunks) * count / length(source$chunks))
  lapply(unname(split(source$chunks, owners)), function(own) replace(source, "chunks", list(own)))
}
