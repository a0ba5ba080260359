# Spline bases, with the bits that R gives them.

# For splineDesign(). R's own routine gives the values of each row that are not zero. They go to
# their places without the tables of indices, which take R longer than the values do.
# nolint start: object_name_linter. The argument is splineDesign()'s.
spline_design <- function(knots, x, ord = 4L, derivs = 0L, outer.ok = FALSE) {
  # nolint end
  count <- length(knots) - ord[1L]
  is_usual <- all(vapply(list(knots, x, ord, derivs), is_plain, NA)) &&
    isTRUE(
      ord %in% seq_len(max(0, count)) && all(derivs == 0) && length(derivs) %in% c(1L, length(x))
    ) &&
    isFALSE(is.unsorted(knots)) &&
    isTRUE(length(x) && min(x) >= knots[ord] && max(x) <= knots[count + 1L])
  if (!is_usual) {
    decline("it gains only for values within the knots, without derivatives")
  }
  values <- .Call(
    asNamespace("splines")$C_spline_basis,
    as.double(knots),
    as.integer(ord),
    as.double(x),
    0L
  )
  n <- length(x)
  design <- matrix(0, n, count)
  first <- seq_len(n) + (if (length(design) < 2^31) n else as.double(n)) * attr(values, "Offsets")
  for (k in seq_len(ord)) {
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
