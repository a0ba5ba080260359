# The predictors of boosted trees, and their values as the numbers of bins.
#
# Bins have each predictor's `cuts`, and as 0 or 1 whether it `has_missing` values and whether it
# `is_factor`. A factor is binned as the places of its labels, with a cut before each but the first.

most_codes <- 65535L

# As describe_variable(), but NULL without a value, and with logicals as numbers.
describe_predictor <- function(x, name, was_text) {
  variable <- describe_variable(if (is.logical(x)) rows_of(x, 0L) + 0L else x, name, was_text)
  variable$labels <- variable$labels[!is.na(variable$labels)]
  if (length(variable$labels) && !is_blank(x)) variable
}

# What a fit keeps of a summary. `expressions` have the constants of a data frame's terms, and new
# data must stand in for what was `outside` it.
described_data <- function(summary, expressions, outside) {
  model <- summary$model
  variables <- summary$variables[-1]
  kinds <- vapply(variables, function(x) sub("text", "factor", x$kind %or% "blank"), "")
  counts <- ifelse(kinds == "number", lengths(lapply(variables, `[[`, "labels")), 1L)
  column_names <- function(variable, name, count) {
    if (count > 1L) paste0(name, colnames(variable$example) %or% seq_len(count)) else name
  }
  predictors <- data.frame(
    name = make.unique(unlist(
      Map(column_names, variables, names(variables), counts),
      FALSE,
      FALSE
    )),
    variable = rep(names(variables), counts),
    column = sequence(counts),
    kind = rep(unname(kinds), counts)
  )
  factors <- variables[kinds == "factor"]
  coding <- function(variable) {
    declared <- levels(variable$example)
    is_declared <- variable$kind == "factor" && all(variable$labels %in% declared)
    if (is_declared) declared else variable$labels
  }
  types <- summary$types
  types[c("data", "terms")] <- lapply(types[c("data", "terms")], Filter, f = \(type) !type$blank)
  list(
    terms = with_expressions(model$terms, expressions),
    offset = model$extras[["(offset)"]],
    columns = union(model$columns, outside),
    types = types,
    predictors = predictors,
    xlevels = lapply(factors, `[[`, "labels"),
    codings = lapply(factors, coding),
    nobs = summary$counts[["weighted"]],
    dropped = summary$counts[["dropped"]]
  )
}

# `cuts` is a list with those of the predictors that are numbers.
new_bins <- function(fit, cuts, has_missing) {
  is_factor <- fit$predictors$kind == "factor"
  labels <- fit$xlevels[fit$predictors$variable[is_factor]]
  cuts[is_factor] <- lapply(labels, function(labels) as.double(seq_along(labels)[-1]))
  list(cuts = cuts, has_missing = as.integer(has_missing), is_factor = as.integer(is_factor))
}

training_bins <- function(parts, fit, weights, max_bin) {
  found <- with_progress(seq_along(parts[[1]]$blocks), "finding the bins", function(block) {
    pieces <- lapply(parts, function(part) {
      predictor_columns(fit, load_values(part$blocks[[block]]), part$rows)
    })
    checked(native_boost_cuts(do.call(Map, c(list, pieces)), weights, max_bin))
  })
  found <- do.call(Map, c(c, found))
  new_bins(fit, found$cuts, found$has_missing)
}

# The predictors that some variables' `values` give in `n` rows, as plain numbers. The environment
# `unseen` gathers each variable's labels that the fit lacks, which count as missing.
predictor_columns <- function(fit, values, n, unseen = NULL) {
  predictors <- fit$predictors[fit$predictors$variable %in% names(values), ]
  names <- unique(predictors$variable)
  firsts <- match(names, predictors$variable)
  columns_of <- function(x, name, kind, count, labels) {
    if (kind == "blank" || is_blank(x)) {
      rep(list(rep(NA, n)), count)
    } else if (kind == "factor") {
      list(label_places(x, labels, name, unseen))
    } else if (is_numeric_response(x) && NCOL(x) == count) {
      if (count == 1L) list(x) else lapply(seq_len(count), function(k) unclass(x)[, k])
    } else {
      fitted <- if (count == 1L) "numeric" else sprintf("numeric of %d columns", count)
      abort_input("`", name, "` was fitted as ", fitted, ", but is ", describe_type(type_of(x)))
    }
  }
  counts <- diff(c(firsts, nrow(predictors) + 1L))
  kinds <- predictors$kind[firsts]
  unlist(Map(columns_of, values[names], names, kinds, counts, fit$xlevels[names]), FALSE, FALSE)
}

label_places <- function(x, labels, name, unseen) {
  if (NCOL(x) != 1L) {
    abort_input("`", name, "` was fitted as one column of categories")
  }
  x <- if (is.factor(x)) x else code_text(as.character(x))
  if (identical(levels(x), labels)) {
    return(x)
  }
  places <- match(levels(x), labels)
  is_unseen <- is.na(places) & !is.na(levels(x))
  found <- if (any(is_unseen)) levels(x)[is_unseen & tabulate(x, nlevels(x)) > 0L]
  if (length(found)) {
    unseen$labels[[name]] <- utils::head(union(unseen$labels[[name]], found), 100L)
  }
  places[x]
}

# As fold_newdata(), where `add(total, model, values, n, coded)` has `coded(values, n)` to make a
# table. Gives one warning for all unseen levels.
fold_coded <- function(fit, bins, model, newdata, add) {
  unseen <- list2env(list(labels = list()))
  coded <- function(values, n) coded_table(fit, bins, values, n, unseen)
  total <- fold_newdata(fit, model, newdata, function(...) add(..., coded))
  if (length(unseen$labels)) {
    listed <- vapply(unseen$labels, function(x) toString(encodeString(x, quote = "\""), 60), "")
    listed <- paste0("`", names(listed), "` has ", listed)
    warn("levels that the fit has not seen count as missing: ", paste(listed, collapse = "; "))
  }
  total
}

coded_table <- function(fit, bins, values, n, unseen = NULL) {
  columns <- predictor_columns(fit, values, n, unseen)
  if (length(columns) < length(bins$cuts)) {
    abort_input("`", setdiff(fit$predictors$variable, names(values))[1], "` has no values")
  }
  checked(native_boost_table(columns, bins))
}
