# What R's methods use in place of glm.fit(), for the sub-models of a fit in chunks.

# The value of `work(refits)`. `refits$fit` stands in for glm.fit(), and `refits$stored()` has the
# rows as store_source() gives them. They are read when first needed, for the fit's `terms` or for
# more.
with_refits <- function(fit, purpose, terms, work) {
  stored <- NULL
  on.exit(if (!is.null(stored)) stored$close())
  read <- function() {
    if (is.null(stored)) {
      need_source(fit, purpose)
      origin <- fit$origin
      blueprint <- if (is.null(terms)) reread_blueprint(fit) else extended_blueprint(fit, terms)
      stored <<- store_source(source_of(fit), blueprint, fit$family)
      sums <- merge_totals(stored$ask(weigh_partition, origin$point), merge_passes)$sums
      if (is.null(terms) || sums[["rows"]] >= fit$rows) {
        check_same_deviance(fit, origin$point, sums[["rows"]], sums[["deviance"]])
      }
    }
    stored
  }
  refit <- function(x, y, weights = NULL, ..., etastart = NULL, offset = NULL, intercept = TRUE) {
    if (is.list(y)) {
      score_regression(read(), x, y, intercept, !is.null(offset))
    } else {
      refit_glm(read(), x, etastart, offset, fit)
    }
  }
  warning_once(work(list(fit = refit, stored = read)))
}

refit_glm <- function(stored, map, etastart, offset, fit) {
  engine <- chunk_engine(stored, map, offset)
  if (ncol(map) == 0L) {
    steps <- c(engine$move(double()), list(coefficients = double()))
  } else {
    state <- engine$visit(if (!is.null(etastart)) stats::setNames(c(etastart), rownames(map)))
    steps <- irls(engine, state, NULL, fit$control, TRUE)
  }
  last <- engine$last()
  rank <- last[["solved"]]$rank %or% 0L
  list(
    coefficients = stats::setNames(steps$coefficients, colnames(map)),
    rank = rank,
    deviance = steps$deviance,
    df.residual = last$sums[["used"]] - rank,
    residuals = list(point = last$point, solved_at = if (ncol(map)) last$solved_at else last$point)
  )
}

# For Rao's test, the weighted regression on `map` of the working residuals at some `points`. add1()
# takes the offset from those once more.
score_regression <- function(stored, map, points, intercept, less_offset) {
  partitions <- stored$ask(score_regression_partition, points, less_offset)
  r <- stacked_pieces(merge_totals(partitions, merge_pieces))
  squares_left <- function(x, y) {
    sum(if (ncol(x)) unrecorded(gpuLm.fit(x, y, tol = 1e-11))$residuals^2 else y^2)
  }
  list(
    null.deviance = squares_left(r[, rep("intercept", intercept), drop = FALSE], r[, "residual"]),
    deviance = squares_left(mapped_factor(r, map), r[, "response"])
  )
}

score_regression_partition <- function(partition, plan, points, less_offset) {
  over_parts(partition, plan, merge_pieces, function(part, rows, engine, go_to) {
    working <- working_values(points, engine, go_to)
    y <- cbind(working$residuals, working$residuals - less_offset * fetched(rows$offset, NULL))
    r <- checked(native_reduce(part$x, y, working$roots))
    list(`colnames<-`(r, c(part$names, "residual", "response")))
  })
}
