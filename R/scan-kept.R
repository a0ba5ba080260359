# A source whose columns have been parsed and transformed once, and wait in a store.

# The `source`, its `blueprint`, and a function to `close()` it. The source has what was `seen` of
# the `original`, and the `reads` of its transform. Its factors have their final levels.
kept_source <- function(source, blueprint) {
  pool <- new_pool(source, blueprint, stores = TRUE, may_hold = FALSE)
  on.exit(pool$close())
  read <- scan_pool(pool, source, blueprint, keep_partition)
  types <- read$scope$schema$types
  factors <- Filter(function(type) type$kind == "factor", types$data)
  Map(
    function(type, name) known_levels(type$order, is.ordered(type$example), name),
    factors,
    names(factors)
  )
  on.exit()
  kept <- list(chunks = in_source_order(unlist(read$totals, FALSE)), types = types$data)
  kept[c("original", "size")] <- list(read[c("seen", "reads")], sum(file.size(source$files)))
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

# nolint start: object_name_linter. The generic is in source.R.
#' @export
each_chunk.kept_source <- function(source, request, visit) {
  # nolint end
  for (k in seq_along(source$chunks)) {
    chunk <- source$chunks[[k]]
    chunk$data <- in_types(load_values(list(chunk$columns)), source$types)
    if (!visit(c(chunk, fraction = k / length(source$chunks)))) break
  }
}

# nolint start: object_name_linter. The generic is in source.R.
#' @export
divide_source.kept_source <- function(source, count) {
  # nolint end
  owners <- ceiling(seq_along(source$chunks) * count / length(source$chunks))
  lapply(unname(split(source$chunks, owners)), function(own) replace(source, "chunks", list(own)))
}
