# One process's share of the chunks: reading it once, and what that yields.
#
# A summary has the `model`, its `variables`, a `probe`, the `counts` of rows and, for a linear
# model, the factor `r`. Summaries are small, and merge in any order.

new_share <- function(source, model) list2env(list(source = source, model = model))

# Reads the share. `use(variables, values, weights, offset)` gives a chunk's factor, or NULL.
read_share <- function(share, use) {
  total <- NULL
  each_chunk(share$source, used_names(share$model), function(chunk) {
    if (is.null(share$model$terms)) {
      share$model <- bind_model(share$model, chunk)
    }
    total <<- merge_summaries(total, summarise_chunk(share$model, chunk, use))
  })
  total
}

summarise_chunk <- function(model, chunk, use) {
  found <- chunk_variables(model, chunk)
  values <- found$values
  n <- NROW(values[[1]])
  weights <- check_weights(values[["(weights)"]], "weights", n)
  positive <- if (is.null(weights)) 1 else weights[weights > 0]
  counts <- c(
    rows = n,
    weighted = if (is.null(weights)) n else length(positive),
    dropped = found$dropped,
    log_weights = sum(log(positive))
  )
  summary <- list(model = model, counts = counts)
  if (n == 0L) {
    return(summary)
  }
  names <- unique(c(names(values)[1], unlist(term_variables(model))))
  for (name in names(Filter(is.double, values[names]))) {
    check_finite(values[[name]], paste0("`", name, "`"))
  }
  summary$probe <- found$probe
  is_text <- vapply(values[names], function(x) is.character(x) && !is.matrix(x), NA)
  values[names[is_text]] <- lapply(values[names[is_text]], code_text)
  summary$variables <- Map(describe_variable, values[names], names, is_text)
  summary$r <- use(summary$variables, values, weights, chunk_offset(model, values))
  summary
}

merge_summaries <- function(a, b) {
  if (is.null(a) || is.null(b)) {
    return(if (is.null(a)) b else a)
  }
  counts <- a$counts + b$counts
  if (is.null(a$variables)) {
    a <- b
  } else if (!is.null(b$variables)) {
    a$variables <- Map(merge_variables, a$variables, b$variables, names(a$variables))
    wide_grids(a$model, a$variables)
    check_row_wise(a$model, list(a$probe, b$probe))
    a$r <- merge_factors(a$r, b$r)
  }
  a$counts <- counts
  a
}

# The summary of all shares, from the `step` that reads one.
read_all <- function(team, step) {
  summary <- Reduce(merge_summaries, team$ask(step))
  if (is.null(summary) || summary$counts[["weighted"]] == 0) {
    abort_input("there are no complete rows to fit")
  }
  summary
}
