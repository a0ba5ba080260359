# Generalised linear models on chunks. The files are parsed once. Each iteration then goes over the
# stored chunks, whose triangular factors merge as a linear model's do.
#
# A point is a vector of coefficients in the wide basis, or NULL for the starting values.

chunked_glm <- function(call, frame, caller, family, control, start, contrasts, singular_ok) {
  model <- chunk_model(call, frame, caller)
  team <- new_team(get("data", frame), model)
  on.exit(team$close())
  summary <- read_all(team, store_share)
  coding <- final_coding(summary$model, summary$variables, contrasts)
  start <- check_start(start, coding$map)
  plan <- list(family = family, levels = coding$response_levels, rows = summary$counts[["rows"]])
  plan$types <- summary$types
  engine <- chunk_engine(team, plan, coding$map)
  start <- if (is.null(model$extras[["(etastart)"]])) start
  course <- irls(
    engine,
    if (is.null(start)) engine$visit(NULL) else engine$move(start),
    start,
    control,
    singular_ok
  )

  last <- engine$last()
  has_intercept <- attr(coding$terms, "intercept") == 1L
  totals <- last$sums
  final <- team$ask(finish_share, plan, last$point, last$solved_at, totals, has_intercept)
  sums <- Reduce(`+`, lapply(final, `[[`, "sums"))
  warn_of_extreme_means(family, unlist(lapply(final, `[[`, "means")))

  summary$counts[["weighted"]] <- totals[["used"]]
  fit <- new_chunked_fit(call, get("data", frame), model, summary, coding, last$solved)
  fit$rows <- plan$rows
  fit$coefficients[] <- course$coefficients
  fit$deviance <- course$deviance
  fit$null.deviance <- sums[["null"]]
  if (has_intercept && (!is.null(attr(coding$terms, "offset")) || !is.null(fit$offset))) {
    null <- chunk_engine(team, plan, coding$map[, 1L, drop = FALSE])
    null <- irls(null, null$visit(last$point), NULL, control, TRUE)
    if (!null$converged) {
      warn_of_null_fit()
    }
    fit$null.deviance <- null$deviance
  }
  fit$dispersion <- dispersion_of(family, sums[["pearson"]], fit$df.residual)
  fit$aic <- sums[["aic"]] + 2 * (fit$rank + !is.null(dispersion_share(family)))
  fit[c("family", "iter", "converged", "boundary")] <- c(
    list(family),
    course[c("iter", "converged", "boundary")]
  )
  fit
}

# An engine for `irls()`. One pass both evaluates a point and factors the problem there.
chunk_engine <- function(team, plan, map) {
  last <- list()
  visit <- function(point) {
    last[c("point", "sums", "r")] <<- c(
      list(point),
      Reduce(function(a, b) merge_either(a, b, merge_passes), team$ask(weigh_share, plan, point))
    )
    if (last$sums[["rows"]] != plan$rows) {
      abort_input("the data changed during the fit")
    }
    list(deviance = last$sums[["deviance"]], valid = last$sums[["invalid"]] == 0)
  }
  list(
    visit = visit,
    move = function(coefficients) visit(stats::setNames(c(map %*% coefficients), rownames(map))),
    solve = function(tol, singular_ok) {
      checked(native_check_weighing(last$sums[c("informative", "unusable")]))
      last[c("solved_at", "solved")] <<- list(
        last$point,
        solve_factor(last$r, map, tol, singular_ok)
      )
      last$solved$coefficients
    },
    last = function() last
  )
}

merge_passes <- function(a, b) {
  list(sums = a$sums + b$sums, r = merge_either(a$r, b$r, merge_factors))
}

store_share <- function(share, types) {
  begin <- function() {
    if (is.null(share$store) || length(share$parts)) {
      close_store(share)
      share$store <- new_store(share$folder)
    }
  }
  read_share(share, types, begin = begin, function(model, variables, values, weights, offset) {
    design <- wide_design(model, variables, values)
    kept <- on_device(share$store, design, NULL)
    given <- list(
      y = values[[1]],
      weights = weights,
      offset = offset,
      etastart = values[["(etastart)"]],
      mustart = values[["(mustart)"]]
    )
    part <- list(
      names = colnames(design),
      variables = variables,
      design = store_values(
        share$store,
        if (is.null(kept)) values[names(variables)] else list(kept)
      ),
      given = store_values(share$store, given)
    )
    share$parts <- c(share$parts, list(part))
    NULL
  })
}

