# Reads a source under one schema, going back when a chunk widens it.
#
# Beside its formula, a blueprint may say what is known of its source: the `types` that are settled,
# what an earlier reading has `seen`, and for new data the `fixed` types of a fit. It may say that
# its columns `are_judged` for text among numbers already, or that its code `is_tried` already,
# and that the rows must come `in_order`.
#
# A reading has the bound `blueprint`, the `types` it ended with and the `total` that was made of
# its chunks, which is of no use after a `failure`. It has the number of `rows` and their `digests`,
# its `trials`, `warnings` and the `reads` of its scope. It has the `tallies` of its columns, and
# the names of those whose text is `consequential`.

most_readings <- 50

# `add(total, blueprint, values)` takes each chunk's values into the total, which starts as NULL.
# Their attribute `chunk` has its `place`, `position`, `rows` and `columns`. Without `add`, reading
# ends once the blueprint is bound.
read_source <- function(source, blueprint, types, add) {
  wasted <- 0
  seed <- random_seed()
  for (attempt in seq_len(most_readings)) {
    set_seed(seed)
    schema <- new_schema(with_settled(types, blueprint$types), blueprint$fixed)
    # Early on it pays to go back at once. Later, the rest is first read for its types alone.
    reading <- read_once(source, blueprint, schema, add, 0.25 - wasted)
    if (!isTRUE(source$is_partition) && isTRUE(reading$is_complete)) {
      check_tallies(list(reading))
      check_same_rows(reading, if (attempt > 1L) complete)
    }
    complete <- if (isTRUE(reading$is_complete)) reading
    may_pass <- !is.null(reading$failure) && !identical(schema$types, reading$types_at_failure)
    reading$types <- types <- trusted_types(schema)
    if (is.infinite(schema$outdated) && !may_pass) {
      return(reading)
    }
    wasted <- wasted + reading$fraction
    seed <- seed %or% random_seed()
  }
  abort_unsettled()
}

abort_unsettled <- function() {
  abort_input("the types or levels of the data change each time that it is read")
}

read_once <- function(source, blueprint, schema, add, affordable) {
  observes <- !isTRUE(blueprint$is_whole) && is.null(schema$fixed)
  scope <- new_scope(schema, blueprint$env, source$transform, observes)
  reading <- list2env(list(blueprint = blueprint, rows = 0, fraction = 0, is_complete = TRUE))
  is_tried <- is.null(add) || isTRUE(blueprint$is_whole) || isTRUE(blueprint$is_tried)
  trials <- if (!is_tried) new_trials()
  request <- source_request(source, blueprint, schema, is.null(add))
  began <- Sys.time()
  visit <- function(chunk) {
    schema$place <- chunk$place
    frame <- at_place(chunk$place, typed_frame(schema, chunk, request$computed))
    count_chunk(reading, source, scope, chunk, frame)
    if (is_trusted(schema, "transform")) {
      tryCatch(
        at_place(chunk$place, take_chunk(reading, scope, trials, chunk, frame, add)),
        gpurs_error_input = function(error) note_failure(reading, schema, error)
      )
    }
    reading$fraction <- chunk$fraction %or% 1
    show_rows(reading$rows, began, chunk$fraction %or% NA, reading$failure)
    is_bound <- is.null(add) && !is.null(reading$blueprint$terms)
    is_early <- is.finite(schema$outdated) && reading$fraction <= affordable
    reading$is_complete <- !is_bound && !is_early
    reading$is_complete
  }
  on.exit({
    end_progress()
    keep_freed("chunks", 0)
  })
  withCallingHandlers(each_chunk(source, request, visit), warning = function(warning) {
    reading$warnings[paste(":", conditionMessage(warning))] <- list(warning)
    tryInvokeRestart("muffleWarning")
  })
  # What is left of a small source is tried with that of the other partitions.
  is_own <- length(trials$inputs) && (trials$windows > 0 || isTRUE(trials$is_random))
  if (is_own && is_sound(reading, schema)) {
    close_window(trials, reading$tried, scope)
  }
  c(as.list(reading), list(trials = as.list(trials), reads = constant_reads(scope)))
}

# See each_chunk(). A transform gets every column, and may compute with any.
source_request <- function(source, blueprint, schema, is_brief) {
  expressions <- blueprint$expressions %or% unbound_expressions(blueprint)
  is_plain <- is.null(source$transform)
  names <- blueprint$columns %or% free_names(expressions)
  list(
    columns = if (is_plain && !"." %in% names) names,
    computed = if (is_plain) free_names(Filter(is.call, expressions)),
    kinds = function(names) vapply(schema$types$file[names], \(type) type$kind %or% "", ""),
    in_order = isTRUE(blueprint$in_order),
    is_brief = is_brief
  )
}

