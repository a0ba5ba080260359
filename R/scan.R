# A pass over a source: its partitions are read until one schema holds for all.

# Has each partition of a pool read by `step(partition, types, ...)`. Gives their `totals`, the
# bound `blueprint`, a `scope` with the schema, the `orders` of the levels of terms, what was `seen`
# of the source, and the `reads` of the user's code.
scan_pool <- function(pool, source, blueprint, step, ...) {
  scan <- function() scan_partitions(pool, source, blueprint, step, ...)
  if (is.null(pool$fall_back)) {
    return(scan())
  }
  tryCatch(scan(), error = function(error) {
    # A fault that is found in the data would only be found again.
    if (length(c(error$line, error$column)) || is_time_limit(error)) {
      stop(error)
    }
    pool$fall_back()
    scan()
  })
}

scan_partitions <- function(pool, source, blueprint, step, ...) {
  check_stamps(source, blueprint$seen)
  stamps <- source_stamps(source)
  readings <- list()
  types <- holding <- NULL
  for (attempt in seq_len(most_readings)) {
    readings <- replace(pool$ask(step, types, ..., skipped = holding), holding, readings[holding])
    check_tallies(readings)
    merged <- merge_types(lapply(readings, `[[`, "types"))
    # A partition that failed gets another try only if the others have taught it something.
    has_learnt <- length(readings) > 1L && !identical(types, merged)
    holds <- function(one) !is_outdated(one$types, merged) && !(has_learnt && !is.null(one$failure))
    types <- merged
    holding <- which(vapply(readings, holds, NA))
    if (length(holding) == length(readings)) {
      check_stamps(source, list(stamps = stamps))
      return(joined_readings(readings, source, blueprint, types, stamps))
    }
  }
  abort_unsettled()
}

joined_readings <- function(readings, source, blueprint, types, stamps) {
  of_each <- function(name) lapply(readings, `[[`, name)
  joined <- function(name) Reduce(\(a, b) merge_named(a, b, \(a, b) a), of_each(name), NULL)
  for (failure in Filter(length, of_each("failure"))) {
    abort_input(conditionMessage(failure))
  }
  seen <- list(stamps = stamps, rows = sum(unlist(of_each("rows"))))
  seen <- source$original$seen %or% c(seen, list(digests = readings[[1]]$digests))
  check_same_rows(seen, blueprint$seen)
  # Workers have only a copy of the formula's environment.
  bound <- readings[[1]]$blueprint
  bound$env <- blueprint$env
  scope <- new_scope(new_schema(types, blueprint$fixed), bound$env, source$transform)
  tried <- if (length(readings[[1]]$trials) && !is.null(bound$terms)) tried_blueprint(bound, scope)
  orders <- if (!is.null(tried)) finish_trials(of_each("trials"), tried, scope)
  lapply(joined("warnings"), warning)
  found <- list(totals = of_each("total"), reads = c(source$original$reads, joined("reads")))
  c(found, list(blueprint = bound, scope = scope, orders = orders, seen = seen))
}

check_stamps <- function(source, seen) {
  changed <- changed_files(source, seen)
  if (length(changed)) {
    abort_input(
      sprintf("the file %s ", dQuote(changed[1], FALSE)),
      if (file.exists(changed[1])) "has changed" else "is gone",
      " since the fit read it",
      if (length(changed) > 1L) sprintf(", and so for %d more", length(changed) - 1L),
      ". Fit the model again",
      fields = list(files = changed)
    )
  }
}

changed_files <- function(source, seen) source$files[source_stamps(source) != seen$stamps]

# A pass in which `add(total, blueprint, values, ...)` takes in each chunk. `finish(total, ...)`
# makes a partition's total one that can travel.
fold_source <- function(source, blueprint, add, ..., finish = NULL) {
  pool <- new_pool(source, blueprint)
  on.exit(pool$close())
  scan_pool(pool, source, blueprint, fold_partition, add, finish, ...)
}

fold_partition <- function(partition, types, add, finish, ...) {
  adding <- function(total, blueprint, values) add(total, blueprint, values, ...)
  reading <- read_source(partition$source, partition$blueprint, types, adding)
  if (!is.null(finish) && !is.null(reading$total)) {
    reading$total <- finish(reading$total, ...)
  }
  reading
}

# Reads a partition, which has a new `store` for each reading.
fold_into_store <- function(partition, types, add, most = Inf) {
  read_source(partition$source, partition$blueprint, types, function(total, blueprint, values) {
    if (is.null(total)) {
      close_store(partition)
      partition$store <- new_store(partition, most)
    }
    add(total, blueprint, values)
  })
}

# The warnings of a pass were given when the fit first made one.
quietly_again <- function(expr) suppressWarnings(expr, classes = "simpleWarning")