# Runs the family's preparation, which had to wait for the response's levels.
prepare_part <- function(store, part, plan) {
  given <- load_values(part$given)
  discard(store, part$given)
  y <- if (is.null(plan$levels)) given$y else factor(given$y, plan$levels)
  shape <- new_design(NROW(y), vector("list", length(part$names)), NULL, NULL)
  data <- initialise_family(
    plan$family,
    shape,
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
  rows <- lapply(Filter(Negate(is.null), rows), as.double)
  if (native_is_resident(part$design$values[1][[1]])) {
    rows <- lapply(rows, function(values) on_device(store, values, values))
  }
  n <- length(data$y)
  list(
    names = part$names,
    variables = part$variables,
    design = part$design,
    rows = store_values(store, rows),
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

# Merges `work(part, rows, engine, go_to)` over a share's parts, where `go_to(point)` evaluates it.
over_parts <- function(share, plan, merge, work) {
  if (is.null(share$reading)) {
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
    found <- on_part(share$reading$model, share$parts[[k]], plan$family, work)
    total <- merge_either(total, found, merge)
    done <- done + share$parts[[k]]$sums[["rows"]]
    show_rows(done, began, k / length(share$parts))
  }
  total
}

on_part <- function(model, part, family, work) {
  kept <- load_values(part$design)
  x <- if (native_is_resident(kept[[1]])) kept[[1]] else wide_design(model, part$variables, kept)
  rows <- load_values(part$rows)
  with_engine(x, rows, family, FALSE, function(engine) {
    work(part, rows, engine, function(point) {
      if (is.null(point)) engine$start_at(rows$eta) else engine$move(point[part$names])
    })
  })
}

weigh_share <- function(share, plan, point) {
  over_parts(share, plan, merge_passes, function(part, rows, engine, go_to) {
    state <- go_to(point)
    counts <- if (state$valid && is.finite(state$deviance)) engine$weigh() else c(0, 0)
    list(
      sums = c(
        part$sums,
        deviance = state$deviance,
        invalid = !state$valid,
        informative = counts[1],
        unusable = counts[2]
      ),
      r = if (counts[1] > 0 && counts[2] == 0) {
        `colnames<-`(engine$reduce(), c(part$names, "response"))
      }
    )
  })
}

# What remains to be summed at the final `point`. The weights are those of `solved_at`, as in glm().
finish_share <- function(share, plan, point, solved_at, totals, has_intercept) {
  family <- plan$family
  merge <- function(a, b) list(sums = a$sums + b$sums, means = range(a$means, b$means))
  total <- over_parts(share, plan, merge, function(part, rows, engine, go_to) {
    root_weights <- if (!has_fixed_dispersion(family)) {
      go_to(solved_at)
      engine$weigh()
      engine$get("root_weight")
    }
    deviance <- go_to(point)$deviance
    mu <- engine$get("mu")
    needed <- if (part$binary && has_intercept) "y" else setdiff(names(rows), "eta")
    data <- c(lapply(rows[needed], fetched, NULL), binary = part$binary)
    null_mean <- if (has_intercept) {
      totals[["response"]] / totals[["weight"]]
    } else {
      family$linkinv(data$offset)
    }
    list(
      sums = c(
        pearson = if (is.null(root_weights)) {
          0
        } else {
          pearson_sum(root_weights^2, engine$get("residual"))
        },
        null = deviance_at(family, data, null_mean),
        aic = if (part$binary) deviance else part_aic(family, data, mu, part$sums, totals)
      ),
      means = c(min(mu), max(mu))
    )
  })
  if (is.null(total)) list(sums = 0) else total
}

# For a family whose likelihood estimates a dispersion from the deviance, what it divides that by.
dispersion_share <- function(family) {
  references <- list(
    rows = stats::gaussian(),
    weight = stats::Gamma(),
    weight = stats::inverse.gaussian()
  )
  names(Find(
    function(one) has_parts_of(family, one[[1]], "aic"),
    lapply(seq_along(references), function(k) references[k])
  ))
}

# One part's term of minus twice the log-likelihood. Given its share of the deviance, a part arrives
# at the dispersion of the whole. Another family that needs the deviance gives NA.
part_aic <- function(family, data, mu, sums, totals) {
  by <- dispersion_share(family)
  if (is.null(by)) {
    return(as.double(family$aic(data$y, data$n, mu, data$weights, NA_real_)))
  }
  if (sums[[by]] == 0) {
    return(0)
  }
  family$aic(data$y, data$n, mu, data$weights, totals[["deviance"]] * sums[[by]] / totals[[by]]) - 2
}
