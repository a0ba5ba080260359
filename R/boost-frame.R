# A data frame as a source of one chunk, so that boosted trees read all data in one way.

# The `source`, its `model`, the row `names`, and the data frames `outside` it that the model uses.
# As in model.frame(), variables may be in the formula's environment, and `subset` may be any index.
whole_frame <- function(data, blueprint) {
  if (!is.null(data)) {
    check_rows(data, "data")
    data <- as_input_error(as.data.frame(data))
  }
  in_data <- function(expr) as_input_error(eval(expr, data, blueprint$env))
  blueprint$formula <- as_input_error(stats::terms(blueprint$formula, data = data))
  n <- nrow(data) %or% NROW(in_data(blueprint$formula[[2]]))
  names <- if (is.null(data)) as.character(seq_len(n)) else row.names(data)
  blueprint$picked <- picked_rows(in_data(blueprint$extras[["(subset)"]]), names)
  blueprint$extras[["(subset)"]] <- NULL
  blueprint$is_whole <- TRUE

  others <- setdiff(free_names(unbound_expressions(blueprint)), names(data))
  others <- mget(others, blueprint$env, ifnotfound = list(NULL), inherits = TRUE)
  others <- Filter(function(x) length(x) && NROW(x) == n, others)
  source <- frame_source(c(as.list(data), Filter(is.atomic, others)), n, "`data`")
  outside <- names(Filter(is.data.frame, others))
  list(source = source, blueprint = blueprint, names = names, outside = outside)
}

picked_rows <- function(subset, names) {
  if (is.character(subset)) {
    match(subset, names)
  } else if (is.logical(subset) || is.numeric(subset)) {
    as_input_error(seq_along(names)[subset])
  } else if (!is.null(subset)) {
    abort_argument("subset", "must be logical, or the numbers or names of rows")
  }
}

# What a whole data frame adds to a chunk's `values`: the `expressions` with the constants that all
# its rows gave them, and each row's number.
whole_frame_values <- function(blueprint, values) {
  called <- intersect(names(values), names(Filter(is.call, term_expressions(blueprint$terms))))
  calls <- Map(stats::makepredictcall, values[called], blueprint$expressions[called])
  polynomials <- names(Filter(function(x) inherits(x, "poly"), values[called]))
  for (name in polynomials) {
    values[[name]] <- as_predicted(values[[name]], calls[[name]], attr(values, "chunk"), blueprint)
  }
  values[["(row)"]] <- seq_len(NROW(values[[1]]))
  if (!is.null(blueprint$picked)) {
    values <- lapply(values, rows_of, blueprint$picked)
  }
  list(values = values, expressions = calls)
}

# poly() makes its columns by QR, which gives equal values other last digits in the first rows, so
# that a split could part them. With its constants it gives each the digits that new data gets.
as_predicted <- function(x, call, chunk, blueprint) {
  seed <- random_seed()
  on.exit(set_seed(seed))
  again <- suppressWarnings(as_input_error(eval(call, chunk$columns, blueprint$env)))
  # A term that draws random numbers cannot be made again.
  if (identical(seed, random_seed())) again else x
}
