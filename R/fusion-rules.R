# The functions that are fused. Each rule takes terms, by the names of R's arguments, and gives a
# pending term or else NULL, which leaves the call to R.

# The length of the result, if it is worth a pass and R would recycle the operands in silence.
common_length <- function(operands) {
  sizes <- NULL
  shape <- NULL
  for (term in operands) {
    sizes <- c(sizes, term$length %or% NA)
    own <- term$attributes[["dim"]]
    if (!is.null(shape) && !is.null(own) && !identical(own, shape)) {
      return(NULL)
    }
    shape <- shape %or% own
  }
  n <- max(sizes)
  is_even <- !is.na(n) && n >= least_fused_cells() && all(n %% sizes == 0)
  if (is_even && (is.null(shape) || prod(shape) == n)) n
}

# The dimensions or else the names of the result: those of the first operand that has them.
inherited_shape <- function(operands, n) {
  found <- NULL
  for (term in operands) {
    own <- if (term$length == n) term$attributes
    found <- c(found, own[setdiff(intersect(shape_names, names(own)), names(found))])
  }
  found[intersect(if ("dim" %in% names(found)) c("dim", "dimnames") else "names", names(found))]
}

# What R's own function `name` makes of a few missing values that stand in for the operands. That
# tells the type of the result, its other attributes, and whether NA or NaN prevails.
trial <- function(name, operands, n) {
  gap <- NaN
  for (k in seq_along(operands)) {
    term <- operands[[k]]
    size <- if (term$length == 1L) 1L else 4L + 4L * (term$length == n)
    operands[[k]] <- as.vector(rep_len(gap, size), term$type)
    if (!all(names(term$attributes) %in% shape_names)) {
      attributes(operands[[k]]) <- term$attributes[!names(term$attributes) %in% shape_names]
    }
    gap <- if (term$type == "double") NA_real_ else gap
  }
  do.call(own_function(name), operands)
}

# R puts the attributes in the order of an operand whose memory it uses again.
in_order_of_reused <- function(kept, operands, type, n) {
  is_reused <- function(term) {
    is_spare <- is_pending(term) || term$holder[[2L]]
    length(operands) == 1L || (is_spare && term$type == type && term$length == n)
  }
  kept[order(match(names(kept), names(Find(is_reused, operands, right = TRUE)$attributes)))]
}

arithmetic_operators <- c("+", "-", "*", "/", "^")
quick_functions <- c("!", "is.na", "is.finite", "is.infinite", "abs", "sign", "floor", "ceiling")
total_functions <- c("exp", "expm1", "atan", "cosh", "sinh", "tanh", "asinh")
partial_functions <- c("sqrt", "log", "log1p", "log2", "log10", "cos", "sin", "tan", "acos", "asin")
gamma_functions <- c("gamma", "lgamma", "digamma", "trigamma")

# An operator, or a function of one value.
cellwise_term <- function(name, operands) {
  n <- common_length(operands)
  if (is.null(n)) {
    return(NULL)
  }
  tried <- trial(name, operands, n)
  type <- typeof(tried)
  kept <- inherited_shape(operands, n)
  if (!is.null(attributes(tried))) {
    kept <- in_order_of_reused(c(attributes(tried), kept), operands, type, n)
  }
  if (length(operands) == 2L) {
    return(operator_term(name, operands, tried, n, kept))
  }
  is_costly <- name %in% c(total_functions, partial_functions, "acosh", "atanh")
  risk <- if (name %in% gamma_functions) {
    "doubt"
  } else if (is_costly && !name %in% total_functions) {
    "warning"
  }
  step <- function_step(if (name == "-") "negative" else name, 1L, type == "integer")
  work <- if (name %in% gamma_functions) 20 else 0.5 + 2 * is_costly
  pending_term(operands, list(step), type, n, kept, work, risk %or% "")
}

operator_term <- function(name, operands, tried, n, kept) {
  type <- typeof(tried)
  right <- scalar_of(operands[[2L]])
  is_double <- c(operands[[1L]]$type, operands[[2L]]$type) == "double"
  restoring <- if (type == "double" && !any(is_double)) list(function_step("stored", 1L))
  if (name == "^" && isTRUE(right == 2)) {
    return(pending_term(
      operands[1L],
      c(list(function_step("square", 1L)), restoring),
      type,
      n,
      kept
    ))
  }
  is_arithmetic <- name %in% arithmetic_operators
  has_gap <- function(term) is.na(scalar_of(term) %or% NA)
  prevailing <- if (is_arithmetic && any(is_double) && all(vapply(operands, has_gap, NA))) {
    2 - (is.nan(tried[1L]) == is_double[1L])
  }
  is_delicate <- name %in% c("%%", "%/%") || (name == "^" && !isTRUE(abs(right %or% NA) < 1e15))
  risk <- if (is_delicate) "doubt" else c("", "warning")[1L + (type == "integer")]
  steps <- c(list(function_step(name, 2L, type == "integer", prevailing %or% 0)), restoring)
  pending_term(operands, steps, type, n, kept, if (name == "^") 6 else 0.5, risk)
}

