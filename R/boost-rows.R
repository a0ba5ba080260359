# Reads the rows of boosted trees.
#
# A sample is what the native code takes: a `table` of codes with its `bins`, and the rows' `y`,
# `weights` and `offset`. A part is a chunk that waits to be binned. It has its `position`, its
# number of `rows`, and in the store what is `given` of each row and `blocks` of the predictors.

# The cuts are found for one block of all the parts at a time.
most_blocks <- 16L
# Parts are read only twice, so files cost little time and save most of the memory.
most_waiting_bytes <- 5e8

# The `sample`, and what a `fit` keeps of its data. The `extras` and the response's `levels` are for
# validation. The rows of a data frame have their `names`.
training_rows <- function(data, model, loss, max_bin) {
  frame <- if (!is_chunk_source(data)) frame_source(data, model)
  source <- frame$source %or% data
  model <- frame$model %or% with_constants(source, model)
  team <- new_team(source, model, stores = TRUE, may_hold = FALSE)
  on.exit(team$close())
  read <- read_team(team, source, model, store_boost_share, loss)
  summary <- joint_summary(read, model, check_level_counts)
  positions <- vapply(summary$parts, `[[`, c(0, 0), "position")
  parts <- summary$parts[order(positions[1L, ], positions[2L, ])]
  levels <- response_levels(summary$variables)
  if (length(levels) == 1L) {
    abort_input("the response is \"", levels, "\" in every row, so there is nothing to learn")
  }
  fit <- described_data(summary, parts[[1]]$expressions, frame$outside)
  fit$transform <- transform_text(source)
  if (fit$nobs > .Machine$integer.max) {
    abort_input("boosted trees take at most 2,147,483,647 rows")
  }
  sample <- joined_rows(lapply(parts, function(part) load_values(part$given)), levels)
  sample$bins <- training_bins(parts, fit, sample$weights, max_bin)
  sample$table <- bind_rows(with_progress(parts, "binning", function(part) {
    coded_table(fit, sample$bins, unlist(lapply(part$blocks, load_values), FALSE), part$rows)
  }))
  list(
    sample = sample,
    fit = fit,
    extras = model$extras[names(model$extras) != "(subset)"],
    levels = levels,
    names = if (length(sample$row) == length(frame$names) && is.null(model$picked)) {
      frame$names
    } else {
      frame$names[sample$row]
    }
  )
}

store_boost_share <- function(share, types, loss) {
  read_source(share$source, share$model, types, function(total, model, values, n) {
    if (is.null(total)) {
      close_store(share)
      share$store <- if (!isTRUE(model$is_whole)) new_store(share, most_waiting_bytes)
    }
    own <- summarise_boost_chunk(model, values, loss, share$store)
    merge_either(total, own, merge_summaries, model, check_level_counts)
  })
}

# A summary as in chunk-summary.R, with the chunk as its part. A data frame needs no `store`.
summarise_boost_chunk <- function(model, values, loss, store) {
  part <- list(position = attr(values, "position"))
  if (isTRUE(model$is_whole)) {
    whole <- whole_frame_values(model, values)
    values <- whole$values
    part$expressions <- whole$expressions
  }
  names <- predictor_variables(model)
  rows <- counted_rows(model, values, loss)
  n <- part$rows <- length(rows$given$y)
  summary <- list(counts = c(weighted = as.double(n), dropped = rows$dropped))
  if (n > 0L) {
    coded <- with_coded_text(rows$values, c(names(values)[1], names))
    described <- coded$values[names(coded$was_text)]
    summary$variables <- Map(describe_predictor, described, names(described), coded$was_text)
    check_level_counts(model, summary$variables)
    count <- if (is.null(store)) 1L else most_blocks
    blocks <- unname(split(names, ceiling(seq_along(names) * count / length(names))))
    keep <- function(values) {
      if (is.null(store)) list(values = values) else store_values(store, values)
    }
    part$blocks <- lapply(blocks, function(names) keep(described[names]))
    part$given <- keep(rows$given)
    summary$parts <- list(part)
  }
  summary
}

predictor_variables <- function(model) {
  names <- intersect(names(model$expressions)[-1], unlist(model$members))
  if (!length(names)) {
    abort_argument("formula", "must have a predictor")
  }
  names
}

