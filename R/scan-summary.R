# What a fit makes of its chunks.
#
# A summary has the `variables`, the `counts` of rows, the names of what is `incomplete` and, for a
# linear model, the `pieces` of a factor. Summaries are small, and merge in any order.

# The values with the text among those named made factors, and whether each of these `was_text`.
with_coded_text <- function(values, names) {
  is_text <- vapply(values[names], function(x) is.character(x) && !is.matrix(x), NA)
  values[names[is_text]] <- lapply(values[names[is_text]], code_text)
  list(values = values, was_text = is_text)
}

# `use(blueprint, variables, values, weights, offset)` gives any pieces of a chunk's factor.
add_summary <- function(total, blueprint, values, use) {
  merge_either(total, summarise_chunk(blueprint, values, use), merge_summaries, blueprint)
}

summarise_chunk <- function(blueprint, values, use) {
  found <- fitted_rows(blueprint, values)
  values <- found$values
  n <- NROW(values[[1]])
  summary <- list(counts = c(rows = n, weighted = n, dropped = found$dropped, log_weights = 0))
  summary$incomplete <- found$incomplete
  if (n == 0L) {
    return(summary)
  }
  weights <- check_weights(values[["(weights)"]], "weights", n)
  if (!is.null(weights)) {
    positive <- weights[weights > 0]
    summary$counts[c("weighted", "log_weights")] <- c(length(positive), sum(log(positive)))
  }
  names <- unique(c(names(values)[1], unlist(blueprint$members)))
  numbers <- Filter(is.double, values[names])
  Map(function(x, name) check_finite(x, paste0("`", name, "`")), numbers, names(numbers))
  coded <- with_coded_text(values, names)
  summary$variables <- Map(describe_variable, coded$values[names], names, coded$was_text)
  offset <- check_per_row(chunk_offset(blueprint, values), "offset", n)
  summary$pieces <- use(blueprint, summary$variables, coded$values, weights, offset)
  summary
}

# `check(blueprint, variables)` refuses too many levels as soon as they are met. A variable is NULL
# while it has had no value.
merge_summaries <- function(a, b, blueprint, check = wide_layout) {
  merge_all <- function(a, b) {
    variables <- Map(merge_either, a, b, list(merge_variables))
    check(blueprint, variables)
    variables
  }
  list(
    counts = a$counts + b$counts,
    incomplete = union(a$incomplete, b$incomplete),
    variables = merge_either(a$variables, b$variables, merge_all),
    pieces = merge_either(a$pieces, b$pieces, merge_pieces),
    parts = c(a$parts, b$parts)
  )
}

# The summary of all partitions, from what a pass over a `source` has `read`. It has the bound
# `blueprint`, the `types`, what was `seen`, and the values that the user's code has `enclosed`. Its
# factors have their levels in their final order.
joint_summary <- function(read, source, ...) {
  blueprint <- read$blueprint
  types <- read$scope$schema$types
  summary <- merge_totals(read$totals, merge_summaries, blueprint, ...)
  if (is.null(summary) || summary$counts[["weighted"]] == 0) {
    empty <- names(Filter(function(type) isTRUE(type$blank), types$terms))
    abort_no_rows(utils::head(sprintf(": `%s` has no value", empty), 1L))
  }
  check_column_orders(blueprint, read$scope)
  summary$variables[] <- lapply(names(summary$variables), with_final_levels, summary, read)
  environment(blueprint$terms) <- blueprint$env
  summary$enclosed <- enclosed_values(read$reads, blueprint$env, source$transform)
  c(summary, list(blueprint = blueprint, types = lasting_types(types), seen = read$seen))
}

# Refuses a factor of the data whose order is not known, unless another order gives the same values.
check_column_orders <- function(blueprint, scope) {
  types <- types_of_kind(scope$schema$types$data, "factor")
  example <- if (length(types)) example_rows(scope$schema)
  values <- function(columns) {
    found <- function() chunk_values(blueprint, scope, columns, count_rows(columns))
    unless_failing(suppressWarnings(tentatively(scope$schema, found())), function(error) NULL)
  }
  for (name in names(types)) {
    x <- example[[name]]
    tryCatch(known_column_levels(types[[name]], name), gpurs_error_input = function(error) {
      turned <- example
      turned[[name]] <- factor(x, c(levels(x)[-1], levels(x)[1]), exclude = NULL)
      if (!identical(values(example), values(turned))) stop(error)
    })
  }
}

# A variable with its labels in the order that they would have in the joined data.
with_final_levels <- function(name, summary, read) {
  variable <- summary$variables[[name]]
  types <- read$scope$schema$types
  if (identical(variable$kind, "text")) {
    variable$labels <- as_input_error(sort(variable$labels))
    written <- types$file[[name]]
    if (isTRUE(written$is_guessed) && written$kind == "text") {
      check_categories(name, variable$labels)
    }
  } else if (identical(variable$kind, "factor") && !isTRUE(read$blueprint$is_whole)) {
    levels <- if (is_column(read$blueprint)[[name]]) {
      levels(types$data[[name]]$example)
    } else {
      known_levels(read$orders[[name]], is.ordered(variable$example), name)
    }
    variable$labels <- intersect(levels, variable$labels)
  }
  variable
}

response_levels <- function(variables) {
  if (variables[[1]]$kind %in% c("factor", "text")) variables[[1]]$labels
}
