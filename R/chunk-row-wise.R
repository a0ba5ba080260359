# Expressions whose value in a row is certain to depend on that row alone. They need no watching.

elementwise_functions <- c(
  c("+", "-", "*", "/", "^", "%%", "%/%", "==", "!=", "<", ">", "<=", ">=", "&", "|", "!", "("),
  c("abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan"),
  c("floor", "ceiling", "trunc", "round", "signif", "pmin", "pmax", "ifelse", "xor", "cbind", "I"),
  c("is.na", "is.finite", "as.numeric", "as.double", "as.integer", "as.logical", "offset"),
  c("tolower", "toupper", "nchar", "substr", "startsWith", "endsWith", "weekdays", "months")
)

factor_functions <- c("factor", "ordered", "as.factor", "as.ordered", "droplevels", "relevel")

has_all_knots <- function(df = NULL, knots = NULL, ...) {
  (is.null(df) || !is.null(knots)) && "Boundary.knots" %in% ...names()
}

# Functions that treat each row of their first argument by itself, if their other arguments are
# constants that pass these tests.
fixed_by <- list(
  `%in%` = function(...) TRUE,
  findInterval = function(...) TRUE,
  cut = function(breaks, ...) length(breaks) > 1L,
  format = function(format = "", ...) grepl("%", format[1], fixed = TRUE) && length(format) == 1L,
  poly = function(..., coefs = NULL, raw = FALSE) {
    (isTRUE(raw) || !is.null(coefs)) && all(lengths(list(...)) == 1L)
  },
  scale = function(center = TRUE, scale = TRUE) !isTRUE(center) && !isTRUE(scale),
  ns = has_all_knots,
  bs = has_all_knots
)

standard_function <- function(name) {
  get0(name, asNamespace(if (name %in% c("ns", "bs")) "splines" else "stats"), "function")
}

# The name of the function that a call calls, if that is R's own, or else "".
standard_name <- function(call, env) {
  name <- called_name(call)
  found <- if (is.symbol(call[[1]])) get0(name, env, "function") else eval(call[[1]], env)
  if (nzchar(name) && identical(found, standard_function(name))) name else ""
}

# In a list, the values of expressions that use no column and no random numbers. Otherwise NULL.
constant_values <- function(expressions, model) {
  values <- function() lapply(expressions, eval, model$env)
  if (!any(free_names(expressions) %in% model$columns) && identical(values(), values())) {
    list(values())
  }
}

is_row_wise <- function(expr, model) {
  if (!is.call(expr)) {
    return(is.symbol(expr) && as.character(expr) %in% model$columns)
  }
  name <- standard_name(expr, model$env)
  parts <- as.list(expr)[-1]
  if (name %in% elementwise_functions) {
    varies <- vapply(parts, is_row_wise, NA, model)
    constants <- constant_values(parts[!varies], model)
    return(any(varies) && length(constants) && all(lengths(constants[[1]]) == 1L))
  }
  constants <- if (name %in% names(fixed_by)) constant_values(parts[-1], model)
  length(constants) && do.call(fixed_by[[name]], constants[[1]]) && is_row_wise(parts[[1]], model)
}

# Whether an expression makes a factor whose labels are row-wise. Its levels are the schema's.
is_row_wise_factor <- function(expr, model) {
  if (!is.call(expr) || !standard_name(expr, model$env) %in% factor_functions) {
    return(FALSE)
  }
  given <- if (called_name(expr) %in% c("factor", "ordered")) names(match.call(factor, expr))
  length(constant_values(as.list(expr)[-(1:2)], model)) &&
    ("levels" %in% given || !"labels" %in% given) &&
    (is_row_wise(expr[[2]], model) || is_row_wise_factor(expr[[2]], model))
}

# For each expression of a model, whether `test` holds, or `of_column` if it is just a column. An
# expression that fails is left to fail on the data, where the error can name it.
holds_for <- function(model, test, of_column) {
  is_call <- vapply(model$expressions, is.call, NA)
  names <- vapply(model$expressions, function(x) if (is.symbol(x)) as.character(x) else "", "")
  holds <- !is_call & of_column & names %in% model$columns
  holds[is_call] <- vapply(
    model$expressions[is_call],
    function(expr) unless_failing(suppressWarnings(test(expr, model)), function(error) FALSE),
    NA
  )
  holds
}