widest_type <- function(operands, least) {
  types <- c("logical", "integer", "double")
  types[max(match(c(least, vapply(operands, `[[`, "", "type")), types))]
}

extreme_term <- function(name, operands) {
  n <- if (length(operands) > 1L) common_length(operands)
  if (!is.null(n)) {
    own <- operands[[1L]]$attributes
    kept <- c(own[!names(own) %in% shape_names], inherited_shape(operands[1L], n))
    # The steps join the operands from the last, which picks the same one of equals.
    steps <- rep(list(function_step(name, 2L)), length(operands) - 1L)
    pending_term(operands, steps, typeof(trial(name, operands, n)), n, kept, 2)
  }
}

# R evaluates a branch only if some cell takes it, so this is for a test that has both outcomes.
choice_term <- function(test, yes, no) {
  covers <- function(term) !is.null(term$length) && test$length %% term$length == 0
  if (covers(yes) && covers(no)) {
    type <- widest_type(list(yes, no), "logical")
    steps <- list(function_step("ifelse", 3L))
    pending_term(list(test, yes, no), steps, type, test$length, test$attributes, 10)
  }
}

# One of R's routines of three numbers. `flags` complete its name.
routine_term <- function(name, operands, flags = list()) {
  settings <- unlist(lapply(flags, flag_of))
  name <- paste(c(name, settings), collapse = " ")
  n <- if (length(settings) == length(flags) && native_is_fusable(name)) common_length(operands)
  if (!is.null(n)) {
    kept <- Find(function(term) term$length == n, operands)$attributes
    pending_term(operands, list(function_step(name, 3L)), "double", n, kept, 10, "doubt")
  }
}

bessel_rule <- function(name) {
  function(x, nu, expon.scaled = constant_term(FALSE)) {
    scaling <- flag_of(expon.scaled)
    if (!is.null(scaling)) routine_term(name, list(x, nu, constant_term(1 + scaling)))
  }
}

# `name` is that of R's function. `shape` has the rows and columns that it takes the cells as.
totals_term <- function(name, x, skips, shape = x$attributes[["dim"]]) {
  skips <- flag_of(skips)
  if (is.null(skips) || length(shape) != 2L || is.null(common_length(list(x)))) {
    return(NULL)
  }
  of_rows <- startsWith(name, "row")
  statistic <- switch(name, mean = "corrected mean", rowMeans = , colMeans = "mean", "sum")
  is_whole <- x$type != "double"
  labels <- if (!name %in% c("sum", "mean")) x$attributes[["dimnames"]][[2L - of_rows]]
  type <- if (name == "sum" && is_whole) "integer" else "double"
  term <- pending_term(list(x), NULL, type, x$length, if (length(labels)) list(names = labels))
  flags <- c(of_rows, skips, is_whole)
  c(term, list(totals = list(shape = as.double(shape), statistic = statistic, flags = flags)))
}

margin_rule <- function(name) {
  function(x, na.rm = constant_term(FALSE), dims = constant_term(1)) {
    if (isTRUE(scalar_of(dims) == 1)) totals_term(name, x, na.rm)
  }
}

whole_rule <- function(name) {
  function(x, na.rm = constant_term(FALSE)) totals_term(name, x, na.rm, c(x$length, 1))
}

# The term that `FUN` makes of two others, if it is one of R's operators and cannot warn, since the
# warning would tell of a call within outer() or sweep().
applied_term <- function(f, operands, frame) {
  name <- own_name(
    f$holder[[1L]],
    c(arithmetic_operators, logical_operators, "pmin", "pmax"),
    frame
  )
  term <- if (!is.null(name)) do.call(fusion_rules[[name]]$term, operands)
  if (!is.null(term) && !term$steps[[length(term$steps)]][[3L]]) term
}

# The bare values of a term at hand, laid over `n` cells as by operand_step().
spread_term <- function(term, n, each = 1, rows = 0, kept = NULL) {
  steps <- list(operand_step(list(term$holder[[1L]], FALSE), each, rows))
  pending_term(NULL, steps, term$type, n, kept, 1)
}

