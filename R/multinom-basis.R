# The columns that a multinomial model is fitted on.
#
# Newton's method squares the design's condition number, so a predictor far from zero would cost it
# most of its digits. An ill-conditioned design is therefore replaced by nearly orthonormal columns
# with the same span.

# Whether each column of a design comes from factors alone, as the intercept does.
is_categorical_column <- function(terms, design) {
  codings <- attr(terms, "factors")
  classes <- attr(terms, "dataClasses")[seq_len(NROW(codings))]
  is_number <- !classes %in% c("factor", "ordered", "character", "logical")
  c(TRUE, if (length(codings)) colSums(codings * is_number) == 0)[attr(design, "assign") + 1L]
}

design_part <- function(design, columns) {
  if (!is.list(design)) {
    return(design[, columns, drop = FALSE])
  }
  new_design(nrow(design), design$columns[columns], NULL, colnames(design)[columns])
}

column_norms <- function(x) apply(x, 2L, norm, "2")

# The columns that are `kept`, and the `design` to fit, which is those columns times `map`. Also the
# map's `inverse`, and the `aliases` of the others.
working_basis <- function(design, weights, is_categorical) {
  root <- sqrt(weights / max(mean(weights), 1e-300) / length(weights))
  found <- least_squares(design, NULL, gpuLm.defaultTol(), FALSE, scale = root, detailed = FALSE)
  r <- found$qr * upper.tri(found$qr, TRUE)
  kept <- found$pivot[seq_len(found$rank)]
  if (!length(kept)) {
    abort_input("the model has no coefficient to estimate")
  }
  if (!all(is_categorical[-kept])) {
    kept <- c(kept, distant_columns(design, root, r, found$pivot, found$rank, is_categorical))
  }
  # The factor again, with the kept columns first and in their own order.
  kept <- sort(kept)
  pivot <- c(kept, setdiff(found$pivot, kept))
  if (!identical(pivot, found$pivot)) {
    r <- qr.R(qr(r[, match(pivot, found$pivot), drop = FALSE], tol = 0))
  }
  aliases <- alias_basis(r, pivot, length(kept))
  r <- r[seq_along(kept), seq_along(kept), drop = FALSE]
  design <- if (length(kept) < ncol(design)) design_part(design, kept) else design

  norms <- column_norms(r)
  if (all(abs(log10(norms)) < 50) && rcond(sweep(r, 2L, norms, "/"), triangular = TRUE) > 1e-3) {
    same <- diag(length(kept))
    return(list(kept = kept, design = design, map = same, inverse = same, aliases = aliases))
  }
  # With powers of two on the diagonal, each column enters its replacement without rounding.
  inverse <- r / diag(r) * 2^round(log2(abs(diag(r))))
  map <- backsolve(inverse, diag(length(kept)))
  design <- checked(native_design_product(design, map))
  list(kept = kept, design = design, map = map, inverse = inverse, aliases = aliases)
}

# The columns that lm()'s rule aliases only because their values are far from zero. What the other
# columns leave of one is computed row by row, and is set against its spread within the categories
# instead of its length. `r` is the design's factor, in the order of `pivot`.
distant_columns <- function(design, root, r, pivot, rank, is_categorical) {
  kept <- seq_len(rank)
  doubtful <- setdiff(which(!is_categorical[pivot]), kept)
  aliases <- alias_basis(r, pivot, rank)[, doubtful - rank, drop = FALSE]
  rests <- checked(native_design_product(design, aliases))
  left <- checked(native_reduce(design_part(design, pivot[kept]), rests, root))
  left <- left[-kept, -kept, drop = FALSE]

  categories <- qr(r[, is_categorical[pivot], drop = FALSE])
  spreads <- column_norms(qr.resid(categories, r[, doubtful, drop = FALSE]))
  rounding <- colSums(abs(aliases[pivot, , drop = FALSE]) * column_norms(r))
  least <- pmax(gpuLm.defaultTol() * spreads, 1e-14 * rounding)
  found <- integer()
  for (k in seq_along(doubtful)) {
    rest <- qr.resid(qr(left[, found, drop = FALSE], tol = 0), left[, k, drop = FALSE])
    found <- c(found, if (rank + length(found) < nrow(r) && column_norms(rest) > least[k]) k)
  }
  pivot[doubtful[found]]
}
