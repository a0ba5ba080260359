# The variables that a model's expressions refer to.

# The name of the function that a call calls, without its package, or "".
called_name <- function(call) {
  head <- call[[1]]
  if (is.call(head) && identical(head[[1]], quote(`::`))) {
    head <- head[[3]]
  }
  if (is.symbol(head)) as.character(head) else ""
}

# The names that some expressions look up, other than as a whole argument of a function in `except`.
# Unlike all.vars(), this leaves out what follows `$` and the arguments of inner functions.
free_names <- function(expressions, except = NULL) {
  of <- function(expr) {
    if (!is.call(expr)) {
      return(if (is.symbol(expr)) as.character(expr))
    }
    name <- called_name(expr)
    parts <- as.list(unclass(expr))[-1]
    switch(
      name,
      "::" = ,
      ":::" = NULL,
      "$" = ,
      "@" = of(parts[[1]]),
      "function" = setdiff(of(parts[[2]]), names(parts[[1]])),
      unlist(lapply(if (name %in% except) Filter(is.call, parts) else parts, of))
    )
  }
  setdiff(as.character(unlist(lapply(expressions, of))), "")
}

# Those of the names whose 64-bit integers must become doubles. As labels they keep all their
# digits.
names_to_decode <- function(expressions) {
  labelling <- c("factor", "as.factor", "ordered", "as.character")
  free_names(expressions, if (requireNamespace("bit64", quietly = TRUE)) labelling)
}

# `data` with the encoded columns that the expressions use made plain. An encoded variable that is
# not in a data frame or list is refused.
decoded_data <- function(expressions, data, formula) {
  columns <- if (is.list(data)) names(data)
  places <- if (is.environment(data)) data else environment(formula)
  if (is.environment(places) && !all(all.vars(as.expression(expressions)) %in% c(columns, "."))) {
    outside <- setdiff(free_names(expressions), columns)
    outside <- lapply(stats::setNames(nm = outside), get0, envir = places)
    if (has_encoded(outside)) {
      check_decoded(outside[names(outside) %in% names_to_decode(expressions)])
    }
  }
  if (!is.list(data) || !has_encoded(data)) {
    return(data)
  }
  names <- names_to_decode(expressions)
  decoded_columns(data, if ("." %in% names) TRUE else names)
}

check_decoded <- function(values) {
  for (name in if (has_encoded(values)) names(values)[vapply(values, is_encoded, NA)]) {
    advice <- ". Convert it with as.double(), or make it a column of `data`"
    abort_input("`", name, "` is of class ", class(values[[name]])[1], advice)
  }
  values
}
