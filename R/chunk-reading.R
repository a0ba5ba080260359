# Reads a source under one schema, going back when a chunk widens it.
#
# A reading has the `model`, the `types` it ended with, the `total` that was made of its chunks, its
# `watch`, the `tallies` of text among numbers and the `warnings`. It has no usable total if it has
# a `failure`, or if it `is_doubtful`: see csv-misread.R.

most_readings <- 50

# `add(total, model, values, n)` takes each chunk's values into the total, which starts as NULL.
# They have its `position` as an attribute. `fixed` has the types of a fit, for a prediction.
# Without `add`, reading ends once the model is bound.
read_source <- function(source, model, types, add, fixed = NULL) {
  wasted <- 0
  rows <- NULL
  for (attempt in seq_len(most_readings)) {
    schema <- new_schema(with_settled(types, model$types))
    schema$fixed <- fixed
    # Early on it pays to go back at once. Later, the rest is first read for its types alone.
    reading <- read_once(source, model, schema, add, 0.25 - wasted)
    if (is.function(source) && !identical(reading$rows, rows %or% reading$rows)) {
      abort_input(
        "the function in `data` had to be read again, but gave other rows after `reset = TRUE`"
      )
    }
    may_pass <- !is.null(reading$failure) && !identical(schema$types, reading$types_at_failure)
    reading$types <- types <- trusted_types(schema)
    if (reading$is_doubtful || (is.infinite(schema$outdated) && !may_pass)) {
      return(reading)
    }
    wasted <- wasted + reading$fraction
    rows <- reading$rows
  }
  abort_unsettled()
}

abort_unsettled <- function() {
  abort_input("the types or levels of the data change each time that it is read")
}

read_once <- function(source, model, schema, add, affordable) {
  reading <- list2env(list(model = model, watch = new_watch(), warnings = list(), fraction = 0))
  note_warning <- function(warning) {
    if (!conditionMessage(warning) %in% vapply(reading$warnings, conditionMessage, "")) {
      reading$warnings[[length(reading$warnings) + 1L]] <- warning
    }
    tryInvokeRestart("muffleWarning")
  }
  note_failure <- function(error) {
    if (!isTRUE(error$may_pass)) {
      stop(error)
    }
    if (is.null(reading$failure)) {
      reading$failure <- error
      reading$types_at_failure <- schema$types
      reading$failed_at <- Sys.time()
    }
  }
  visit <- function(chunk, fraction) {
    if (reaches(schema, "transform") && !isTRUE(schema$is_doubtful)) {
      tryCatch(take_chunk(reading, source, schema, chunk, add), gpurs_error_input = note_failure)
    }
    explain_wait(reading)
    reading$fraction <- if (is.na(fraction)) 1 else fraction
    if (is.null(add) && !is.null(reading$model$terms)) {
      return(FALSE)
    }
    is.infinite(schema$outdated) || isTRUE(schema$is_doubtful) || reading$fraction > affordable
  }
  reading$rows <- withCallingHandlers(
    each_chunk(source, schema, column_uses(model), visit),
    warning = note_warning
  )
  c(as.list(reading), list(tallies = schema$tallies, is_doubtful = isTRUE(schema$is_doubtful)))
}

explain_wait <- function(reading) {
  if (!is.null(reading$failed_at) && seconds_since(reading$failed_at) > 2) {
    reading$failed_at <- NULL
    message(
      "An error ",
      conditionMessage(reading$failure),
      "\nReading on, in case later rows settle a type or a level that it lacked."
    )
  }
}

# Takes a chunk through the stages, as far as the schema can be trusted.
take_chunk <- function(reading, source, schema, chunk, add) {
  values <- at_place(schema$place, {
    if (!is.function(source)) {
      chunk <- transformed(source, schema, chunk)
    }
    if (is.null(reading$model$terms) && reaches(schema, "data")) {
      reading$model <- bind_model(reading$model, names(chunk))
    }
    if (nrow(chunk) && reaches(schema, "data") && !is.null(add)) {
      columns <- chunk_columns(reading$model, schema, chunk, is.function(source))
      if (reaches(schema, "calls")) chunk_values(reading$model, schema, columns, nrow(chunk))
    }
  })
  if (!is.null(values) && is.infinite(schema$outdated) && is.null(reading$failure)) {
    reading$watch <- watch_chunk(reading$watch, reading$model, schema, columns, values)
    attr(values, "position") <- schema$position
    reading$total <- at_place(schema$place, add(reading$total, reading$model, values, nrow(chunk)))
  }
}

# Whether a reading must be done again under these types.
is_outdated <- function(reading, types) {
  reading$is_doubtful ||
    is.finite(first_outdated(reading$types, types)) ||
    (!is.null(reading$failure) && !identical(reading$tried, types))
}

# Calls `read(types, skipped)` until one schema holds for all shares. It gives a reading of each,
# but for those whose numbers are `skipped`. Returns their `totals`, the `rows` that they read, the
# `schema` and the `orders` of the watched factors' levels.
read_shares <- function(read, types = NULL, fixed = NULL) {
  readings <- list()
  holding <- integer()
  for (attempt in seq_len(most_readings)) {
    readings <- replace(read(types, holding), holding, readings[holding])
    merged <- merge_types(lapply(readings, `[[`, "types"))
    merged$file <- vetted_types(merged$file, lapply(readings, `[[`, "tallies"))
    is_alone <- length(readings) == 1L
    # A share that failed gets another try only if the others have taught it something.
    readings <- lapply(readings, `[[<-`, "tried", if (is_alone) merged else types)
    types <- merged
    holding <- which(!vapply(readings, is_outdated, NA, types))
    if (length(holding) == length(readings)) {
      return(finish_readings(readings, types, fixed))
    }
  }
  abort_unsettled()
}

finish_readings <- function(readings, types, fixed) {
  failure <- Find(Negate(is.null), lapply(readings, `[[`, "failure"))
  if (!is.null(failure)) {
    abort_input(conditionMessage(failure))
  }
  warning_once(lapply(unlist(lapply(readings, `[[`, "warnings"), FALSE), warning))
  schema <- new_schema(types)
  schema$fixed <- fixed
  model <- readings[[1]]$model
  orders <- finish_watches(lapply(readings, `[[`, "watch"), model, schema)
  list(
    totals = lapply(readings, `[[`, "total"),
    rows = sum(vapply(readings, `[[`, 1, "rows")),
    model = model,
    schema = schema,
    orders = orders
  )
}
