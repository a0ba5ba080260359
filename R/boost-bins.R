# The values of predictors as the numbers of bins.
#
# Bins have each predictor's `cuts`, and as 0 or 1 whether it `has_missing` values and whether it
# `is_factor`. A factor is binned as the places of its labels, with a cut before each but the first.

# `cuts` is a list with those of the predictors that are numbers.
new_bins <- function(fit, cuts, has_missing) {
  is_factor <- fit$predictors$kind == "factor"
  labels <- fit$xlevels[fit$predictors$variable[is_factor]]
  cuts[is_factor] <- lapply(labels, function(labels) as.double(seq_along(labels)[-1]))
  list(cuts = cuts, has_missing = as.integer(has_missing), is_factor = as.integer(is_factor))
}

# The `bins` and the `table` of the predictors that wait in some parts.
binned_parts <- function(parts, fit, weights, max_bin) {
  names <- unique(fit$predictors$variable)
  pieces <- lapply(names, pieces_of, stored = lapply(parts, `[[`, "predictors"))
  pieces <- pieces[match(fit$predictors$variable, names)]
  columns <- Map(native_pieces, pieces, fit$predictors$column, fit$xlevels[fit$predictors$variable])
  found <- checked(native_boost_cuts(columns, weights, max_bin))
  bins <- new_bins(fit, found$cuts, found$has_missing)
  list(bins = bins, table = checked(native_boost_table(columns, bins)))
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

# As fold_newdata(), where `add(total, blueprint, values, n, coded)` has `coded(values, n)` to make
# a table. Gives one warning for all unseen levels.
fold_coded <- function(fit, bins, blueprint, newdata, add) {
  unseen <- list2env(list(labels = list()))
  coded <- function(values, n) coded_table(fit, bins, values, n, unseen)
  total <- fold_newdata(fit, blueprint, newdata, function(...) add(..., coded))
  if (length(unseen$labels)) {
    listed <- vapply(unseen$labels, function(x) toString(quote_text(x), 60), "")
    listed <- paste0("`", names(listed), "` has ", listed)
    warn("levels that the fit has not seen count as missing: ", paste(listed, collapse = "; "))
  }
  total
}

coded_table <- function(fit, bins, values, n, unseen = NULL) {
  check_has_values(fit$predictors$variable, values)
  checked(native_boost_table(predictor_columns(fit, values, n, unseen), bins))
}
