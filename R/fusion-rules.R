# The rules for fusing. Each takes terms, by the names of R's arguments, and gives a
# pending term or else NULL, which leaves the call to R.

# The length of the result, if it is worth a pass and R would recycle the operands in silence.
common_length <- function(operands, least = least_fused_cells()) {
  sizes <- NULL
  shape <- NULL
  for (term in operands) {
    sizes <- c(sizes, if (is.null(term$length)) NA else term$length)
    own <- term$attributes[["dim"]]
    if (is.null(shape)) {
      shape <- own
    } else if (!is.null(own) && !identical(own, shape)) {
      return(NULL)
    }
  }
  n <- max(sizes)
  is_even <- !is.na(n) && n >= least && all(n %% sizes == 0)
  if (is_even && (is.null(shape) || prod(shape) == n)) n
}

# The dimensions or else the names of the result: those of the first operand that has them.
inherited_shape <- function(operands, n) {
  found <- list()
  for (term in operands) {
    for (name in if (term$length == n && !is.null(term$attributes)) shape_names) {
      if (is.null(found[[name]])) {
        found[[name]] <- term$attributes[[name]]
      }
    }
  }
  if (is.null(found[["dim"]])) found else found[names(found) != "names"]
}

# What R's own function `name` makes of a few missing values that stand in for the operands. That
# tells the type of the result, its other attributes, and whether NA or NaN prevails.
trial <- function(name, operands, n) {
  gap <- NaN
  for (k in seq_along(operands)) {
    term <- operands[[k]]
    size <- if (term$length == 1L) 1L else 4L + 4L * (term$length == n)
    operands[[k]] <- as.vector(rep_len(gap, size), term$type)
    if (!is.null(term$attributes) && anyNA(match(names(term$attributes), shape_names))) {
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
  if (is_costly && !has_own_bits(name)) {
    return(NULL)
  }
  risk <- if (name %in% gamma_functions) {
    "doubt"
  } else if (is_costly && !name %in% total_functions) {
    "warning"
  }
  step <- function_step(if (name == "-") "negative" else name, 1L, type == "integer")
  work <- if (name %in% gamma_functions) 20 else 0.5 + 2 * is_costly
  pending_term(operands, list(step), type, n, kept, work, risk %or% "")
}

# Whether a function of the C library gives R's bits at some values. R may have been linked with
# another library than gpurs, or may use it otherwise.
has_own_bits <- function(name) {
  if (is.null(fusion$bits[[name]])) {
    x <- c(-1, 1) * rep(c(0, 1, Inf, 1:60 / 61, 1:60 / 7, 10^(-20:20)), each = 2L)
    holder <- vector("list", 1L)
    steps <- list(operand_step(list(x, FALSE)), function_step(name, 1L))
    checked(native_cells(steps, length(x), "double", 0L, list(), holder))
    theirs <- suppressWarnings(own_function(name)(x))
    fusion$bits[[name]] <- identical(holder[[1L]], theirs, num.eq = FALSE)
  }
  fusion$bits[[name]]
}

# Near zero, some versions of R take the first terms of a function's series in place of the C
# library's value. These are the largest arguments at which they do.
series_bounds <- local({
  eps <- .Machine$double.eps
  c(
    c(exp = sqrt(eps), cos = sqrt(sqrt(12 * eps)) * (1 - eps / 2), expm1 = eps, log1p = eps),
    sqrt(eps * c(sin = 3, asin = 3, tan = 1.5, atan = 1.5)),
    c(sinh = 0, tanh = 0, asinh = 0, atanh = 0)
  )
})

# How far the running R takes each series, by the function's name. It may do so only at zero, which
# then has no sign, or nowhere.
series_limits <- function() {
  limit_of <- function(name, bound) {
    holds_to <- function(limit) {
      x <- limit * c(-32:-17, 17:32) / 32
      series <- switch(name, exp = 1 + x, cos = 1 - x * x / 2, x + 0)
      identical(own_function(name)(x), series, num.eq = FALSE)
    }
    Find(holds_to, c(bound, 0))
  }
  fusion$limits <- fusion$limits %or% Map(limit_of, names(series_bounds), series_bounds)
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
routine_term <- function(name, operands, flags = list(), least = least_fused_cells()) {
  settings <- unlist(lapply(flags, flag_of))
  name <- paste(c(name, settings), collapse = " ")
  is_covered <- length(settings) == length(flags) && native_is_fusable(name)
  n <- if (is_covered) common_length(operands, least)
  if (!is.null(n)) {
    kept <- Find(function(term) term$length == n, operands)$attributes
    pending_term(operands, list(function_step(name, 3L)), "double", n, kept, 10, "doubt")
  }
}

# These take so long that far fewer values are worth a pass.
least_bessel_cells <- 2^12

bessel_rule <- function(name) {
  function(x, nu, expon.scaled = constant_term(FALSE)) {
    scaling <- flag_of(expon.scaled)
    least <- min(least_fused_cells(), least_bessel_cells)
    if (!is.null(scaling)) {
      routine_term(name, list(x, nu, constant_term(1 + scaling)), least = least)
    }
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
