# One more pass over a fit's source, for the score of each row: its design row times its weighted
# residual. Scores are in the wide basis, and stay a design and a `multiplier` for each row.

# `add(total, scored, ...)` takes in each chunk that has fitted rows. Gives the `totals` of the
# partitions, and the `sums` of the `squares` of the multipliers and of the `weights`, for a glm.
fold_scores <- function(fit, map, add, ..., carried = list(), finish = identity, in_order = FALSE) {
  origin <- fit$origin
  plan <- list(family = fit$family, levels = response_levels(origin$variables), more = list(...))
  plan$point <- origin$point %or% wide_point(map, fit$coefficients)
  plan <- c(plan, variables = list(origin$variables), solved_at = list(origin$solved_at))
  plan[c("add", "finish")] <- list(add, finish)
  known <- list(in_order = in_order, is_tried = !length(carried))
  read <- fold_origin(fit, carried, known, add_scores, plan, finish = finish_scores)
  found <- Filter(Negate(is.null), read$totals)
  sums <- Reduce(`+`, lapply(found, `[[`, "sums"))
  check_same_deviance(fit, plan$point, sums[["rows"]], sums[["deviance"]])
  list(totals = lapply(found, `[[`, "total"), sums = sums)
}

add_scores <- function(found, blueprint, values, plan) {
  scored <- scored_rows(blueprint, values, plan)
  list(
    total = do.call(plan$add, c(alist(found$total, scored), plan$more)),
    sums = (found$sums %or% 0) + scored$sums
  )
}

finish_scores <- function(found, plan) list(total = plan$finish(found$total), sums = found$sums)

# A chunk's `design`, `multipliers`, working `weights` or NULL, the `carried` values of the same
# rows, and their `sums`. Of a factor that is carried, `levels` has those of all its rows.
scored_rows <- function(blueprint, values, plan) {
  levels <- lapply(values[blueprint$carried], levels)
  values <- fitted_rows(blueprint, values)$values
  n <- NROW(values[[1]])
  scored <- list(carried = values[blueprint$carried], levels = levels)
  scored$sums <- c(rows = n, deviance = 0, squares = 0, weights = 0)
  if (n == 0L) {
    return(scored)
  }
  weights <- check_weights(values[["(weights)"]], "weights", n)
  offset <- chunk_offset(blueprint, values)
  names <- unique(unlist(blueprint$members))
  values <- with_coded_text(values, names)$values
  is_alike <- function(x, variable) {
    identical(c(is.factor(x), NCOL(x)), c(is.factor(variable$example), NCOL(variable$example)))
  }
  if (!all(as.logical(Map(is_alike, values[names], plan$variables[names])))) {
    abort_other_rows()
  }
  x <- scored$design <- wide_design(blueprint, plan$variables, values)
  if (is.null(plan$family)) {
    terms <- lapply(Filter(Negate(is.null), list(values[[1]], offset)), \(x) list(list(x, 1L)))
    signs <- c(-wide_part(plan$point, colnames(x)), c(1, -1)[seq_along(terms)])
    residuals <- linear_predictor(new_design(n, c(x$columns, terms), NULL, NULL), signs)
    multipliers <- if (is.null(weights)) residuals else weights * residuals
    roots <- if (length(weights)) sqrt(weights)
    scored$sums[["deviance"]] <- checked(native_reduce(residuals, NULL, roots))^2
  } else {
    rows <- family_rows(given_rows(values, weights, offset), plan, ncol(x))$rows
    working <- on_rows(x, colnames(x), rows, plan$family, function(...) working_values(plan, ...))
    weights <- working$roots^2
    multipliers <- weights * working$residuals
    scored$sums[-1] <- c(working$deviance, sum(multipliers^2), sum(weights))
  }
  c(scored, list(multipliers = multipliers, weights = weights))
}
