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

# Stands in for ns() or bs(). R's function chooses the layout, and makes the rows that are missing
# or not between the boundaries. It makes a few others too, which show that it rounds as gpurs does.
spline_basis <- function(name) {
  # nolint start: object_name_linter. It is R's.
  function(x, df = NULL, knots = NULL, Boundary.knots = NULL, ...) {
    # nolint end
    values <- if (is.numeric(x) && length(x) > 1L) bare_values(x)
    ends <- sort(Boundary.knots %or% suppressWarnings(range(values, na.rm = TRUE)))
    if (is.null(values) || !is_plain(ends) || !isTRUE(diff(ends) > 0 & is.finite(diff(ends)))) {
      decline("it has no range of numbers")
    }
    basis_at <- function(x, ...) {
      withCallingHandlers(
        asNamespace("splines")[[name]](x, Boundary.knots = ends, ...),
        warning = function(condition) decline("R gives a warning")
      )
    }
    if (is.null(knots)) {
      grid <- seq(ends[1L], ends[2L], length.out = 50L)
      knots <- knots_of_all(values, grid, basis_at(grid, df = df, ...))
    }
    is_odd <- is.na(values) | values < ends[1L] | values >= ends[2L]
    rows <- sort(union(which(is_odd), round(seq(1, length(values), length.out = 32L))))
    part <- basis_at(values[rows], knots = knots, ...)
    basis <- basis_like(part, values, name == "ns")
    is_made <- !is_odd[rows]
    if (!any(is_made) || !identical(c(basis[rows[is_made], ]), bare_values(part[is_made, ]))) {
      decline("R rounds in another way")
    }
    basis[rows, ] <- part
    described <- attributes(part)
    described$dim <- dim(basis)
    described$dimnames[1L] <- list(names(x))
    attributes(basis) <- described
    basis
  }
}

# The knots that R would choose for `x`, or NULL, given the `basis` that it chose for a `grid`. They
# are evenly spaced quantiles, except where one meets the boundary.
knots_of_all <- function(x, grid, basis) {
  knots <- attr(basis, "knots")
  if (!length(knots)) {
    return(NULL)
  }
  ends <- attr(basis, "Boundary.knots")
  shares <- seq(0, 1, length.out = length(knots) + 2L)[1L + seq_along(knots)]
  quantiles <- function(x) {
    knots[] <- stats::quantile(x[which(x >= ends[1L] & x <= ends[2L])], shares, names = FALSE)
    knots
  }
  found <- quantiles(x)
  if (!identical(quantiles(grid), knots) || anyNA(found) || any(found %in% ends)) {
    decline("its knots are not plain quantiles")
  }
  found
}

# The rows for `x` of a basis of which R has made a `part`. A natural one is reflected so that its
# first two columns, which are left out, have all the curvature at the boundaries.
basis_like <- function(part, x, is_natural) {
  ends <- attr(part, "Boundary.knots")
  inner <- attr(part, "knots")
  order <- attr(part, "degree") + 1L
  if (!isTRUE(all(inner > ends[1L] & inner < ends[2L]))) {
    decline("some knots are not between the boundaries")
  }
  knots <- as.double(sort(c(rep(ends, order), inner)))
  reflectors <- list()
  if (is_natural) {
    curvatures <- t(splines::splineDesign(knots, ends, order, c(2L, 2L)))
    qr <- qr(if (attr(part, "intercept")) curvatures else curvatures[-1L, ])
    reflectors <- lapply(seq_len(qr$rank), function(k) c(qr$qraux[k], qr$qr[-seq_len(k), k]))
  }
  checked(native_spline_basis(as.double(x), knots, order, reflectors, ncol(part)))
}

# A basis must be the same when a fit predicts without gpurs, so R's own QR always makes it.
basis_locals <- function(frame) {
  as_in_r <- function(f) function(...) unreplaced(f(...))
  lapply(list(qr = qr, qr.qy = qr.qy, qr.qty = qr.qty), as_in_r)
}
