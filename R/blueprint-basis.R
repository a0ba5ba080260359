# How chunks are coded before their factors' levels are known.
#
# Each term gets a column for every combination of levels, with no contrasts, under a name that is
# the same in every chunk and formula. A level that appears late only adds columns, which are zero
# so far. The model matrix is a linear map of this wide basis, so the map can be applied to its
# triangular factor at the very end. So can that of any model with some of the terms.

most_wide_columns <- 10000

# What is known of one variable. `labels` are its levels in use, or its column numbers.
describe_variable <- function(x, name, was_text) {
  kinds <- c(text = was_text, factor = is.factor(x), logical = is.logical(x), number = TRUE)
  kind <- names(which.max(kinds))
  if ((kind != "number" && is.matrix(x)) || (kind == "number" && !is_number_storage(x))) {
    abort_input("`", name, "` must be numbers, or a single column of categories")
  }
  labels <- switch(
    kind,
    factor = levels(x)[tabulate(x, nlevels(x)) > 0L],
    text = levels(x),
    logical = c("FALSE", "TRUE"),
    number = seq_len(NCOL(x))
  )
  list(kind = kind, labels = labels, example = rows_of(x, 0L))
}

merge_variables <- function(a, b) {
  if (!identical(a$labels, b$labels)) {
    a$labels <- union(a$labels, b$labels)
  }
  a
}

# The `term` of each wide column, and an entry for each factor of a column's product: its `column`,
# its `variable`, and the `place` of its label among that variable's and among `all` of them.
wide_layout <- function(blueprint, variables) {
  counts <- lengths(lapply(variables, `[[`, "labels"), FALSE)
  variable <- match(unlist(blueprint$members), names(variables))
  term <- rep(seq_along(blueprint$members), lengths(blueprint$members))
  sizes <- unname(split(counts[variable], term))
  widths <- vapply(sizes, prod, 1)
  if (sum(widths) > most_wide_columns) {
    widest <- attr(blueprint$terms, "term.labels")[which.max(widths)]
    abort_input(
      sprintf("the term `%s` has %.0f columns or levels, ", widest, max(widths)),
      sprintf("but a fit in chunks takes at most %.0f in all. ", most_wide_columns),
      many_levels_advice
    )
  }
  strides <- as.double(unlist(lapply(sizes, function(size) cumprod(size) / size)))
  member <- rep(seq_along(term), widths[term])
  within <- sequence(widths[term]) - 1
  variable <- variable[member]
  place <- as.integer(within %/% strides[member] %% counts[variable] + 1)
  list(
    term = c(0L, rep(seq_along(widths), widths)),
    column = as.integer(2 + cumsum(c(0, widths))[term[member]] + within),
    variable = variable,
    place = place,
    all = cumsum(c(0L, counts))[variable] + place
  )
}

# For each wide column but the intercept, those of `values` that stand for its labels. There is a
# value for each label of each variable.
by_wide_column <- function(layout, values) unname(split(values[layout$all], layout$column))

wide_names <- function(layout, variables) {
  quoted <- function(text) encodeString(enc2utf8(as.character(text)), quote = "'")
  labels <- lapply(variables, `[[`, "labels")
  keys <- paste(
    rep(quoted(names(variables)), lengths(labels)),
    quoted(unlist(labels, FALSE, FALSE))
  )
  c("intercept", vapply(by_wide_column(layout, keys), paste, "", collapse = " "))
}

# A chunk in the wide basis, as a design that the native code assembles. Text must be coded already.
wide_design <- function(blueprint, variables, values) {
  parts_of <- function(variable, x) {
    if (variable$kind == "number") {
      return(lapply(variable$labels, function(column) list(x, column)))
    }
    levels <- if (is.factor(x)) levels(x) else variable$labels
    lapply(match(variable$labels, levels, 0L), indicator, if (is.factor(x)) x else x + 1L)
  }
  variables <- variables[unique(unlist(blueprint$members))]
  layout <- wide_layout(blueprint, variables)
  parts <- unlist(Map(parts_of, variables, values[names(variables)]), FALSE, FALSE)
  columns <- c(list(list()), by_wide_column(layout, as.list(parts)))
  new_design(NROW(values[[1]]), columns, NULL, wide_names(layout, variables))
}

# The point of the wide basis that some coefficients stand for.
wide_point <- function(map, coefficients) {
  drop(map %*% replace(coefficients, is.na(coefficients), 0))
}

# Coefficients in the wide basis, for the columns of a design. Those that it lacks are zero.
wide_part <- function(point, names) replace(point[names], !names %in% names(point), 0)

# The variable with, in each row, the level at that place or a one in that column.
unit_values <- function(variable, places) {
  example <- variable$example
  if (variable$kind == "number") {
    units <- diag(length(variable$labels))[places, , drop = FALSE]
    return(if (is.matrix(example)) `colnames<-`(units, colnames(example)) else units[, 1])
  }
  if (variable$kind == "logical") {
    return(places == 2L)
  }
  contrasts <- attr(example, "contrasts")
  is_kept <- is.character(contrasts) || identical(levels(example), variable$labels)
  class <- c(if (is.ordered(example)) "ordered", "factor")
  structure(places, levels = variable$labels, class = class, contrasts = if (is_kept) contrasts)
}

# The `map` from the wide basis to the model matrix, and what `predict()` needs. R's own
# model.matrix() gives the map, from a frame with one row for each wide column.
final_coding <- function(blueprint, variables, contrasts) {
  layout <- wide_layout(blueprint, variables)
  term <- layout$term
  terms <- stats::delete.response(blueprint$terms)
  predictors <- setdiff(names(blueprint$expressions)[-1], names(blueprint$extras))
  entries <- split(seq_along(layout$variable), factor(layout$variable, seq_along(variables)))
  frame <- lapply(stats::setNames(match(predictors, names(variables)), predictors), function(k) {
    own <- if (!is.na(k)) entries[[k]]
    places <- replace(rep(1L, length(term)), layout$column[own], layout$place[own])
    if (length(own)) unit_values(variables[[k]], places) else numeric(length(term))
  })
  frame <- structure(new_frame(frame, length(term)), terms = terms)
  design <- as_input_error(stats::model.matrix(terms, frame, contrasts))
  if (ncol(design) == 0L) {
    abort_input("the model has no coefficient to estimate")
  }
  map <- matrix(design * outer(term, attr(design, "assign"), "=="), length(term))
  dimnames(map) <- list(wide_names(layout, variables), colnames(design))
  used <- variables[names(variables) %in% names(blueprint$expressions)]
  classes <- vapply(used, function(variable) stats::.MFclass(variable$example), "")
  list(
    map = map,
    terms = structure(with_expressions(blueprint$terms, list()), dataClasses = classes),
    assign = attr(design, "assign"),
    contrasts = attr(design, "contrasts"),
    xlevels = stats::.getXlevels(terms, frame)
  )
}
