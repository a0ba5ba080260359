# Compiled code may change an array in place, as data.table's := does. So before a run lets any code
# run that is not known to be inert, it reads all that R would have read by then.

# Of vectors without a class, these call nothing but R's own C.
inert_functions <- function() {
  subscripts <- c("[", "[[", ":", "c", "dim", "length", "nrow", "ncol")
  functions <- c("(", "!", "min", "max", "sum", "log", "exp", "sqrt", "abs")
  c(arithmetic_operators, logical_operators, subscripts, functions)
}

# Called before the code of a `node` runs.
read_ahead <- function(run, node, frame) {
  if (!length(run$stack) || !is.null(inert_value(node$expr, frame))) {
    return()
  }
  compute_due(run, seq_along(run$stack))
  for (k in node$read) {
    holder <- run$stack[[k]]$holder
    if (!holder[[2L]] && is.atomic(holder[[1L]])) {
      run$stack[[k]] <- lent_term(run, list(entry_point(copied_vector(holder[[1L]])), TRUE))
    }
  }
  run$is_stale <- TRUE
}

# Called after it, since the attributes of the values at hand may have changed too.
describe_again <- function(run) {
  if (isTRUE(run$is_stale)) {
    run$stack <- lapply(run$stack, function(term) held_term(term$holder))
    run$is_stale <- FALSE
  }
}

# NULL unless `code` is inert. Otherwise its value, or a number in place of one yet to be computed.
# Promises are followed so many `levels` deep.
inert_value <- function(code, env, levels = 4L) {
  if (is.symbol(code)) {
    promise <- native_promise(code, env)
    if (is.null(promise)) {
      return(native_peek(code, env))
    }
    return(if (levels) inert_value(promise[[1L]], promise[[2L]], levels - 1L))
  }
  if (!is.call(code)) {
    return(code)
  }
  name <- if (is.symbol(code[[1L]])) as.character(code[[1L]]) else ""
  is_known <- name %in%
    c("$", inert_functions()) &&
    identical(native_peek(code[[1L]], env), own_function(name))
  if (is_known && name == "$" && length(code) == 3L) {
    return(inert_member(inert_value(code[[2L]], env, levels), code[[3L]], env))
  }
  is_bare <- function(argument) {
    x <- inert_value(argument, env, levels)
    !is.null(x) && is.atomic(x) && !is.object(x)
  }
  if (is_known && all(vapply(arguments_of(code), is_bare, NA))) 0
}

# What `$` takes from a list that has no method for it, or NULL.
inert_member <- function(x, name, env) {
  is_bare <- typeof(x) == "list" && !isS4(x) && is.null(s3_methods("$", oldClass(x), env))
  if (is_bare && !is.call(name)) .subset2(x, as.character(name), exact = FALSE)
}
