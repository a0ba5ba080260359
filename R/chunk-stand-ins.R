# Lets R's own methods for lm and glm work on a fit in chunks, so that tables, tests and warnings are
# those of the R in use. A method runs as a copy, made in this process, among replacements for the few
# functions by which it meets the rows. Its fit is a stand-in, whose values say in their attribute
# `rows` how long they should be.
#
# An lm stands on the rows of its factor. For a glm the design is the map from the wide basis, so that
# some columns of it are a sub-model, and a linear predictor or an offset is a point.

standing_for <- function(x, rows) `attr<-`(x, "rows", rows)

# A copy of the method of `generic` for `class`, among the replacements and any more in `...`.
standing_method <- function(generic, class, ...) {
  counting <- function(count) function(x) attr(x, "rows", TRUE) %or% count(x)
  method <- utils::getS3method(generic, class)
  replacements <- list(
    length = counting(length),
    nrow = counting(nrow),
    NROW = counting(NROW),
    model.matrix = function(object, ...) object[["x"]],
    model.frame = function(formula, ...) formula,
    model.response = function(data, ...) data[["y"]],
    model.offset = function(x) x[["offset"]],
    model.weights = function(x) 1,
    lm.fit = function(x, y, ...) if (ncol(x)) unrecorded(gpuLm.fit(x, y)) else stats::lm.fit(x, y),
    ...
  )
  among <- list2env(replacements, parent = environment(method))
  # The methods of anova() hand lists of fits to each other.
  for (name in paste0("anova.", class, c("", "list"))) {
    among[[name]] <- `environment<-`(get(name, asNamespace("stats")), among)
  }
  `environment<-`(method, among)
}

standing_design <- function(x, assign, rows) structure(x, assign = assign, rows = rows)

standing_lm <- function(fit, purpose = NULL) {
  short <- short_fit(fit, purpose)
  short$residuals <- standing_for(short$residuals, all_rows(fit))
  short$x <- standing_design(short$x, fit$assign, all_rows(fit))
  shared <- c("terms", "call", "assign", "df.residual", "contrasts", "xlevels")
  short[shared] <- fit[shared]
  structure(short, class = "lm")
}

# `x` is the map, where there is one. Its residuals are the points from which a pass can find them.
standing_glm <- function(fit, x = NULL) {
  rows <- all_rows(fit)
  origin <- fit[["origin"]]
  x <- x %or% if (is.null(origin)) t(fit$assign) else shared_coding(fit)$map
  parts <- list(
    x = standing_design(x, attr(x, "assign") %or% fit$assign, rows),
    y = standing_for(0, rows),
    residuals = standing_for(origin[c("point", "solved_at")] %or% list(), rows),
    offset = numeric(nrow(x)),
    method = "glm.fit",
    prior.weights = 1
  )
  fit[names(parts)] <- parts
  `class<-`(fit, c(class(fit), "glm"))
}

# The value of `work(refits)`. `refits$fit` stands in for glm.fit(), and `refits$stored()` has the rows
# as store_source() gives them. They are read when first needed, for the fit's `terms` or for more.
with_refits <- function(fit, purpose, terms, work) {
  stored <- NULL
  on.exit(if (!is.null(stored)) stored$close())
  read <- function() {
    if (is.null(stored)) {
      origin <- origin_of(fit, purpose)
      model <- if (is.null(terms)) reread_model(fit) else extended_model(fit, terms)
      # Only a model that is judged in full has the order of its levels.
      model$checked <- NULL
      stored <<- quietly_again(store_source(origin$source, model, fit$family))
      sums <- quietly_again(merge_totals(stored$ask(weigh_share, origin$point), merge_passes))$sums
      if (is.null(terms) || sums[["rows"]] >= fit$rows) {
        check_same_rows(fit, origin$point, sums[["rows"]], sums[["deviance"]])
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
  work(list(fit = refit, stored = read))
}

refit_glm <- function(stored, map, etastart, offset, fit) {
  engine <- chunk_engine(stored, map, offset)
  if (ncol(map) == 0L) {
    course <- c(engine$move(double()), list(coefficients = double()))
  } else {
    state <- engine$visit(if (!is.null(etastart)) stats::setNames(c(etastart), rownames(map)))
    course <- irls(engine, state, NULL, fit$control, TRUE)
  }
  last <- engine$last()
  rank <- last[["solved"]]$rank %or% 0L
  list(
    coefficients = stats::setNames(course$coefficients, colnames(map)),
    rank = rank,
    deviance = course$deviance,
    df.residual = last$sums[["used"]] - rank,
    residuals = list(point = last$point, solved_at = if (ncol(map)) last$solved_at else last$point)
  )
}

# For Rao's test, the weighted regression on `map` of the working residuals at some `points`. add1()
# takes the offset from those once more.
score_regression <- function(stored, map, points, intercept, less_offset) {
  r <- merge_totals(stored$ask(score_regression_share, points, less_offset), merge_factors)
  squares_left <- function(x, y) {
    sum(if (ncol(x)) unrecorded(gpuLm.fit(x, y, tol = 1e-11))$residuals^2 else y^2)
  }
  list(
    null.deviance = squares_left(r[, rep("intercept", intercept), drop = FALSE], r[, "residual"]),
    deviance = squares_left(mapped_factor(r, map), r[, "response"])
  )
}

score_regression_share <- function(share, plan, points, less_offset) {
  over_parts(share, plan, merge_factors, function(part, rows, engine, go_to) {
    working <- working_values(points, engine, go_to)
    y <- cbind(working$residuals, working$residuals - less_offset * fetched(rows$offset, NULL))
    r <- checked(native_reduce(part$x, y, working$roots))
    `colnames<-`(r, c(part$names, "residual", "response"))
  })
}
