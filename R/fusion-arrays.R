# The rules for the functions that make an array of other shapes. See fusion-rules.R.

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
  if (!is.atomic(i) || !is.vector(i) || !length(i) || anyNA(i)) {
    return(NULL)
  }
  places <- switch(
    mode(i),
    character = match(i, labels, incomparables = ""),
    logical = if (length(i) <= count) seq_len(count)[i],
    numeric = if (min(i) >= 1 || all(i <= -1 & i >= -count)) seq_len(count)[i]
  )
  if (!anyNA(places)) places
}

submatrix_term <- function(x, i, j, drop = constant_term(TRUE)) {
  labels <- x$attributes[["dimnames"]]
  places <- Map(picked_places, list(i, j), x$attributes[["dim"]], labels %or% list(NULL))
  shape <- lengths(places)
  is_kept <- all(shape > 1L) || (all(shape) && isFALSE(flag_of(drop)))
  if (is_kept && !is.null(flag_of(drop)) && prod(shape) >= least_fused_cells()) {
    kept <- list(dim = stats::setNames(shape, names(x$attributes[["dim"]])))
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
  found <- if (is_suited) entry_point(finite_product(x$holder[[1L]], y$holder[[1L]]))
  if (!is.null(found)) made_term(found, x$length + y$length)
}

# NULL unless the factors and the product are finite.
finite_product <- function(a, b) {
  before <- options(matprod = "blas")
  on.exit(options(before))
  found <- if (nrow(a) %in% 2:8 && NCOL(b) >= 64L) {
    labels <- list(dim = c(nrow(a), ncol(b)), dimnames = joined_dimnames(a, 1L, b, 2L))
    native_relabel(checked(native_flat_product(a, b)), labels)
  } else if (shows_in_product(b, a) && shows_in_product(a, b)) {
    if (native_algebra()$redirected) a %*% b else gpuMatMult(a, b)
  }
  if (!is.null(found) && is_finite_throughout(found)) found
}

# Whether a gap in the factor `x` would show in the product. A BLAS may skip the `other`'s zeros.
shows_in_product <- function(x, other) {
  (length(other) < length(x) / 64 && !anyNA(other) && all(other != 0)) || is_finite_throughout(x)
}
