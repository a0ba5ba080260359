# Spline bases, with the bits that R gives them.

# splineDesign() has one compiled step, which gives the values of each row that are not zero. They
# go to their places without the tables of indices, which take R longer than the values do.
spline_design_locals <- function(frame) {
  given <- lengths(mget(c("knots", "x"), frame), FALSE)
  compiled <- function(routine, knots, ord, x, ...) {
    values <- .Primitive(".Call")(routine, knots, ord, x, ...)
    # R adds knots and leaves out rows for values that lie outside.
    is_usual <- isFALSE(frame$sparse) && identical(c(length(knots), length(x)), given)
    design <- if (is_usual) attempt(frame, placed_splines(values, length(knots) - ord))$value
    if (is.null(design)) values else call_from(frame, "return", design)
  }
  list(.Call = compiled)
}

# A table of so many splines, from a column of `values` for each of its rows.
placed_splines <- function(values, count) {
  offsets <- attr(values, "Offsets")
  n <- ncol(values)
  if (!isTRUE(length(offsets) == n && min(offsets) >= 0L && max(offsets) + nrow(values) <= count)) {
    decline("some values lie outside the knots")
  }
  design <- matrix(0, n, count)
  first <- seq_len(n) + (if (length(design) < 2^31) n else as.double(n)) * offsets
  for (k in seq_len(nrow(values))) {
    design[first + (k - 1L) * n] <- values[k, ]
  }
  design
}

# Stands in for ns() or bs() of a variable with few distinct values, such as an age. A row of a
# basis depends only on its value and on the knots, so R's function finds each distinct row once.
basis_by_value <- function(name) {
  function(x, df = NULL, knots = NULL, ...) {
    distinct <- if (is.numeric(x)) unique(bare_values(x))
    if (length(distinct) < 4L || 2L * length(distinct) > length(x)) {
      decline("it gains only where values repeat")
    }
    basis_at <- function(...) {
      withCallingHandlers(
        asNamespace("splines")[[name]](distinct, ...),
        warning = function(condition) decline("R gives a warning")
      )
    }
    basis <- basis_at(df = df, knots = knots, ...)
    if (is.null(knots) && length(attr(basis, "knots"))) {
      basis <- basis_at(knots = knots_of_all(bare_values(x), distinct, basis), ...)
    }
    described <- attributes(basis)
    described$dim[1L] <- length(x)
    described$dimnames[1L] <- list(names(x))
    `attributes<-`(unclass(basis)[match(x, distinct), , drop = FALSE], described)
  }
}

# The knots that R would choose for `x`, given the `basis` that it chose for the `distinct` values.
# They are evenly spaced quantiles, except where one meets the boundary.
knots_of_all <- function(x, distinct, basis) {
  knots <- attr(basis, "knots")
  ends <- attr(basis, "Boundary.knots")
  shares <- seq(0, 1, length.out = length(knots) + 2L)[1L + seq_along(knots)]
  quantiles <- function(x) {
    knots[] <- stats::quantile(x[which(x >= ends[1L] & x <= ends[2L])], shares, names = FALSE)
    knots
  }
  found <- quantiles(x)
  if (!identical(quantiles(distinct), knots) || any(found %in% ends)) {
    decline("its knots are not plain quantiles")
  }
  found
}

# A basis must be the same when a fit predicts without gpurs, so R's own QR always makes it.
basis_locals <- function(frame) {
  as_in_r <- function(f) function(...) unreplaced(f(...))
  lapply(list(qr = qr, qr.qy = qr.qy, qr.qty = qr.qty), as_in_r)
}