# nolint start: object_name_linter. The arguments are R's.
outer_term <- function(X, Y, FUN = constant_term("*"), frame) {
  # R leaves this to the BLAS.
  if (is.null(X$length) || is.null(Y$length) || identical(FUN$holder[[1L]], "*")) {
    return(NULL)
  }
  n <- as.double(X$length) * Y$length
  term <- applied_term(FUN, list(spread_term(X, n), spread_term(Y, n, X$length)), frame)
  shapes <- lapply(list(X, Y), function(term) term$attributes[["dim"]] %or% term$length)
  labels <- lapply(list(X$attributes, Y$attributes), function(kept) {
    kept[["dimnames"]] %or% if (!is.null(kept[["names"]])) list(kept[["names"]])
  })
  if (!is.null(term) && min(X$length, Y$length) > 1L && is.integer(unlist(shapes))) {
    term$attributes <- list(dim = unlist(shapes))
    if (any(lengths(labels))) {
      filled <- Map(function(own, shape) own %or% vector("list", length(shape)), labels, shapes)
      term$attributes$dimnames <- do.call(c, filled)
    }
    term
  }
}

sweep_term <- function(x, MARGIN, STATS, FUN = constant_term("-"), check.margin = NULL, frame) {
  shape <- x$attributes[["dim"]]
  margin <- match(if (is.numeric(scalar_of(MARGIN))) scalar_of(MARGIN) else 0, seq_along(shape))
  is_along <- isTRUE(STATS$length == shape[margin]) && sum(STATS$attributes[["dim"]] > 1L) < 2L
  if (
    is_along && is.null(names(shape)) && (is.null(check.margin) || length(flag_of(check.margin)))
  ) {
    each <- prod(shape[seq_len(margin - 1L)])
    applied_term(FUN, list(x, spread_term(STATS, x$length, each, 0, list(dim = shape))), frame)
  }
}
# nolint end

diagonal_term <- function(x, nrow = NULL, ncol = NULL) {
  if (is.null(x$length) || !is.null(x$attributes[["dim"]]) || (is.null(nrow) && !is.null(ncol))) {
    return(NULL)
  }
  if (is.null(nrow)) {
    nrow <- if (x$length == 1L) x else constant_term(x$length)
    x <- if (x$length == 1L) constant_term(1) else x
  }
  shape <- c(scalar_of(nrow), scalar_of(ncol %or% nrow))
  is_sized <- length(shape) == 2L && isTRUE(all(shape >= 1 & shape < 2^26 & shape == trunc(shape)))
  # R makes dimnames of the names of a vector that fits.
  is_bare <- is_sized && (is.null(x$attributes[["names"]]) || x$length != min(shape))
  if (is_bare && prod(shape) >= least_fused_cells()) {
    spread_term(x, prod(shape), 1, shape[1L], list(dim = as.integer(shape)))
  }
}

# A term for a new value that has been computed at once, which has saved so much `work` in all.
made_term <- function(value, work) {
  fusion$saved <- fusion$saved + work
  held_term(list(value, TRUE))
}

is_large_matrix <- function(x) {
  length(x$attributes[["dim"]]) == 2L && x$length >= least_fused_cells()
}

# The places that a subscript picks among so many, or NULL unless R takes it without ado.
picked_places <- function(subscript, count, labels) {
  i <- subscript$holder[[1L]]
  if (is.object(i) || !is.null(dim(i)) || !length(i) || !is.atomic(i) || anyNA(i)) {
    return(NULL)
  }
  places <- if (is.character(i)) {
    match(i, labels, incomparables = "")
  } else if (
    is.logical(i) || (is.numeric(i) && (min(i) >= 1 || (max(i) <= -1 && min(i) >= -count)))
  ) {
    if (length(i) <= count || !is.logical(i)) seq_len(count)[i]
  }
  if (length(places) && !anyNA(places)) places
}

submatrix_term <- function(x, i, j, drop = constant_term(TRUE)) {
  labels <- x$attributes[["dimnames"]]
  places <- Map(picked_places, list(i, j), x$attributes[["dim"]], labels %or% list(NULL))
  shape <- lengths(places)
  is_kept <- all(shape > 1L) || (all(shape) && isFALSE(flag_of(drop)))
  if (is_kept && !is.null(flag_of(drop)) && prod(shape) >= least_fused_cells()) {
    kept <- list(dim = shape)
    kept$dimnames <- if (length(labels)) Map(function(all, own) as.vector(all[own]), labels, places)
    values <- entry_point(checked(native_submatrix(x$holder[[1L]], places[[1L]], places[[2L]])))
    made_term(native_relabel(values, kept), 2 * prod(shape))
  }
}

