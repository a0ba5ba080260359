#' Gradient-boosted trees
#'
#' Fits a sum of trees to a data frame, or to files of any number of rows. Each
#' round adds one tree, grown by second-order steps from histograms of the
#' predictors. The parameters have the names, meanings and defaults of xgboost's
#' `hist` method. [gpuBoost-methods] has `predict()`, `summary()` and `plot()`, and
#' [gpuBoostExport()] writes a fit for xgboost.
#'
#' @section Predictors:
#' The predictors are the variables of the formula's terms. Trees find
#' interactions themselves, so `a * b` and `a:b` mean `a + b`. With `- 1` the sum
#' starts from zero instead of the best constant.
#'
#' * Numbers, logicals, dates, times and durations are split at a threshold, and so
#'   is each column of a matrix. One with over `max_bin` values is cut at its
#'   weighted quantiles, which come from all the rows.
#' * Factors and text, of up to 65,535 levels, are split as categories. A split
#'   orders the levels by their own best step, and parts up to 63 at either end from
#'   the rest. To split an ordered factor in its order, use `as.integer()`.
#' * A value is missing if [is.na()] says so, and each split learns where those go. If it
#'   has met none, they follow its heavier side, or the rest of a factor's levels.
#'
#' Rows that lack the response, a weight or an offset are dropped. Rows of zero weight
#' play no part, but have fitted values. The option `na.action` has no effect.
#'
#' @section Repeating a fit:
#' The same rows in the same order give the same bits on a CPU or a GPU, with any
#' threads, chunks or workers. `subsample` and `colsample_bytree` below 1 draw one
#' number from R's generator, so call [set.seed()] first.
#'
#' @section Large data:
#' A source is read once, under the rules of [gpuChunkedFit]. Until they are binned,
#' its values wait in 0.5 GB of memory and then in [tempdir()], at up to 8 bytes each.
#'
#' A row then takes a byte for each predictor, or two above 256 bins or levels, and
#' 40 more, or 48 with weights. What does not fit on the GPU is fitted on the CPU.
#'
#' @param formula The response and the predictors. It may have [offset()] terms.
#' @param family `gaussian`, `binomial` or `poisson`, with its usual link. A
#'   binomial response is numbers from 0 to 1, a logical, a factor or text of two
#'   levels whose first is failure, or two columns of successes and failures.
#' @param data A data frame, or a source as for [gpuChunkedFit].
#' @param nrounds The number of trees.
#' @param ... Must be empty, so that a misspelt parameter is an error.
#' @param weights,subset,offset As for [glm()].
#' @param validation Rows to measure the loss on after each round, in any form that
#'   `data` takes. They need the columns of the weights and offsets too. `subset`
#'   does not apply to them.
#' @param early_stopping_rounds Stop once so many rounds have not lowered the
#'   validation loss, and keep the trees up to the best round.
#' @param eta The share of each tree's step that is taken, up to 1.
#' @param max_depth The most splits between a root and a leaf, or 0 for no limit.
#' @param min_child_weight The least curvature in a leaf. For `gaussian` that is its
#'   number of rows, or the sum of their weights. Weights so small that no split
#'   is possible, such as those that sum to one, are an error.
#' @param lambda,alpha The penalties on the squares and the sizes of leaves' steps.
#' @param gamma The least gain of a split.
#' @param max_delta_step The largest step of a leaf before `eta`, or 0 for no limit.
#'   `NULL` is 0, but 0.7 for `poisson`, whose curvatures are also multiplied by its
#'   exponential.
#' @param subsample The chance that a row has a say in each tree.
#' @param colsample_bytree The share of the predictors that each tree may use.
#' @param max_bin The most bins of a number, up to 65,535. At 256, missing values
#'   take one of them.
#' @return A list of class `gpuBoost`, which [saveRDS()] keeps whole. Among its parts:
#'
#' * `version`: 2, the format of the list.
#' * `nrounds`: the number of trees that were kept.
#' * `loss`: a data frame with the weighted mean deviance after each `round`, in
#'   `training` and in any `validation`. For `gaussian` that is the mean squared error.
#' * `intercept`: where the sum starts, on the scale of the link.
#' * `predictors`: a data frame with the `name` of each, its `variable`, its `column`
#'   in that, and its `kind`: `"number"`, `"factor"` or, without any value, `"blank"`.
#' * `trees`: a data frame with a row for each node, by `round`. A split has the
#'   number of its `predictor`, its `gain`, and the place in its tree of its `left`
#'   child, which the right one follows. To the right go the numbers from `threshold`
#'   on, or the `levels` at these places of `xlevels`, and missing values if
#'   `missing_right`. A leaf adds its `value`. The `cover` is a node's curvature. A
#'   threshold is a value of the data, or the least number that float32 rounds alike.
#' * `xlevels`: each factor's levels in the fitted rows. `codings` has them with any
#'   unused ones.
#' * `nobs`, `dropped`, `parameters`, `family`, `terms` and `call`.
#' @examples
#' is_held <- seq_len(nrow(airquality)) %% 4 == 0
#' fit <- gpuBoost(
#'   Ozone ~ Solar.R + Wind + Temp + factor(Month),
#'   poisson,
#'   airquality[!is_held, ],
#'   max_depth = 2,
#'   validation = airquality[is_held, ],
#'   early_stopping_rounds = 10
#' )
#' summary(fit)
#' predict(fit, airquality[5:8, ], type = "response")
#' @export
gpuBoost <- function(
  formula,
  family = stats::gaussian,
  data,
  nrounds = 100,
  ...,
  weights,
  subset,
  offset,
  validation = NULL,
  early_stopping_rounds = NULL,
  eta = 0.3,
  max_depth = 6,
  min_child_weight = 1,
  lambda = 1,
  alpha = 0,
  gamma = 0,
  max_delta_step = NULL,
  subsample = 1,
  colsample_bytree = 1,
  max_bin = 256
) {
  entry_point({
    call <- match.call()
    refuse_unknown_parameters(...names() %or% character(...length()))
    family <- as_family(family, parent.frame())
    loss <- boost_family(family)
    parameters <- checked_parameters(environment(), loss)
    patience <- checked_patience(early_stopping_rounds, validation)
    is_random <- parameters$subsample < 1 || parameters$colsample_bytree < 1
    seed <- if (is_random) sample.int(.Machine$integer.max, 1L) else 0
    blueprint <- c(new_blueprint(call, environment(), parent.frame(), FALSE), takes_missing = TRUE)
    training <- training_rows(if (!missing(data)) data, blueprint, loss, parameters$max_bin)

    fit <- c(list(call = call, family = family, parameters = parameters), training$fit)
    fit$version <- current_version("gpuBoost")
    held_out <- if (!is.null(validation)) {
      at_place("`validation`", validation_sample(fit, validation, training, loss))
    }
    settings <- list(intercept = attr(fit$terms, "intercept"), seed = seed, patience = patience)
    settings <- c(lapply(c(parameters, settings), as.double), family = loss)
    is_whole <- !is.null(training$names)
    found <- checked(native_boost_fit(training$sample, held_out, settings, is_whole))

    losses <- matrix(found$losses, 2L)
    fit$loss <- data.frame(round = seq_len(ncol(losses)), training = losses[1L, ])
    fit$loss$validation <- if (!is.null(held_out)) losses[2L, ]
    fit$nrounds <- length(found$nodes$sizes)
    fit$intercept <- found$intercept
    fit$trees <- stored_trees(found$nodes, training$sample$bins)
    check_splittable(fit, training$sample$weights)
    if (!is.null(found$eta)) {
      eta <- with_idle(found$eta, idle_predictions(fit, training$idle), training$idle$places)
      fit$linear.predictors <- stats::setNames(eta, training$names)
    }
    structure(fit, class = "gpuBoost")
  })
}

