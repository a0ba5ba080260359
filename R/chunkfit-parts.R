# The chunks of a model as parts, which each partition keeps between passes or hands over.

# Reads a source once. Gives its `summary`, `ask(step, ...)`, which has `step(partition, plan, ...)`
# of each partition, and `close()`. The plan has the `family`, the response's `levels` and the
# `types`.
store_source <- function(source, blueprint, family) {
  kept <- with_kept_constants(source, blueprint)
  on.exit(kept$close())
  pool <- unfinished <- new_pool(kept$source, kept$blueprint, stores = TRUE)
  on.exit(if (!is.null(unfinished)) unfinished$close(), TRUE)
  summary <- joint_summary(scan_pool(pool, kept$source, kept$blueprint, store_partition), source)
  if (length(summary$parts)) {
    workers <- pool
    on.exit(workers$close(), TRUE)
    pool <- unfinished <- local_pool(source, summary$blueprint)
    pool$ask(adopt_parts, summary$parts)
    summary$parts <- NULL
  }
  unfinished <- NULL
  plan <- list(family = family, levels = response_levels(summary$variables), types = summary$types)
  list(summary = summary, ask = function(step, ...) pool$ask(step, plan, ...), close = pool$close)
}

# What a family is given of each row.
given_rows <- function(values, weights, offset) {
  starts <- list(etastart = values[["(etastart)"]], mustart = values[["(mustart)"]])
  c(list(y = values[[1]], weights = weights, offset = offset), starts)
}

store_partition <- function(partition, types) {
  use <- function(blueprint, variables, values, weights, offset) {
    given <- given_rows(values, weights, offset)
    keep_part(partition, blueprint, variables, values[names(variables)], given)
    NULL
  }
  close_store(partition)
  reading <- fold_into_store(partition, types, function(...) add_summary(..., use))
  partition$blueprint <- reading$blueprint
  partition$is_stored <- TRUE
  with_handed_parts(reading, partition)
}

# A partition's reading, whose total has any parts that it hands over.
with_handed_parts <- function(reading, partition) {
  if (isTRUE(partition$hands_over) && !is.null(reading$total)) {
    reading$total$parts <- partition$parts
  }
  reading
}

keep_part <- function(partition, blueprint, variables, values, given) {
  design <- wide_design(blueprint, variables, values)
  kept <- on_device(partition$store, design, NULL)
  part <- list(
    names = colnames(design),
    rows = nrow(design),
    variables = variables,
    design = store_values(partition$store, if (is.null(kept)) values else list(x = kept)),
    given = store_values(partition$store, given)
  )
  partition$parts <- c(partition$parts, list(part))
}

# Takes over the parts of workers that could not keep them.
adopt_parts <- function(partition, parts) {
  partition$store <- new_store(partition)
  partition$is_stored <- TRUE
  each_joined_part(parts, 2^24, function(...) keep_part(partition, partition$blueprint, ...))
}

# Calls `visit(variables, values, given)` on some parts, joined into designs of so many `cells`.
each_joined_part <- function(parts, cells, visit) {
  on.exit(end_progress())
  began <- Sys.time()
  width <- max(1, lengths(lapply(parts, `[[`, "names")))
  rows <- cumsum(vapply(parts, function(part) as.double(part$rows), 1))
  for (group in split(seq_along(parts), rows %/% min(2^20, cells / width))) {
    of_each <- function(name) lapply(parts[group], `[[`, name)
    variables <- Reduce(function(a, b) Map(merge_variables, a, b), of_each("variables"))
    visit(variables, load_values(of_each("design")), load_values(of_each("given")))
    show_rows(rows[max(group)], began, rows[max(group)] / max(rows))
  }
}

# Runs the family's preparation, which had to wait for the response's levels. Gives the `rows` that
# an engine needs, whether they are `binary`, and their `sums`.
family_rows <- function(given, plan, width) {
  y <- if (is.null(plan$levels)) given$y else factor(given$y, plan$levels)
  x <- new_design(NROW(y), vector("list", width), NULL, NULL)
  data <- initialise_family(plan$family, x, replace(given, "y", list(y)))
  rows <- list(y = data$y, weights = data$weights, offset = data$offset, n = data$n)
  rows$eta <- starting_eta(plan$family, data)
  n <- length(data$y)
  w <- data$weights
  sums <- if (data$binary) {
    c(used = n, weight = n, response = sum(data$y))
  } else {
    c(used = sum(w != 0), weight = sum(w), response = sum(w * data$y))
  }
  rows <- lapply(Filter(Negate(is.null), rows), as.double)
  list(rows = rows, binary = data$binary, sums = c(rows = n, sums))
}

prepare_part <- function(store, part, plan) {
  given <- load_values(list(part$given))
  store$room <- store$room + sum(attr(part$given, "bytes"))
  prepared <- family_rows(given, plan, length(part$names))
  if (native_is_resident(part$design[[1]]$value)) {
    prepared$rows <- lapply(prepared$rows, function(values) on_device(store, values, values))
  }
  prepared$rows <- store_values(store, prepared$rows)
  c(part[c("names", "variables", "design")], prepared)
}

# Merges `work(part, rows, engine, go_to)` over a partition's parts. A part has its design as `x`.
over_parts <- function(partition, plan, merge, work) {
  if (!isTRUE(partition$is_stored)) {
    store_partition(partition, plan$types)
  }
  on.exit(end_progress())
  began <- Sys.time()
  total <- NULL
  done <- 0
  for (k in seq_along(partition$parts)) {
    if (is.null(partition$parts[[k]]$sums)) {
      partition$parts[[k]] <- prepare_part(partition$store, partition$parts[[k]], plan)
    }
    part <- partition$parts[[k]]
    kept <- load_values(list(part$design))
    is_resident <- native_is_resident(kept[[1]])
    part$x <- if (is_resident) kept[[1]] else wide_design(partition$blueprint, part$variables, kept)
    rows <- load_values(list(part$rows))
    found <- on_rows(part$x, part$names, rows, plan$family, function(...) work(part, rows, ...))
    total <- merge_either(total, found, merge)
    done <- done + part$sums[["rows"]]
    show_rows(done, began, k / length(partition$parts))
  }
  total
}

# The value of `work(engine, go_to)`, where `go_to(point)` evaluates the rows there.
on_rows <- function(x, names, rows, family, work) {
  with_engine(x, rows, family, FALSE, function(engine) {
    work(engine, function(point) {
      if (is.null(point)) engine$start_at(rows$eta) else engine$move(wide_part(point, names))
    })
  })
}

root_weights_at <- function(point, engine, go_to) {
  go_to(point)
  engine$weigh()
  engine$get("root_weight")
}

# The `deviance` of a `fit` and its working `residuals` at its `point`. The `roots` of its working
# weights are those of the point that it was `solved_at`, as in glm().
working_values <- function(fit, engine, go_to) {
  roots <- root_weights_at(fit$solved_at, engine, go_to)
  list(roots = roots, deviance = go_to(fit$point)$deviance, residuals = engine$get("residual"))
}
