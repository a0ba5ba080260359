# A blueprint: a formula that is fixed once, and then applied alike to every chunk and to new data.
#
# It has a `formula`, its `env`, and the `extras`: other expressions with a value for each row.
# Those named as `carried` go along with the fitted rows, and may be missing there. One that
# `takes_missing` carries all its predictors, and so needs no column that is not among its terms.
# One that `is_whole` has a single chunk, so its terms may depend on all the rows.

# That of a fitting function's call, whose arguments are in `frame`.
new_blueprint <- function(call, frame, caller, keeps_na = fails_on_missing(call, frame)) {
  formula <- as_input_error(stats::as.formula(get("formula", frame), caller))
  check_has_response(formula)
  extras <- as.list(call)[intersect(extra_arguments, names(call))]
  names(extras) <- sprintf("(%s)", names(extras))
  list(formula = formula, extras = extras, keeps_na = keeps_na, env = environment(formula))
}

extra_arguments <- c("subset", "weights", "offset", "etastart", "mustart")

fails_on_missing <- function(call, frame) {
  action <- if ("na.action" %in% names(call)) frame$na.action else getOption("na.action", "na.fail")
  actions <- mget(c("na.fail", "na.omit", "na.exclude"), asNamespace("stats"))
  is_asked <- Map(\(f, x) identical(action, f) || identical(action, x), actions, names(actions))
  if (!any(unlist(is_asked))) {
    abort_input("for data in chunks, `na.action` must be na.omit, na.exclude or na.fail")
  }
  is_asked$na.fail
}

unbound_expressions <- function(blueprint) {
  terms <- as_input_error(stats::terms(blueprint$formula, allowDotAsName = TRUE))
  c(term_expressions(terms), blueprint$extras)
}

# The variables of some terms by name, with any constants that were found for them.
term_expressions <- function(terms) {
  variables <- as.list(attr(terms, "variables"))[-1]
  name_of <- function(x) if (is.symbol(x)) as.character(x) else deparse1(x, backtick = TRUE)
  expressions <- as.list(attr(terms, "predvars") %or% attr(terms, "variables"))[-1]
  stats::setNames(expressions, vapply(variables, name_of, ""))
}

# The terms, with these expressions for the variables that they name.
with_expressions <- function(terms, expressions) {
  own <- term_expressions(terms)
  known <- intersect(names(own), names(expressions))
  own[known] <- expressions[known]
  `attr<-`(terms, "predvars", as.call(c(quote(list), unname(own))))
}

# The blueprint with its `terms`, which the `names` of the data's columns settle. It then has all
# its `expressions`, the `columns` that they use, and those that are `computed` with. The `members`
# of a term are its variables, in an order that does not depend on the formula.
bind_blueprint <- function(blueprint, names) {
  heading <- list2DF(stats::setNames(rep(list(NA), length(names)), names))
  terms <- as_input_error(stats::terms(blueprint$formula, data = heading))
  if (isTRUE(blueprint$takes_missing)) {
    terms <- without_idle_columns(terms, names)
    blueprint$carried <- names(term_expressions(terms))[-c(1L, attr(terms, "offset"))]
  }
  variables <- term_expressions(terms)
  expressions <- c(variables, blueprint$extras)
  cells <- which(attr(terms, "factors") > 0L) - 1L
  members <- names(variables)[cells %% length(variables) + 1L]
  ranked <- order(enc2utf8(members), method = "radix")
  used <- free_names(expressions)
  outside <- Filter(\(name) exists(name, blueprint$env), setdiff(used, c(names, names(variables))))
  bound <- list(
    terms = terms,
    expressions = expressions,
    members = unname(split(members[ranked], cells[ranked] %/% length(variables))),
    columns = setdiff(used, outside),
    computed = free_names(Filter(is.call, expressions))
  )
  replace(blueprint, names(bound), bound)
}

# The terms, with NULL for the columns that the formula takes out again.
without_idle_columns <- function(terms, columns) {
  factors <- attr(terms, "factors")
  is_idle <- if (length(factors)) rowSums(factors)[-1] == 0
  idle <- intersect(names(term_expressions(terms))[-1][is_idle], columns)
  with_expressions(terms, sapply(idle, function(name) NULL, simplify = FALSE))
}

# Whether each expression is just a column.
is_column <- function(blueprint) {
  is_named <- names(blueprint$expressions) %in% blueprint$columns
  vapply(blueprint$expressions, is.symbol, NA) & is_named
}

# That of a fit's predictors and offsets.
prediction_blueprint <- function(fit) {
  extras <- if (!is.null(fit[["offset"]])) list("(offset)" = fit[["offset"]])
  own <- list(formula = stats::delete.response(fit$terms), extras = extras)
  bind_blueprint(c(own, env = environment(fit$terms)), fit$columns)
}

# The `values` in the rows to be fitted, the number of rows `dropped` for missing values, and the
# names of those that are `incomplete` in a row that has a response.
fitted_rows <- function(blueprint, values) {
  keep <- values[["(subset)"]]
  values[["(subset)"]] <- NULL
  if (!is.null(keep)) {
    if (!is.logical(keep)) {
      abort_input("for data in chunks, `subset` must be TRUE or FALSE for each row")
    }
    values <- lapply(values, rows_of, seq_along(keep)[keep])
  }
  incomplete <- Filter(has_missing, values[!names(values) %in% blueprint$carried])
  if (!length(incomplete)) {
    return(list(values = values, dropped = 0))
  }
  if (blueprint$keeps_na) {
    abort_input("`", names(incomplete)[1], "` has missing values")
  }
  complete <- do.call(stats::complete.cases, unname(incomplete))
  lost <- which(!complete)
  lost <- lost[stats::complete.cases(rows_of(values[[1]], lost))]
  list(
    values = lapply(values, rows_of, which(complete)),
    dropped = sum(!complete),
    incomplete = names(Filter(function(x) anyNA(rows_of(x, lost)), incomplete))
  )
}

# The sum of a chunk's offsets, or NULL.
chunk_offset <- function(blueprint, values) {
  names <- names(blueprint$expressions)[attr(blueprint$terms, "offset")]
  offsets <- lapply(values[c(names, intersect("(offset)", names(values)))], as.vector)
  if (!all(vapply(offsets, is_number_storage, NA))) {
    abort_input("`offset` must be numeric")
  }
  Reduce(`+`, offsets)
}
