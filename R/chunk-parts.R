# The chunks of a generalised linear model, as the parts that each share keeps between passes.

# Reads a source once. Gives its `summary`, `ask(step, ...)`, which has `step(share, plan, ...)` of
# each share, and `close()`. The plan has the `family`, the response's `levels` and the `types`.
store_source <- function(source, model, family) {
  model <- with_constants(source, model)
  team <- new_team(source, model, TRUE)
  on.exit(team$close())
  summary <- joint_summary(read_team(team, source, model, store_share), model)
  if (length(summary$parts)) {
    workers <- team
    team <- local_team(source, summary$model)
    on.exit(workers$close(), TRUE)
    team$ask(adopt_parts, summary$parts)
    summary$parts <- NULL
    workers$close()
  }
  on.exit()
  plan <- list(family = family, levels = response_levels(summary$variables), types = summary$types)
  list(summary = summary, ask = function(step, ...) team$ask(step, plan, ...), close = team$close)
}

response_levels <- function(variables) {
  if (variables[[1]]$kind %in% c("factor", "text")) variables[[1]]$labels
}

# What a family is given of each row.
given_rows <- function(values, weights, offset) {
  list(
    y = values[[1]],
    weights = weights,
    offset = offset,
    etastart = values[["(etastart)"]],
    mustart = values[["(mustart)"]]
  )
}

store_share <- function(share, types) {
  begin <- function() {
    close_store(share)
    share$store <- new_store(share)
  }
  use <- function(model, variables, values, weights, offset) {
    keep_part(
      share,
      model,
      variables,
      values[names(variables)],
      given_rows(values, weights, offset)
    )
    NULL
  }
  begin()
  reading <- read_source(share$source, share$model, types, function(total, model, values, n) {
    if (is.null(total) && length(share$parts)) {
      begin()
    }
    add_summary(total, model, values, use)
  })
  share$model <- reading$model
  if (isTRUE(share$hands_over) && !is.null(reading$total)) {
    reading$total$parts <- share$parts
  }
  reading
}

keep_part <- function(share, model, variables, values, given) {
  design <- wide_design(model, variables, values)
  kept <- on_device(share$store, design, NULL)
  part <- list(
    names = colnames(design),
    variables = variables,
    design = store_values(share$store, if (is.null(kept)) values else list(kept)),
    given = store_values(share$store, given)
  )
  share$parts <- c(share$parts, list(part))
}

# Takes over the parts of workers that could not keep them.
adopt_parts <- function(share, parts) {
  share$store <- new_store(share)
  for (part in parts) {
    keep_part(share, share$model, part$variables, load_values(part$design), load_values(part$given))
    unlink(c(part$design$file, part$given$file))
  }
}

# Runs the family's preparation, which had to wait for the response's levels. Gives the `rows` that
# an engine needs, whether they are `binary`, and their `sums`.
family_rows <- function(given, plan, width) {
  y <- if (is.null(plan$levels)) given$y else factor(given$y, plan$levels)
  data <- initialise_family(
    plan$family,
    new_design(NROW(y), vector("list", width), NULL, NULL),
    y,
    given$weights,
    given$offset,
    NULL,
    given$etastart,
    given$mustart
  )
  rows <- list(
    y = data$y,
    weights = data$weights,
    offset = data$offset,
    eta = starting_eta(plan$family, data),
    n = data$n
  )
  n <- length(data$y)
  list(
    rows = lapply(Filter(Negate(is.null), rows), as.double),
    binary = data$binary,
    sums = if (data$binary) {
      c(rows = n, used = n, weight = n, response = sum(data$y))
    } else {
      c(
        rows = n,
        used = sum(data$weights != 0),
        weight = sum(data$weights),
        response = sum(data$weights * data$y)
      )
    }
  )
}

prepare_part <- function(store, part, plan) {
  given <- load_values(part$given)
  discard(store, part$given)
  prepared <- family_rows(given, plan, length(part$names))
  if (native_is_resident(part$design$values[1][[1]])) {
    prepared$rows <- lapply(prepared$rows, function(values) on_device(store, values, values))
  }
  prepared$rows <- store_values(store, prepared$rows)
  c(part[c("names", "variables", "design")], prepared)
}

# Merges `work(part, rows, engine, go_to)` over a share's parts. A part has its design as `x`.
over_parts <- function(share, plan, merge, work) {
  if (is.null(share$store)) {
    store_share(share, plan$types)
  }
  on.exit(end_progress())
  began <- Sys.time()
  total <- NULL
  done <- 0
  for (k in seq_along(share$parts)) {
    if (is.null(share$parts[[k]]$rows)) {
      share$parts[[k]] <- prepare_part(share$store, share$parts[[k]], plan)
    }
    part <- share$parts[[k]]
    kept <- load_values(part$design)
    is_resident <- native_is_resident(kept[[1]])
    part$x <- if (is_resident) kept[[1]] else wide_design(share$model, part$variables, kept)
    rows <- load_values(part$rows)
    found <- on_rows(part$x, part$names, rows, plan$family, function(...) work(part, rows, ...))
    total <- merge_either(total, found, merge)
    done <- done + part$sums[["rows"]]
    show_rows(done, began, k / length(share$parts))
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
