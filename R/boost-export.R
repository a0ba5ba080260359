#' Write boosted trees for xgboost
#'
#' Writes a fit of [gpuBoost()] as a JSON model that xgboost can load, to serve it or
#' to explain its predictions. It needs the jsonlite package.
#'
#' xgboost then gives the fit's predictions, to float32 rounding, for a matrix or
#' data frame like this:
#'
#' * It has a column for each of `fit$predictors$name`, in that order, with the
#'   values of the formula's terms. xgboost refuses some characters, so in the model's
#'   names `[`, `]` and `<` are `(`, `)` and `lt`.
#' * In a data frame of Python, a factor is a category of text. The model has the
#'   labels, and from version 3.1 on xgboost matches them in any order. Version 3.2
#'   refuses labels from pandas that are not ASCII.
#' * In a matrix, a factor is the place of its level in `fit$codings`, counted from
#'   zero. The model's attribute `codings` has them too, as JSON.
#' * R's xgboost never looks at labels, so it refuses a data frame with factors.
#'   Give it `xgb.DMatrix()` of one whose factors have the levels of `fit$codings`.
#' * Dates, times and durations are what [as.double()] gives, and logicals are 0 or 1.
#' * The sum of any offsets is its `base_margin`. The intercept is within the first
#'   tree, so that it counts either way.
#'
#' xgboost rounds predictors to float32. If the trees tell values apart that are equal
#' there, such as times a few seconds apart, there is a warning.
#'
#' @param fit A fit of [gpuBoost()].
#' @param file The path to write. xgboost knows the format by the ending `.json`.
#' @param nrounds How many of the first trees to write.
#' @return `file`, invisibly.
#' @examplesIf requireNamespace("jsonlite", quietly = TRUE)
#' fit <- gpuBoost(breaks ~ wool + tension, poisson, warpbreaks, nrounds = 10)
#' file <- gpuBoostExport(fit, tempfile(fileext = ".json"))
#' # xgboost::xgb.load(file) opens it.
#' unlink(file)
#' @export
gpuBoostExport <- function(fit, file, nrounds = fit$nrounds) {
  entry_point({
    trees <- first_trees(fit, nrounds)
    if (!is.character(file) || length(file) != 1L || is.na(file) || !nzchar(file)) {
      abort_argument("file", "must be one path")
    }
    need_package("jsonlite", "writing a model")
    warn_of_fine_thresholds(fit, trees)
    text <- as_json(xgboost_model(fit, trees))
    # Leaving at the warning would keep the connection open.
    write <- function() writeLines(enc2utf8(text), file, useBytes = TRUE)
    found <- keeping_warnings(tryCatch(write(), error = conditionMessage))
    for (problem in c(found$warnings, found$value)) {
      abort_argument("file", "cannot be written: ", problem)
    }
    invisible(file)
  })
}

# xgboost takes no whole number where it expects a float. Nine digits tell all float32 values apart.
as_json <- function(x) {
  as.character(jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(9), always_decimal = TRUE))
}

largest_single <- (2 - 2^-23) * 2^127

in_single <- function(x) {
  x <- pmin(pmax(x, -largest_single), largest_single)
  readBin(writeBin(x, raw(), size = 4L), double(), length(x), size = 4L)
}

# A threshold holds in float32 if the number before it is rounded to another.
warn_of_fine_thresholds <- function(fit, trees) {
  cut <- which(trees$threshold > -Inf)
  at <- trees$threshold[cut]
  is_fine <- in_single(at - abs(at) * 2^-52) == in_single(at) & at < largest_single
  if (any(is_fine)) {
    names <- fit$predictors$name[sort(unique(trees$predictor[cut[is_fine]]))]
    warn(
      sprintf("the trees part values of %s that are equal in float32, ", quote_names(names)),
      "so xgboost will predict some rows differently. ",
      "Centre or round them before the fit"
    )
  }
}

