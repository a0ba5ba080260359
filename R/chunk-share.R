# One process's share of the chunks: reading it once, and what that yields.
#
# A summary has the `variables`, the `counts` of rows and, for a linear model, the factor `r`.
# Summaries are small, and merge in any order.

new_share <- function(source, model, folder) {
  list2env(list(source = source, model = model, folder = folder))
}

# The share's reading under `types`, which is kept. `use(model, variables, values, weights, offset)`
# gives a chunk's factor, or NULL. `begin()` comes before the first chunk, each time that is read.
read_share <- function(share, types, use, begin = function() NULL) {
  if (is.null(share$reading) || (!is.null(types) && is_outdated(share$reading, types))) {
    share$reading <- NULL
    begin()
    share$reading <- read_source(
      share$source,
      share$model,
      types,
      function(total, model, values, n) {
        if (is.null(total)) {
          begin()
        }
        merge_either(total, summarise_chunk(model, values, use), merge_summaries, model)
      }
    )
  }
  share$reading
}

summarise_chunk <- function(model, values, use) {
  found <- fitted_rows(model, values)
  values <- found$values
  n <- NROW(values[[1]])
  if (n == 0L) {
    return(list(counts = c(rows = 0, weighted = 0, dropped = found$dropped, log_weights = 0)))
  }
  weights <- check_weights(values[["(weights)"]], "weights", n)
  positive <- if (is.null(weights)) 1 else weights[weights > 0]
  counts <- c(
    rows = n,
    weighted = if (is.null(weights)) n else length(positive),
    dropped = found$dropped,
    log_weights = sum(log(positive))
  )
  names <- unique(c(names(values)[1], unlist(term_variables(model))))
  for (name in names(Filter(is.double, values[names]))) {
    check_finite(values[[name]], paste0("`", name, "`"))
  }
  is_text <- vapply(values[names], function(x) is.character(x) && !is.matrix(x), NA)
  values[names[is_text]] <- lapply(values[names[is_text]], code_text)
  variables <- Map(describe_variable, values[names], names, is_text)
  offset <- check_per_row(chunk_offset(model, values), "offset", n)
  list(counts = counts, variables = variables, r = use(model, variables, values, weights, offset))
}

merge_summaries <- function(a, b, model) {
  counts <- a$counts + b$counts
  if (is.null(a$variables)) {
    a <- b
  } else if (!is.null(b$variables)) {
    a$variables <- Map(merge_variables, a$variables, b$variables)
    wide_grids(model, a$variables)
    a$r <- merge_either(a$r, b$r, merge_factors)
  }
  a$counts <- counts
  a
}

# The summary of all shares, from the `step` that reads one, with the `model` and the `types`. Its
# factors have their levels in their final order.
read_all <- function(team, step) {
  read <- read_shares(function(types) team$ask(step, types))
  summary <- Reduce(function(a, b) merge_either(a, b, merge_summaries, read$model), read$totals)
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
  c(summary, list(model = read$model, types = read$schema$types))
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
  if (variable$kind == "text") {
    variable$labels <- as_input_error(sort(variable$labels))
    written <- read$schema$types$file[[name]]
    if (isTRUE(written$is_guessed) && written$kind == "text") warn_if_misread(name, variable$labels)
  } else if (variable$kind == "factor") {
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