is_sound <- function(reading, schema) is.infinite(schema$outdated) && is.null(reading$failure)

# An error waits for the end of the source if later rows may mend it, or may show its cause.
note_failure <- function(reading, schema, error) {
  if (!isTRUE(error$may_pass) && !length(doubtful_tallies(reading$tallies))) {
    stop(error)
  }
  if (is.null(reading$failure)) {
    reading$failure <- error
    reading$types_at_failure <- schema$types
  }
}

show_rows <- function(rows, began, fraction, failure = NULL) {
  seconds <- seconds_since(began)
  if (is_fork()) {
    cat(sprintf("%f", c(rows, fraction)), file = process$report)
  } else if (seconds > 2) {
    counts <- format_count(c(rows, rows / seconds))
    waiting <- if (!is.null(failure)) "; later rows may yet mend an error"
    show_progress(fraction, paste0(counts[1], " rows, ", counts[2], " a second", waiting))
  }
}

# Notes what is to be known of a chunk's rows as the source gave them.
count_chunk <- function(reading, source, scope, chunk, frame) {
  blueprint <- reading$blueprint
  reading$rows <- reading$rows + nrow(frame)
  if (is.null(source$files) && is.null(source$original) && !isTRUE(blueprint$is_whole)) {
    sorted <- chunk$data[order(enc2utf8(names(chunk$data)), method = "radix")]
    # A database may add numbers up in another order each time.
    reading$digests <- add_digests(reading$digests, digest_rows(sorted, is_rounded = TRUE))
  }
  if (length(chunk$tallies) && !isTRUE(blueprint$are_judged)) {
    add_tallies(reading, chunk$tallies, frame, scope, isTRUE(source$is_partition))
  }
}

# Takes a chunk through the stages, as far as the schema can be trusted.
take_chunk <- function(reading, scope, trials, chunk, frame, add) {
  has_transform <- !is.null(scope$roots$transform)
  is_tried <- function() !is.null(trials) && is_sound(reading, scope$schema)
  if (has_transform && is_tried()) {
    begin_trial(trials, frame, reading$tried, scope)
  }
  seed <- random_seed()
  frame <- transformed(scope, frame)
  if (is.null(reading$blueprint$terms) && is_trusted(scope$schema, "data")) {
    reading$blueprint <- bind_blueprint(reading$blueprint, names(frame))
  }
  blueprint <- reading$blueprint
  if (is.null(add) || is.null(blueprint$terms)) {
    return()
  }
  if (!has_transform) {
    check_columns(blueprint$columns, frame, chunk)
  }
  found <- forged(blueprint, scope, frame)
  tried <- reading$tried <- reading$tried %or% tried_blueprint(blueprint, scope)
  if (!identical(seed, random_seed())) {
    note_drawing(if (is_tried()) trials, scope$schema, seed)
  }
  if (!is.null(tried) && is_tried()) {
    if (!has_transform) {
      begin_trial(trials, new_frame(found$columns[tried$columns]), tried, scope)
      trials$seed <- if (length(trials$inputs) == 1L) seed else trials$seed
    }
    end_trial(trials, trial_output(tried, found), tried, scope)
  }
  if (!is.null(found) && is_sound(reading, scope$schema)) {
    facts <- c(chunk[c("place", "position")], list(rows = nrow(frame), columns = found$columns))
    reading$total <- add(reading$total, blueprint, `attr<-`(found$values, "chunk", facts))
  }
}

# The user's code has drawn random numbers, from this `seed`.
note_drawing <- function(trials, schema, seed) {
  leave_fork()
  if (!is.null(trials)) {
    trials$is_random <- TRUE
    # Only numbers that were drawn from a known seed can be drawn again.
    schema$outdated <- if (is.null(seed)) length(stages) else Inf
  }
}

# Refuses what has been `seen` of a source, unless its rows are those that were seen `before`.
check_same_rows <- function(seen, before) {
  shared <- intersect(names(seen$digests), names(before$digests))
  is_other <- unlist(seen$digests[shared]) != unlist(before$digests[shared])
  if (any(is_other, seen$rows != before$rows)) {
    abort_other_rows()
  }
}

abort_other_rows <- function() {
  abort_input(
    "the data has changed since it was first read. A function must not give other rows after ",
    "`reset = TRUE`, nor a query or `transform` when it runs again"
  )
}