xgboost_model <- function(fit, trees) {
  is_first <- trees$round == 1L
  trees$value[is_first] <- trees$value[is_first] + fit$intercept
  if (max(abs(trees$value)) > largest_single) {
    abort_input("the fit's values are too large for float32. Rescale the response")
  }
  codes <- Map(function(used, all) match(used, all) - 1L, fit$xlevels, fit$codings)
  codes <- codes[fit$predictors$variable]
  has_levels <- lengths(trees$levels) > 0L
  trees$levels[has_levels] <- Map(
    function(places, predictor) sort(codes[[predictor]][places]),
    trees$levels[has_levels],
    trees$predictor[has_levels]
  )
  count <- sprintf("%d", nrow(fit$predictors))
  each <- unname(split(trees, trees$round))
  names <- gsub("<", "lt", chartr("[]", "()", fit$predictors$name), fixed = TRUE)
  model <- list(
    cats = xgboost_categories(fit$codings[fit$predictors$variable]),
    gbtree_model_param = list(num_parallel_tree = "1", num_trees = sprintf("%d", length(each))),
    iteration_indptr = I(0:length(each)),
    tree_info = I(integer(length(each))),
    trees = lapply(each, xgboost_tree, count)
  )
  start <- list(base_score = sprintf("%.9g", fit$family$linkinv(0)), boost_from_average = "0")
  learner <- list(
    attributes = list(codings = as_json(lapply(fit$codings, I))),
    feature_names = I(make.unique(names)),
    feature_types = I(ifelse(fit$predictors$kind == "factor", "c", "float")),
    gradient_booster = list(name = "gbtree", model = model),
    learner_model_param = c(start, num_class = "0", num_feature = count, num_target = "1"),
    objective = xgboost_objective(boost_family(fit$family), fit$parameters)
  )
  list(learner = learner, version = c(3L, 1L, 0L))
}

# Each predictor's labels as signed bytes of UTF-8, and the order in which xgboost searches them.
xgboost_categories <- function(codings) {
  if (!any(lengths(codings))) {
    codings <- list()
  }
  bytes <- lapply(unname(codings), function(labels) lapply(enc2utf8(paste0(labels)), charToRaw))
  encoded <- function(labels) {
    values <- as.integer(unlist(labels))
    offsets <- if (length(labels)) cumsum(c(0L, lengths(labels))) else integer()
    list(offsets = I(offsets), values = I(values - 256L * (values > 127L)))
  }
  ranked <- function(labels) {
    keys <- vapply(labels, function(label) paste(xor(label, as.raw(128L)), collapse = ""), "")
    order(keys, method = "radix") - 1L
  }
  list(
    enc = lapply(bytes, encoded),
    feature_segments = I(if (length(bytes)) cumsum(c(0L, lengths(bytes))) else integer()),
    sorted_idx = I(as.integer(unlist(lapply(bytes, ranked))))
  )
}

xgboost_objective <- function(loss, parameters) {
  if (loss == "poisson") {
    step <- list(max_delta_step = sprintf("%.9g", parameters$max_delta_step))
    return(list(name = "count:poisson", poisson_regression_param = step))
  }
  name <- if (loss == "binomial") "binary:logistic" else "reg:squarederror"
  list(name = name, reg_loss_param = list(scale_pos_weight = "1"))
}

# xgboost counts from zero, and keeps a leaf's value where a split has its threshold.
xgboost_tree <- function(tree, predictors) {
  splits <- which(!is.na(tree$left))
  left <- tree$left[splits]
  at_splits <- function(x, otherwise) replace(rep(otherwise, nrow(tree)), splits, x)
  parents <- replace(rep(.Machine$integer.max, nrow(tree)), c(left, left + 1L), splits - 1L)
  sizes <- lengths(tree$levels)
  conditions <- replace(tree$value, splits, ifelse(sizes > 0L, 0, tree$threshold)[splits])
  arrays <- list(
    base_weights = in_single(tree$value),
    categories = as.integer(unlist(tree$levels)),
    categories_nodes = which(sizes > 0L) - 1L,
    categories_segments = (cumsum(sizes) - sizes)[sizes > 0L],
    categories_sizes = sizes[sizes > 0L],
    default_left = at_splits(as.integer(!tree$missing_right[splits]), 0L),
    left_children = at_splits(left - 1L, -1L),
    loss_changes = in_single(at_splits(tree$gain[splits], 0)),
    parents = parents,
    right_children = at_splits(left, -1L),
    split_conditions = in_single(conditions),
    split_indices = at_splits(tree$predictor[splits] - 1L, 0L),
    split_type = as.integer(sizes > 0L),
    sum_hessian = in_single(tree$cover)
  )
  size <- list(num_deleted = "0", num_feature = predictors, num_nodes = sprintf("%d", nrow(tree)))
  size$size_leaf_vector <- "1"
  c(lapply(arrays, I), list(id = tree$round[1] - 1L, tree_param = size))
}
