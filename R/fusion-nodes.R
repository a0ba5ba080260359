# Reads an expression of arithmetic as a list of nodes, in the order in which R evaluates them.
#
# A node's `kind` is "constant", "operand" for other code, "call" for a function that has a rule, or
# "gate", which follows the first operand of the call that it leads `to`. `within` is the innermost
# call of a closure around it. `read` has the places on the run's stack of the arguments whose
# values an ifelse() around it has taken by then.

mentions <- function(code, names) any(match(all.names(code), names, 0L))

# The operands and calls of a site in the order of their evaluation, or NULL if `call` is none.
site_nodes <- function(call, context) {
  root <- call_node(call, context)
  if (is.null(root) || has_jumps(call)) {
    return(NULL)
  }
  nodes <- list()
  add <- function(node) nodes[[length(nodes) + 1L]] <<- node
  # The value of `expr` will have that `place` on the stack.
  visit <- function(expr, within, place, read, node = call_node(expr, context)) {
    if (!is.language(expr)) {
      return(add(list(kind = "constant", expr = expr)))
    }
    if (is_bracketed(expr, context)) {
      return(visit(expr[[2L]], within, place, read))
    }
    if (is.null(node)) {
      return(add(list(kind = "operand", expr = expr, code = expr, within = within, read = read)))
    }
    node$within <- within
    node$read <- read
    within <- if (node$is_closure) expr else within
    visit(expr[[2L]], within, place, read)
    gate <- if (!is.null(fusion_rules[[node$name]]$gate)) length(nodes) + 1L
    lapply(gate, function(at) add(list(kind = "gate")))
    later <- if (!node$name %in% factoring_functions) arguments_of(expr)[-1L]
    for (k in seq_along(later)) {
      read <- c(read, if (node$name == "ifelse") place + k - 1L)
      visit(later[[k]], within, place + k, read)
    }
    add(node)
    lapply(gate, function(at) nodes[[at]]$to <<- length(nodes))
  }
  visit(call, NULL, 1L, NULL, root)
  nodes
}

# Whether code may leave its place other than by ending, or begin with a label.
has_jumps <- function(code) {
  jumps <- c("break", "next", "return", "repeat", "while")
  is.call(code) &&
    mentions(code, jumps) &&
    called_name(code) != "function" &&
    (called_name(code) %in% jumps || any(vapply(as.vector(code, "list"), has_jumps, NA)))
}

compiles_as_own <- function(name, context) {
  is_own_function(compiler_part("findFunDef")(name, context), name)
}

is_bracketed <- function(expr, context) {
  is.call(expr) &&
    identical(expr[[1L]], quote(`(`)) &&
    length(expr) == 2L &&
    !identical(expr[[2L]], quote(...)) &&
    compiles_as_own("(", context)
}

# A node for a call that has a rule, or NULL.
call_node <- function(expr, context) {
  name <- if (is.call(expr) && is.symbol(expr[[1L]])) as.character(expr[[1L]])
  row <- if (!is.null(name)) fusion_rules[[name]]
  if (is.null(row) || length(expr) < 2L || !compiles_as_own(name, context)) {
    return(NULL)
  }
  arguments <- arguments_of(expr)
  symbols <- arguments[vapply(arguments, is.symbol, NA)]
  if (any(as.character(symbols) %in% c("", "..."))) {
    return(NULL)
  }
  parameters <- matched_parameters(name, arguments)
  first <- arguments[[1L]]
  while (is_bracketed(first, context)) {
    first <- first[[2L]]
  }
  if (is.null(parameters) || (row$wraps && is.null(call_node(first, context)))) {
    return(NULL)
  }
  node <- list(kind = "call", expr = expr, name = name, count = length(arguments))
  is_closure <- !is.primitive(own_function(name))
  node[c("parameters", "is_closure")] <- list(parameters, is_closure)
  # These take a name that is missing as an argument that is left out.
  node$passed <- if (is_closure || name == "[") symbols
  node
}

# The names by which a rule takes the `arguments`, if it covers them all and R would evaluate them
# in the order in which they are written.
matched_parameters <- function(name, arguments) {
  covered <- formals(fusion_rules[[name]]$term)
  covered$frame <- NULL
  tags <- names(arguments) %or% character(length(arguments))
  is_covered <- if (name %in% factoring_functions) {
    !nzchar(tags[1L])
  } else if ("..." %in% names(covered)) {
    !any(nzchar(tags))
  } else if (is.primitive(own_function(name))) {
    suits_primitive(name, tags, covered) && (name != "[" || is.symbol(arguments[[1L]]))
  } else {
    return(closure_parameters(name, arguments, tags, covered))
  }
  if (is_covered) tags
}

needed_names <- function(covered) names(covered)[as.character(covered) == ""]

# Operands go by their places, and a last setting by its name.
suits_primitive <- function(name, tags, covered) {
  operands <- character(length(needed_names(covered)))
  setting <- if (name == "-") "" else names(covered)[-seq_along(operands)]
  identical(tags, operands) || identical(tags, c(operands, setting))
}

closure_parameters <- function(name, arguments, tags, covered) {
  definition <- own_function(if (name == "mean") "mean.default" else name)
  numbered <- as.call(c(quote(f), stats::setNames(seq_along(arguments), tags)))
  matched <- tryCatch(unlist(as.list(match.call(definition, numbered))[-1L]), error = \(e) NULL)
  is_covered <- all(names(matched) %in% names(covered)) &&
    all(needed_names(covered) %in% names(matched)) &&
    matched[[1L]] == 1L &&
    !is.unsorted(matched[vapply(arguments[matched], is.language, NA)]) &&
    !any(vapply(arguments[matched[names(matched) == "FUN"]], is.call, NA))
  if (is_covered) names(sort(matched))
}
