# Reads the rows of boosted trees.
#
# A sample is what the native code takes: a `table` of codes with its `bins`, and the rows' `y`,
# `weights` and `offset`. A part is a chunk that waits to be binned. It has its `position`, its
# number of `rows`, and in the store what is `given` of each row and its `predictors`.

# Parts are read only three times, so files cost little time and save most of the memory.
most_waiting_bytes <- 5e8

# The `sample`, and what a `fit` keeps of its data. The `extras` and the response's `levels` are for
# validation. The rows of a data frame have their `names`, and may include `idle` ones.
training_rows <- function(data, blueprint, loss, max_bin) {
  frame <- if (!is_source(data)) whole_frame(data, blueprint)
  source <- frame$source %or% as_source(data)
  kept <- if (is.null(frame)) with_kept_constants(source, blueprint) else c(frame, close = list)
  on.exit(kept$close())
  blueprint <- kept$blueprint
  pool <- new_pool(kept$source, blueprint, stores = TRUE, may_hold = FALSE)
  on.exit(pool$close(), TRUE)
  read <- scan_pool(pool, kept$source, blueprint, store_boost_partition, loss)
  summary <- joint_summary(read, source, check_level_counts)
  parts <- in_source_order(summary$parts)
  levels <- response_levels(summary$variables)
  if (length(levels) == 1L) {
    abort_input("the response is \"", levels, "\" in every row, so there is nothing to learn")
  }
  fit <- described_data(summary, parts[[1]]$expressions, frame$outside)
  fit$transform <- transform_text(source)
  if (fit$nobs > .Machine$integer.max) {
    abort_input("boosted trees take at most 2,147,483,647 rows")
  }
  sample <- joined_rows(list(load_values(lapply(parts, `[[`, "given"))), levels)
  sample <- c(sample, binned_parts(parts, fit, sample$weights, max_bin))
  idle <- parts[[1]]$idle
  rows <- with_idle(sample$row, idle$given$row, idle$places)
  is_all <- length(rows) == length(frame$names) && is.null(blueprint$picked)
  found <- list(sample = sample, idle = idle, fit = fit, levels = levels)
  found$extras <- blueprint$extras[names(blueprint$extras) != "(subset)"]
  c(found, list(names = if (is_all) frame$names else frame$names[rows]))
}

# Values of the rows that count, with those of the `idle` ones in their `places`.
with_idle <- function(values, idle, places) {
  if (!length(places)) {
    return(values)
  }
  all <- vector(typeof(values), length(values) + length(places))
  replace(replace(all, -places, values), places, idle)
}

store_boost_partition <- function(partition, types, loss) {
  add <- function(total, blueprint, values) {
    store <- if (!isTRUE(blueprint$is_whole)) partition$store
    own <- summarise_boost_chunk(blueprint, values, loss, store)
    merge_either(total, own, merge_summaries, blueprint, check_level_counts)
  }
  fold_into_store(partition, types, add, most_waiting_bytes)
}

# A summary as in scan-summary.R, with the chunk as its part. A data frame needs no `store`.
summarise_boost_chunk <- function(blueprint, values, loss, store) {
  part <- attr(values, "chunk")["position"]
  if (isTRUE(blueprint$is_whole)) {
    whole <- whole_frame_values(blueprint, values)
    values <- whole$values
    part$expressions <- whole$expressions
  }
  names <- predictor_variables(blueprint, values)
  rows <- counted_rows(blueprint, values, loss)
  part$idle <- rows$idle
  n <- part$rows <- length(rows$given$y)
  summary <- list(counts = c(weighted = as.double(n), dropped = rows$dropped))
  if (n > 0L) {
    coded <- with_coded_text(rows$values, c(names(values)[1], names))
    described <- coded$values[names(coded$was_text)]
    summary$variables <- Map(describe_predictor, described, names(described), coded$was_text)
    check_level_counts(blueprint, summary$variables)
    part$predictors <- store_values(store, described[names])
    part$given <- store_values(store, rows$given)
    summary$parts <- list(part)
  }
  summary
}

validation_sample <- function(fit, validation, training, loss) {
  blueprint <- list(formula = fit$terms, extras = training$extras, env = environment(fit$terms))
  blueprint <- bind_blueprint(c(blueprint, takes_missing = TRUE, keeps_na = FALSE), fit$columns)
  fit$xlevels[names(blueprint$expressions)[1]] <- list(training$levels)
  bins <- training$sample$bins
  bins$has_missing[] <- 1L
  add <- function(chunks, blueprint, values, n, coded) {
    rows <- counted_rows(blueprint, values, loss)
    n <- length(rows$given$y)
    c(chunks, if (n > 0L) list(c(rows$given, list(table = coded(rows$values, n)))))
  }
  chunks <- fold_coded(fit, bins, blueprint, validation, add)
  if (!length(chunks)) {
    abort_input("there are no rows with a response")
  }
  table <- bind_rows(lapply(chunks, `[[`, "table"))
  c(joined_rows(chunks, training$levels), list(table = table, bins = bins))
}