# R searches both factors for gaps on one thread before it calls the BLAS. For a thin product that
# takes longer than the call.
product_term <- function(x, y) {
  shapes <- list(x$attributes[["dim"]], y$attributes[["dim"]] %or% c(y$length, 1L))
  is_suited <- identical(c(x$type, y$type), c("double", "double")) &&
    identical(lengths(shapes), c(2L, 2L)) &&
    shapes[[1L]][2L] == shapes[[2L]][1L] &&
    x$length + y$length >= 16 * least_fused_cells() &&
    identical(getOption("matprod"), "default")
  if (
    is_suited &&
      entry_point(is_finite_throughout(x$holder[[1L]]) && is_finite_throughout(y$holder[[1L]]))
  ) {
    before <- options(matprod = "blas")
    on.exit(options(before))
    made_term(x$holder[[1L]] %*% y$holder[[1L]], x$length + y$length)
  }
}

# One row, for the `functions` that are named.
#
# - `term` is the rule, or a function that makes it from the name. Its arguments are those covered.
# - `fuses` says how many of the leading operands may be pending.
# - `gate(first)` is for a function that may leave its other arguments unevaluated. It says whether
#   they are all needed, given the first.
# - A function that `wraps` is worth looking at only around other arithmetic.
fusion_rows <- function(functions, term, fuses = Inf, gate = NULL, wraps = FALSE) {
  row <- function(name) {
    rule <- if (identical(names(formals(term)), "name")) term(name) else term
    list(term = rule, fuses = fuses, gate = gate, wraps = wraps)
  }
  lapply(stats::setNames(nm = functions), row)
}

is_ordinary <- function(term) !is.null(term$type)

fusion_table <- function() {
  unary <- function(name) function(x) cellwise_term(name, list(x))
  binary <- function(name) function(e1, e2) cellwise_term(name, list(e1, e2))
  difference <- function(e1, e2 = NULL) cellwise_term("-", c(list(e1), if (length(e2)) list(e2)))
  extreme <- function(name) function(...) extreme_term(name, list(...))
  zero <- constant_term(0)
  one <- constant_term(1)
  yes <- constant_term(TRUE)
  no <- constant_term(FALSE)
  operators <- c(setdiff(arithmetic_operators, "-"), "%%", "%/%", logical_operators)
  functions <- c(quick_functions, total_functions, partial_functions, gamma_functions)
  c(
    fusion_rows(operators, binary),
    fusion_rows("-", difference),
    fusion_rows(c(functions, "trunc", "acosh", "atanh"), unary),
    fusion_rows(c("pmin", "pmax"), extreme),
    fusion_rows("ifelse", choice_term, gate = is_mixed_test),
    fusion_rows(c("besselK", "besselI"), bessel_rule),
    fusion_rows("dnorm", function(x, mean = zero, sd = one, log = no) {
      routine_term("dnorm", list(x, mean, sd), list(log))
    }),
    fusion_rows("pnorm", function(q, mean = zero, sd = one, lower.tail = yes, log.p = no) {
      routine_term("pnorm", list(q, mean, sd), list(lower.tail, log.p))
    }),
    fusion_rows("qnorm", function(p, mean = zero, sd = one, lower.tail = yes, log.p = no) {
      routine_term("qnorm", list(p, mean, sd), list(lower.tail, log.p))
    }),
    fusion_rows("plogis", function(q, location = zero, scale = one, lower.tail = yes, log.p = no) {
      routine_term("plogis", list(q, location, scale), list(lower.tail, log.p))
    }),
    fusion_rows("[", submatrix_term, 0, is_large_matrix),
    fusion_rows("%*%", product_term, 0),
    fusion_rows("outer", outer_term, 0, is_ordinary),
    fusion_rows("sweep", sweep_term, 1, is_ordinary),
    fusion_rows("diag", diagonal_term, 0, \(x) is_ordinary(x) && is.null(x$attributes[["dim"]])),
    fusion_rows("sum", whole_rule, 1, wraps = TRUE),
    fusion_rows("mean", whole_rule, 1, is_ordinary, TRUE),
    fusion_rows(c("rowSums", "colSums", "rowMeans", "colMeans"), margin_rule, 1, is_ordinary, TRUE),
    fusion_rows(factoring_functions, function(...) NULL, 1, function(first) FALSE, TRUE)
  )
}

is_mixed_test <- function(test) {
  identical(test$type, "logical") &&
    test$length >= least_fused_cells() &&
    (begins_with_both(test) || (!is_pending(test) && has_both(test$holder[[1L]])))
}

# Which of those `names` R has for the function `f`, which may also be given by its name in `frame`.
own_name <- function(f, names, frame) {
  if (is.character(f) && length(f) == 1L && !is.object(f) && isTRUE(nzchar(f, TRUE))) {
    f <- get0(f, frame, mode = "function")
  }
  Find(function(name) identical(f, own_function(name)), names)
}

# The function that R itself has by a name of the table.
own_function <- function(name) baseenv()[[name]] %or% asNamespace("stats")[[name]]
