# Generalised linear models on chunks. The files are parsed once. Each iteration then goes over the
# stored chunks, whose triangular factors merge as a linear model's do.
#
# A point is a vector of coefficients in the wide basis, or NULL for the starting values.

chunked_glm <- function(call, frame, caller, family, control, start, contrasts, singular_ok) {
  source <- as_source(frame$data)
  stored <- store_source(source, new_blueprint(call, frame, caller), family)
  on.exit(stored$close())
  summary <- stored$summary
  coding <- final_coding(summary$blueprint, summary$variables, contrasts)
  start <- check_start(start, coding$map)
  engine <- chunk_engine(stored, coding$map)
  start <- if (is.null(summary$blueprint$extras[["(etastart)"]])) start
  state <- if (is.null(start)) engine$visit(NULL) else engine$move(start)
  steps <- irls(engine, state, start, control, singular_ok)

  last <- engine$last()
  has_intercept <- attr(coding$terms, "intercept") == 1L
  totals <- last$sums
  final <- stored$ask(finish_partition, last$point, last$solved_at, totals, has_intercept)
  sums <- Reduce(`+`, lapply(final, `[[`, "sums"))
  warn_of_extreme_means(family, unlist(lapply(final, `[[`, "means")))

  summary$counts[["weighted"]] <- totals[["used"]]
  origin <- c(
    new_origin(source, summary),
    list(r = last$solved_r, tol = irls_tolerance(control)),
    list(point = last$point, solved_at = last$solved_at)
  )
  fit <- new_chunked_fit(call, origin, summary, coding, last$solved)
  fit$coefficients[] <- steps$coefficients
  fit$deviance <- steps$deviance
  fit$null.deviance <- sums[["null"]]
  if (has_intercept && has_offset(fit)) {
    null <- chunk_engine(stored, coding$map[, 1L, drop = FALSE])
    null <- irls(null, null$visit(last$point), NULL, control, TRUE)
    if (!null$converged) {
      warn_of_null_fit()
    }
    fit$null.deviance <- null$deviance
  }
  fit$dispersion <- dispersion_of(family, sums[["pearson"]], fit$df.residual)
  fit$aic <- sums[["aic"]] + 2 * (fit$rank + !is.null(dispersion_divisor(family)))
  fit[c("family", "control")] <- list(family, control)
  replace(fit, c("iter", "converged", "boundary"), steps[c("iter", "converged", "boundary")])
}

# An engine for `irls()`, on what store_source() gave. One pass both evaluates a point and factors
# the problem there. `shift` is a part of every point that is not estimated.
chunk_engine <- function(stored, map, shift = NULL) {
  last <- list()
  as_point <- function(values) stats::setNames(c(values), rownames(map))
  visit <- function(point) {
    pass <- merge_totals(stored$ask(weigh_partition, point), merge_passes)
    last[c("point", "sums", "r")] <<- list(point, pass$sums, stacked_pieces(pass$pieces))
    if (last$sums[["rows"]] != stored$summary$counts[["rows"]]) {
      abort_input("the data changed during the fit")
    }
    list(deviance = last$sums[["deviance"]], valid = last$sums[["invalid"]] == 0)
  }
  list(
    visit = visit,
    move = function(coefficients) visit(as_point(map %*% coefficients + (shift %or% 0))),
    solve = function(tol, singular_ok) {
      checked(native_check_weighing(last$sums[c("informative", "unusable")]))
      y <- last$r[, "response"]
      if (!is.null(shift)) {
        y <- y - c(last$r %*% wide_part(as_point(shift), colnames(last$r)))
      }
      solved <- solve_factor(last$r, map, tol, singular_ok, y)
      last[c("solved_at", "solved_r", "solved")] <<- list(last$point, last$r, solved)
      solved$coefficients
    },
    last = function() last
  )
}

weigh_partition <- function(partition, plan, point) {
  over_parts(partition, plan, merge_passes, function(part, rows, engine, go_to) {
    state <- go_to(point)
    counts <- if (state$valid && is.finite(state$deviance)) engine$weigh() else c(0, 0)
    sums <- c(part$sums, deviance = state$deviance, invalid = !state$valid)
    r <- if (counts[1] > 0 && counts[2] == 0) utils::head(engine$reduce(), part$sums[["rows"]])
    list(
      sums = c(sums, informative = counts[1], unusable = counts[2]),
      pieces = if (!is.null(r)) list(`dimnames<-`(r, list(NULL, c(part$names, "response"))))
    )
  })
}

# What remains to be summed at the final `point`. The weights are those of `solved_at`, as in glm().
finish_partition <- function(partition, plan, point, solved_at, totals, has_intercept) {
  family <- plan$family
  merge <- function(a, b) list(sums = a$sums + b$sums, means = range(a$means, b$means))
  total <- over_parts(partition, plan, merge, function(part, rows, engine, go_to) {
    roots <- if (!has_fixed_dispersion(family)) root_weights_at(solved_at, engine, go_to)
    deviance <- go_to(point)$deviance
    mu <- engine$get("mu")
    needed <- if (part$binary && has_intercept) "y" else setdiff(names(rows), "eta")
    data <- c(lapply(rows[needed], fetched, NULL), binary = part$binary)
    mean <- if (has_intercept) {
      totals[["response"]] / totals[["weight"]]
    } else {
      family$linkinv(data$offset)
    }
    sums <- c(
      pearson = if (length(roots)) pearson_sum(roots^2, engine$get("residual")) else 0,
      null = deviance_at(family, data, mean),
      aic = if (part$binary) deviance else part_aic(family, data, mu, part$sums, totals)
    )
    list(sums = sums, means = c(min(mu), max(mu)))
  })
  if (is.null(total)) list(sums = 0) else total
}

# For a family whose likelihood estimates a dispersion from the deviance, what it divides that by.
dispersion_divisor <- function(family) {
  families <- list(stats::gaussian(), stats::Gamma(), stats::inverse.gaussian())
  found <- Position(function(one) has_parts_of(family, one, "aic"), families)
  if (!is.na(found)) c("rows", "weight", "weight")[found]
}

# One part's term of minus twice the log-likelihood. Given its portion of the deviance, a part
# arrives at the dispersion of the whole. Another family that needs the deviance gives NA.
part_aic <- function(family, data, mu, sums, totals) {
  by <- dispersion_divisor(family)
  if (is.null(by)) {
    return(as.double(family$aic(data$y, data$n, mu, data$weights, NA_real_)))
  }
  if (sums[[by]] == 0) {
    return(0)
  }
  family$aic(data$y, data$n, mu, data$weights, totals[["deviance"]] * sums[[by]] / totals[[by]]) - 2
}
