# The rows from which emmeans makes its reference grid, by one more pass over a fit's source.
#
# Its usual grid needs only the weight of each combination of categories, and the mean and the range
# of each covariate. A few rows that have the same stand in for all. A numeric column counts as
# categories if a term makes a factor of it, or while it has at most two values.
#
# A brief has those `cells`, the `weights` of each, the number of `rows` and, for each numeric
# column, its `sums` and `ends`.

# A data frame of the columns named, the `(weights)` and any `.offset.`. It has every fitted row,
# unless it `is_brief`.
grid_rows <- function(fit, names, is_brief) {
  need_source(fit, "emmeans, if it is given no `data`,")
  carried <- stats::setNames(lapply(names, as.name), sprintf("(%d)", seq_along(names)))
  factors <- names(types_of_kind(fit$origin$variables, "factor"))
  coerced <- free_names(term_expressions(fit$terms)[intersect(factors, names(fit$xlevels))])
  is_brief <- is_brief && !any(vapply(fit$types$data[names], \(type) NCOL(type$example) > 1L, NA))
  read <- fold_origin(fit, carried, NULL, add_grid_rows, names, coerced, is_brief)
  if (is_brief) {
    return(brief_rows(merge_totals(read$totals, merge_briefs, coerced)))
  }
  list2DF(bind_columns(unlist(read$totals, FALSE)))
}

add_grid_rows <- function(total, blueprint, values, names, coerced, is_brief) {
  values <- fitted_rows(blueprint, values)$values
  columns <- stats::setNames(values[blueprint$carried], names)
  columns$.offset. <- chunk_offset(blueprint, values)
  columns[["(weights)"]] <- as.double(values[["(weights)"]] %or% rep(1, NROW(values[[1]])))
  if (any(vapply(columns, anyNA, NA))) {
    columns <- lapply(columns, rows_of, do.call(stats::complete.cases, unname(columns)))
  }
  if (!length(columns[["(weights)"]])) {
    return(total)
  }
  if (!is_brief) {
    return(c(total, list(columns)))
  }
  cells <- columns[names(columns) != "(weights)"]
  numbers <- lapply(Filter(is_covariate, cells), as.double)
  own <- list(
    cells = cells,
    weights = columns[["(weights)"]],
    rows = as.double(length(columns[["(weights)"]])),
    sums = vapply(numbers, sum, 1),
    ends = lapply(numbers, range)
  )
  merge_either(total, shortened(own, coerced), merge_briefs, coerced)
}

is_covariate <- function(x) !is.factor(x) && !is.character(x) && !is.logical(x)

merge_briefs <- function(a, b, coerced) {
  shared <- intersect(names(a$cells), names(b$cells))
  both <- list(
    cells = bind_columns(list(a$cells[shared], b$cells[shared])),
    weights = c(a$weights, b$weights),
    rows = a$rows + b$rows,
    sums = a$sums + b$sums,
    ends = Map(range, a$ends, b$ends)
  )
  shortened(both, coerced)
}

# The brief with each cell once, and without the columns that have proved to be covariates.
shortened <- function(brief, coerced) {
  is_category <- function(x, name) {
    ends <- brief$ends[[name]]
    is.null(ends) || name %in% coerced || all(as.double(x) %in% ends)
  }
  cells <- brief$cells[as.logical(Map(is_category, brief$cells, names(brief$cells)))]
  cell <- rep(1L, length(brief$weights))
  for (x in cells) {
    keys <- value_keys(x)
    pairs <- cell + as.double(length(cell)) * match(keys, unique(keys))
    cell <- match(pairs, unique(pairs))
  }
  brief$cells <- lapply(cells, `[`, !duplicated(cell))
  brief$weights <- c(rowsum(brief$weights, cell, reorder = FALSE))
  brief
}

# The cells, and copies of the first that weigh nothing. A covariate has its two ends and then one
# value that gives it its mean. There are rows enough for that to lie between them.
brief_rows <- function(brief) {
  ends <- brief$ends[setdiff(names(brief$ends), names(brief$cells))]
  means <- brief$sums[names(ends)] / brief$rows
  needed <- function(ends, mean) diff(ends) / max(min(abs(ends - mean)), 0) + 2
  count <- length(brief$weights)
  n <- max(count, min(brief$rows, max(ceiling(as.double(Map(needed, ends, means))), 0)))
  spread <- function(ends, mean) c(ends, rep((n * mean - sum(ends)) / (n - 2), n - 2))
  list2DF(c(
    lapply(brief$cells, `[`, c(seq_len(count), rep(1L, n - count))),
    Map(spread, ends, means),
    list("(weights)" = c(brief$weights, numeric(n - count)))
  ))
}