check_level_counts <- function(model, variables) {
  counts <- vapply(variables, function(x) if (is.character(x$labels)) length(x$labels) else 0L, 1L)
  if (counts[1] > 2L) {
    abort_input(
      "the response has over two levels: ",
      toString(encodeString(utils::head(variables[[1]]$labels, 20L), quote = "\""), 100),
      ". Compare it with those that count as a success"
    )
  }
  if (any(counts > most_codes)) {
    name <- names(which.max(counts))
    abort_input("`", name, "` has over 65,535 levels. ", many_levels_advice)
  }
}

# The `values` in the rows that count, what is `given` of those, and the number `dropped`.
counted_rows <- function(model, values, loss) {
  model$carried <- c(model$carried, if (is.null(model$picked)) "(row)")
  found <- fitted_rows(model, values)
  values <- found$values
  n <- NROW(values[[1]])
  if (n == 0L) {
    return(found)
  }
  given <- boost_response(values[[1]], check_weights(values[["(weights)"]], "weights", n), loss)
  given$offset <- check_per_row(chunk_offset(model, values), "offset", n)
  given$row <- values[["(row)"]]
  if (!is.null(given$weights) && min(given$weights) == 0) {
    kept <- which(given$weights > 0)
    values <- lapply(values, rows_of, kept)
    given <- lapply(given, rows_of, kept)
  }
  list(values = values, given = given, dropped = found$dropped)
}

# The response as `y`, which is numbers or a factor, and any `weights`.
boost_response <- function(y, weights, loss) {
  is_binomial <- loss == "binomial"
  if (is_binomial && NCOL(y) == 1L && (is.factor(y) || is.character(y))) {
    return(list(y = if (is.factor(y)) y else code_text(c(y)), weights = weights))
  }
  if (!is_numeric_response(y) || NCOL(y) > 1L + is_binomial) {
    abort_input(
      "the response of the ",
      loss,
      " family must be ",
      if (is_binomial) "one column, or two of counts" else "one numeric column"
    )
  }
  check_finite(y, "the response")
  ends <- c(min(unclass(y)), max(unclass(y)))
  if (loss != "gaussian" && ends[1] < 0) {
    abort_input("the response of the ", loss, " family must not be negative, but has ", ends[1])
  }
  if (NCOL(y) == 2L) {
    trials <- rowSums(y)
    return(list(y = unname(y[, 1] / trials), weights = unname(trials) * (weights %or% 1)))
  }
  if (is_binomial && ends[2] > 1) {
    abort_input("the response of the binomial family must be from 0 to 1, but has ", ends[2])
  }
  list(y = y, weights = weights)
}

# What is given of all the rows, from that of each chunk. A factor's second level is success.
joined_rows <- function(givens, levels) {
  as_number <- function(x) {
    if (!is.factor(x)) {
      return(as.double(x))
    }
    numbers <- (match(levels(x), levels) - 1)[x]
    if (anyNA(numbers)) {
      label <- encodeString(as.character(x[is.na(numbers)][1]), quote = "\"")
      abort_input("the response has the level ", label, ", which the fit has not seen")
    }
    numbers
  }
  joined <- function(name) bind_rows(lapply(givens, function(given) as_number(given[[name]])))
  c(sapply(c("y", "weights", "offset"), joined, simplify = FALSE), list(row = givens[[1]]$row))
}

validation_sample <- function(fit, validation, training, loss) {
  model <- list(formula = fit$terms, extras = training$extras, env = environment(fit$terms))
  model <- bind_model(c(model, takes_missing = TRUE, keeps_na = FALSE), fit$columns)
  fit$xlevels[names(model$expressions)[1]] <- list(training$levels)
  bins <- training$sample$bins
  bins$has_missing[] <- 1L
  add <- function(chunks, model, values, n, coded) {
    rows <- counted_rows(model, values, loss)
    n <- length(rows$given$y)
    c(chunks, if (n > 0L) list(c(rows$given, list(table = coded(rows$values, n)))))
  }
  chunks <- fold_coded(fit, bins, model, validation, add)
  if (!length(chunks)) {
    abort_input("there are no rows with a response")
  }
  table <- bind_rows(lapply(chunks, `[[`, "table"))
  c(joined_rows(chunks, training$levels), list(table = table, bins = bins))
}