# Rows of zero weight have fitted values, as they do in glm().
idle_predictions <- function(fit, idle) {
  native <- native_trees(fit, fit$trees)
  table <- coded_table(fit, native$bins, idle$values, length(idle$places), new.env())
  tree_sums(fit, native, table, idle$given$offset)
}

# A split needs room for two leaves, which weights that sum to one never leave.
check_splittable <- function(fit, weights) {
  least <- fit$parameters$min_child_weight
  whole <- max(fit$trees$cover)
  if (length(weights) && whole < 2 * least && whole / mean(weights) >= 2 * least) {
    abort_argument(
      "weights",
      "are so small that no tree can split: all the rows together have a curvature of ",
      paste0(signif(whole, 3L), ", and each leaf needs a `min_child_weight` of ", least),
      ". Scale them to a mean of one, or lower that"
    )
  }
}

refuse_unknown_parameters <- function(names) {
  if (length(names)) {
    known <- names(formals(gpuBoost))[-(1:5)]
    fault <- "the arguments after `nrounds` need names"
    fault <- if (nzchar(names[1])) sprintf("there is no parameter `%s`", names[1]) else fault
    facts <- list(argument = names[1], choices = known)
    abort_input(fault, ". They are ", toString(known), fields = facts)
  }
}

# The name of a family's loss in the native code.
boost_family <- function(family) {
  parts <- native_family(family)
  known <- c("constant identity", "binomial logit", "poisson log")
  place <- match(paste(parts$variance, parts$link), known)[1]
  if (is.na(place)) {
    abort_argument("family", "must be gaussian, binomial or poisson, with its usual link")
  }
  c("gaussian", "binomial", "poisson")[place]
}

# `frame` is that of gpuBoost().
checked_parameters <- function(frame, loss) {
  frame$max_delta_step <- frame$max_delta_step %or% if (loss == "poisson") 0.7 else 0
  each <- function(names, check, ...) {
    sapply(names, function(name) check(frame[[name]], name, ...), simplify = FALSE)
  }
  share <- function(x, name) check_number(x, name, x > 0 && x <= 1, "above 0 and at most 1")
  size <- function(x, name) {
    check_number(x, name, is.finite(x) && x >= 0, "a finite number that is not negative")
  }
  bins <- function(x, name) {
    check_number(x, name, x %in% 2:most_levels, "a whole number from 2 to 65,535")
  }
  c(
    each("nrounds", check_count),
    each("max_depth", check_count, 0L),
    each(c("eta", "subsample", "colsample_bytree"), share),
    each(c("min_child_weight", "lambda", "alpha", "gamma", "max_delta_step"), size),
    each("max_bin", bins)
  )
}

# The rounds without progress that end a fit, or zero.
checked_patience <- function(rounds, validation) {
  if (!is.null(validation)) {
    check_rows(validation, "validation")
  } else if (!is.null(rounds)) {
    abort_argument("early_stopping_rounds", "needs `validation` data")
  }
  if (is.null(rounds)) 0 else check_count(rounds, "early_stopping_rounds")
}

check_rows <- function(x, name) {
  if (!is.list(x) && !is.matrix(x) && !is_source(x)) {
    abort_argument(name, "must be a data frame or a source such as gpuCsv(), not ", class(x)[1])
  }
}
