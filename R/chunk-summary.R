# What a fit makes of its chunks.
#
# A summary has the `variables`, the `counts` of rows, the names of what is `gapped` and, for a
# linear model, the `pieces` of a factor. Summaries are small, and merge in any order.

# The values with the text among those named made factors, and whether each of these `was_text`.
with_coded_text <- function(values, names) {
  is_text <- vapply(values[names], function(x) is.character(x) && !is.matrix(x), NA)
  values[names[is_text]] <- lapply(values[names[is_text]], code_text)
  list(values = values, was_text = is_text)
}

# `use(model, variables, values, weights, offset)` gives the pieces of a chunk's factor, or NULL.
add_summary <- function(total, model, values, use) {
  merge_either(total, summarise_chunk(model, values, use), merge_summaries, model)
}

summarise_chunk <- function(model, values, use) {
  found <- fitted_rows(model, values)
  values <- found$values
  n <- NROW(values[[1]])
  summary <- list(
    counts = c(rows = n, weighted = n, dropped = found$dropped, log_weights = 0),
    gapped = found$gapped
  )
  if (n == 0L) {
    return(summary)
  }
  weights <- check_weights(values[["(weights)"]], "weights", n)
  if (!is.null(weights)) {
    positive <- weights[weights > 0]
    summary$counts[c("weighted", "log_weights")] <- c(length(positive), sum(log(positive)))
  }
  names <- unique(c(names(values)[1], unlist(model$members)))
  numbers <- Filter(is.double, values[names])
  Map(function(x, name) check_finite(x, paste0("`", name, "`")), numbers, names(numbers))
  coded <- with_coded_text(values, names)
  summary$variables <- Map(describe_variable, coded$values[names], names, coded$was_text)
  offset <- check_per_row(chunk_offset(model, values), "offset", n)
  summary$pieces <- use(model, summary$variables, coded$values, weights, offset)
  summary
}

# `check(model, variables)` refuses too many levels as soon as they are met. A variable is NULL
# while it has had no value.
merge_summaries <- function(a, b, model, check = wide_layout) {
  merge_all <- function(a, b) {
    variables <- Map(merge_either, a, b, list(merge_variables))
    check(model, variables)
    variables
  }
  list(
    counts = a$counts + b$counts,
    gapped = union(a$gapped, b$gapped),
    variables = merge_either(a$variables, b$variables, merge_all),
    pieces = merge_either(a$pieces, b$pieces, merge_pieces),
    parts = c(a$parts, b$parts)
  )
}

# The summary of all shares, from what read_team() gave for `model`. It has the `model` as it was
# bound, the `types` and the number of `source_rows`. Its factors have their levels in their final
# order.
joint_summary <- function(read, model, ...) {
  summary <- merge_totals(read$totals, merge_summaries, read$model, ...)
  if (is.null(summary) || summary$counts[["weighted"]] == 0) {
    empty <- names(Filter(function(type) isTRUE(type$blank), read$schema$types$terms))
    abort_input(
      "there are no complete rows to fit",
      if (length(empty)) sprintf(": `%s` has no value", empty[1])
    )
  }
  check_column_orders(read$model, read$schema)
  summary$variables <- Map(
    with_final_levels,
    summary$variables,
    names(summary$variables),
    list(read)
  )
  # Workers have only a copy of the formula's environment.
  read$model$env <- environment(read$model$terms) <- model$env
  types <- lasting_types(read$schema$types)
  c(summary, list(model = read$model, types = types, source_rows = read$rows))
}

# Refuses a factor of the data whose order is not known, unless only its labels are used.
check_column_orders <- function(model, schema) {
  by_label <- c("==", "!=", "%in%", "is.na", "as.character", "paste", "paste0")
  factors <- Filter(function(type) type$kind == "factor", schema$types$data)
  for (name in if (length(factors)) {
    intersect(names(factors), free_names(model$expressions, by_label))
  }) {
    known_levels(factors[[name]]$order, is.ordered(factors[[name]]$example), name)
  }
}

# The variable with its labels in the order that they would have in the joined data.
with_final_levels <- function(variable, name, read) {
  if (identical(variable$kind, "text")) {
    variable$labels <- as_input_error(sort(variable$labels))
    written <- read$schema$types$file[[name]]
    if (isTRUE(written$is_guessed) && written$kind == "text") warn_if_misread(name, variable$labels)
  } else if (identical(variable$kind, "factor") && !isTRUE(read$model$is_whole)) {
    levels <- if (name %in% read$model$watched) {
      known_levels(read$orders[[name]], is.ordered(variable$example), name)
    } else {
      rows <- in_data_types(kept_rows(read$schema$types, "terms", " example"), read$schema)
      levels(suppressWarnings(chunk_value(read$model, read$schema, name, rows, NROW(rows[[1]]))))
    }
    # The schema does not follow a call that meets very many values, which factor() then sorts.
    if (!all(variable$labels %in% levels)) {
      first <- if (called_name(read$model$expressions[[name]]) == "relevel") levels[1]
      levels <- union(first, sorted_labels(variable$labels)[[1]])
    }
    variable$labels <- intersect(levels, variable$labels)
  }
  variable
}
