# What boosted trees know of their predictors.

predictor_variables <- function(blueprint, values) {
  names <- intersect(names(blueprint$expressions)[-1], unlist(blueprint$members))
  if (!length(names)) {
    abort_argument("formula", "must have a predictor")
  }
  check_has_values(c(names(blueprint$expressions)[1], names), values)
  names
}

# A term such as `d$misspelt` has none.
check_has_values <- function(names, values) {
  absent <- setdiff(names, names(values))
  if (length(absent)) abort_input("`", absent[1], "` is NULL")
}

check_level_counts <- function(blueprint, variables) {
  counts <- vapply(variables, function(x) if (is.character(x$labels)) length(x$labels) else 0L, 1L)
  if (counts[1] > 2L) {
    some <- toString(quote_text(utils::head(variables[[1]]$labels, 20L)), 100)
    advice <- ". Compare it with those that count as a success"
    abort_input("the response has over two levels: ", some, advice)
  }
  if (any(counts > most_levels)) {
    name <- names(which.max(counts))
    abort_input("`", name, "` has over 65,535 levels. ", many_levels_advice)
  }
}

# As describe_variable(), but NULL without a value, and with logicals as numbers.
describe_predictor <- function(x, name, was_text) {
  variable <- describe_variable(if (is.logical(x)) rows_of(x, 0L) + 0L else x, name, was_text)
  variable$labels <- variable$labels[!is.na(variable$labels)]
  if (length(variable$labels) && !is_blank(x)) variable
}

# What a fit keeps of a summary. `expressions` have the constants of a data frame's terms, and new
# data must stand in for what was `outside` it.
described_data <- function(summary, expressions, outside) {
  blueprint <- summary$blueprint
  variables <- summary$variables[-1]
  kinds <- vapply(variables, function(x) sub("text", "factor", x$kind %or% "blank"), "")
  counts <- ifelse(kinds == "number", lengths(lapply(variables, `[[`, "labels")), 1L)
  column_names <- function(variable, name, count) {
    if (count > 1L) paste0(name, colnames(variable$example) %or% seq_len(count)) else name
  }
  names <- unlist(Map(column_names, variables, names(variables), counts), FALSE, FALSE)
  predictors <- data.frame(
    name = make.unique(names),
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
  # The fit keeps no transform, and so must not keep what is around one.
  if (!any(vapply(c(globalenv(), blueprint$env), identical, NA, summary$enclosed$home))) {
    summary$enclosed$home <- NULL
  }
  types <- summary$types
  types[c("data", "terms")] <- lapply(types[c("data", "terms")], Filter, f = \(type) !type$blank)
  list(
    terms = with_expressions(blueprint$terms, expressions),
    offset = blueprint$extras[["(offset)"]],
    columns = union(blueprint$columns, outside),
    types = types,
    enclosed = summary$enclosed,
    predictors = predictors,
    xlevels = lapply(factors, `[[`, "labels"),
    codings = lapply(factors, coding),
    nobs = summary$counts[["weighted"]],
    dropped = summary$counts[["dropped"]]
  )
}
