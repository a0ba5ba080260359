# How chunks are coded before their factors' levels are known.
#
# Each term gets a column for every combination of levels, with no contrasts, under a name that is
# the same in every chunk. A level that appears late only adds columns, which are zero so far. The
# model matrix is a linear map of this wide basis, so the map can be applied to its triangular
# factor at the very end.

most_wide_columns <- 10000

# Text as a factor whose levels are in order of appearance, many times sooner than by factor().
code_text <- function(x) {
  codes <- checked(native_code_text(x))
  labels <- x[attr(codes, "firsts")]
  attr(codes, "firsts") <- NULL
  if (anyDuplicated(labels)) {
    # The same text, in different encodings.
    codes <- match(labels, unique(labels))[codes]
  }
  attributes(codes) <- list(levels = unique(labels), class = "factor")
  codes
}

# What is known of one variable. `labels` are its levels in use, or its column numbers.
describe_variable <- function(x, name, was_text) {
  kind <- if (was_text) {
    "text"
  } else if (is.factor(x)) {
    "factor"
  } else if (is.logical(x)) {
    "logical"
  } else {
    "number"
  }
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
  a$labels <- union(a$labels, b$labels)
  a
}

# The names of the variables of each term.
term_variables <- function(model) {
  codings <- attr(model$terms, "factors")
  lapply(seq_along(attr(model$terms, "term.labels")), function(term) {
    names(model$expressions)[which(codings[, term] > 0L)]
  })
}

# For each term, a data frame with a row for each wide column: the place of each variable's label.
wide_grids <- function(model, variables) {
  sizes <- lapply(term_variables(model), function(names) {
    vapply(variables[names], function(variable) length(variable$labels), 1L)
  })
  widths <- vapply(sizes, prod, 1)
  if (sum(widths) > most_wide_columns) {
    abort_input(
      "the term `",
      attr(model$terms, "term.labels")[which.max(widths)],
      "` has ",
      max(widths),
      " columns or levels, but a fit in chunks takes at most ",
      most_wide_columns,
      " in all. ",
      many_levels_advice
    )
  }
  lapply(sizes, function(size) expand.grid(lapply(size, seq_len)))
}

wide_names <- function(grids, variables) {
  of_term <- function(grid, term) {
    labels <- Map(
      function(places, variable) {
        encodeString(enc2utf8(as.character(variable$labels)), quote = "'")[places]
      },
      grid,
      variables[names(grid)]
    )
    do.call(paste, c(term, unname(labels)))
  }
  c("intercept", unlist(Map(of_term, grids, seq_along(grids))))
}

# A chunk in the wide basis, as a design that the native code assembles. Text must be coded already.
wide_design <- function(model, variables, values) {
  grids <- wide_grids(model, variables)
  parts <- lapply(stats::setNames(nm = unique(unlist(lapply(grids, names)))), function(name) {
    x <- values[[name]]
    labels <- variables[[name]]$labels
    if (variables[[name]]$kind == "number") {
      return(lapply(labels, function(column) list(x, column)))
    }
    levels <- if (is.factor(x)) levels(x) else labels
    codes <- if (is.factor(x)) x else x + 1L
    lapply(match(labels, levels), indicator, codes)
  })
  of_term <- function(grid) {
    lapply(seq_len(nrow(grid)), function(row) {
      lapply(names(grid), function(name) parts[[name]][[grid[[name]][row]]])
    })
  }
  columns <- c(list(list()), unlist(lapply(grids, of_term), recursive = FALSE))
  new_design(NROW(values[[1]]), columns, NULL, wide_names(grids, variables))
}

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
  structure(
    places,
    levels = variable$labels,
    class = c(if (is.ordered(example)) "ordered", "factor"),
    contrasts = if (is.character(contrasts) || identical(levels(example), variable$labels)) {
      contrasts
    }
  )
}

# The `map` from the wide basis to the model matrix, and what `predict()` needs. R's own
# model.matrix() gives the map, from a frame with one row for each wide column.
final_coding <- function(model, variables, contrasts) {
  grids <- wide_grids(model, variables)
  term <- c(0L, rep(seq_along(grids), vapply(grids, nrow, 1L)))
  terms <- stats::delete.response(model$terms)
  predictors <- setdiff(names(model$expressions)[-1], names(model$extras))
  rows <- split(seq_along(term), term)[-1]
  users <- split(rep(seq_along(grids), lengths(grids)), as.character(unlist(lapply(grids, names))))
  frame <- lapply(stats::setNames(nm = predictors), function(name) {
    places <- rep(1L, length(term))
    places[unlist(rows[users[[name]]])] <- as.integer(unlist(lapply(
      grids[users[[name]]],
      `[[`,
      name
    )))
    if (is.null(users[[name]])) numeric(length(term)) else unit_values(variables[[name]], places)
  })
  frame <- structure(frame, row.names = seq_along(term), class = "data.frame", terms = terms)
  design <- as_input_error(stats::model.matrix(terms, frame, contrasts))
  if (ncol(design) == 0L) {
    abort_input("the model has no coefficient to estimate")
  }
  map <- matrix(design * outer(term, attr(design, "assign"), "=="), length(term))
  dimnames(map) <- list(wide_names(grids, variables), colnames(design))
  classes <- vapply(variables, function(variable) stats::.MFclass(variable$example), "")
  list(
    map = map,
    response_levels = if (variables[[1]]$kind %in% c("factor", "text")) variables[[1]]$labels,
    terms = structure(model$terms, dataClasses = classes),
    assign = attr(design, "assign"),
    contrasts = attr(design, "contrasts"),
    xlevels = stats::.getXlevels(terms, frame)
  )
}

# The triangular factor of the rows that two factors stand for. Either may be NULL.
merge_factors <- function(a, b) {
  names <- union(colnames(a), colnames(b))
  stack <- matrix(0, nrow(a) + nrow(b), length(names), dimnames = list(NULL, names))
  stack[seq_len(nrow(a)), colnames(a)] <- a
  stack[nrow(a) + seq_len(nrow(b)), colnames(b)] <- b
  `colnames<-`(unrecorded(checked(native_reduce(stack, NULL, NULL))), names)
}

# The least-squares fit of the rows that `r` stands for.
solve_factor <- function(r, map, tol, singular_ok) {
  wide <- setdiff(colnames(r), "response")
  x <- r[, wide, drop = FALSE] %*% map[wide, , drop = FALSE]
  unrecorded(gpuLm.fit(x, r[, "response"], tol = tol, singular.ok = singular_ok))
}
