# Work in place of R's functions of matrices, where no exported function does just that.

square_solution <- function(a, b = NULL, tol = NULL) {
  if (NROW(a) != NCOL(a) || (is.null(b) && !missing(b))) {
    decline("R gives an error")
  }
  gpuSolve(a, b, tol)
}

# nolint start: object_name_linter. The argument is qr()'s.
linpack_qr <- function(x, tol = 1e-7, LAPACK = FALSE) {
  # nolint end
  if (isFALSE(LAPACK)) gpuQr(x, tol) else decline("gpurs has only LINPACK's decomposition")
}

correlations <- function(x, y = NULL, use = "everything", method = pair_methods) {
  if (length(dim(x)) != 2L && is.null(y) || !length(x) || !NROW(x) || identical(ncol(y), 0L)) {
    decline("R gives an error or an empty result")
  }
  found <- correlate(x, y, use, match.arg(method, pair_methods), FALSE, FALSE)[[1L]]
  if (length(dim(x)) == 2L || length(dim(y)) == 2L) found else as.vector(found)
}

# For hclust(dist(x)), the distances need never come to R.
distances_as_asked <- function(x, method = "euclidean", diag = FALSE, upper = FALSE, p = 2, frame) {
  x <- as_number_matrix(x, "x")
  metric <- withCallingHandlers(
    match_metric(method, "method", x),
    warning = function(condition) decline("R gives a warning for each pair of rows")
  )
  call <- call_from(frame, match.call)
  in_full <- function() distances(x, metric, p, diag, upper, FALSE, call)
  if (!is_argument_of(frame, stats::hclust)) {
    return(in_full())
  }
  check_power(p, metric)
  tree <- function(linkage) {
    # Without a matrix, ties may be broken otherwise. That is only for what hclust() refuses.
    most <- if (nrow(x) > most_hclust_rows) most_hclust_rows
    dist_clust(x, metric, linkage, p, most_matrix_rows = most)
  }
  new_deferred(rep(nrow(x), 2L), NULL, in_full, tree = tree)
}

tree_as_asked <- function(d, method = "complete", members = NULL, frame) {
  tree <- if (is_deferred(d) && is.null(members)) {
    d$tree(method)
  } else {
    gpuHclust(if (is_deferred(d)) d$full() else d, method, members)
  }
  tree$call <- call_from(frame, match.call)
  if (identical(method, "ward")) {
    renamed <- "The \"ward\" method has been renamed to \"ward.D\"; note new \"ward.D2\""
    message(gettext(renamed, domain = "R-stats"))
  }
  tree
}

distance_matrix <- function(x) {
  n <- distance_rows(x)
  if (!is.double(x)) {
    decline("the distances are not doubles")
  }
  labels <- attr(x, "Labels") %or% seq_len(n)
  square <- checked(native_dist_square(x, n))
  dimnames(square) <- list(labels, labels)
  square
}

# The number of reflections of a decomposition, if gpurs can apply them.
usable_rank <- function(qr) {
  is_usable <- inherits(qr, "qr") &&
    !isTRUE(attr(qr, "useLAPACK")) &&
    is.matrix(qr$qr) &&
    is.double(qr$qr) &&
    is.double(qr$qraux) &&
    isTRUE(qr$rank >= 1 && qr$rank <= min(dim(qr$qr), length(qr$qraux)))
  if (!is_usable) {
    decline("it is not a LINPACK decomposition of real numbers")
  }
  as.integer(qr$rank)
}

# `action` is one of ops/qr/stored.rs. Without `y`, it acts on so many `columns` of the identity.
apply_q <- function(qr, y, action, columns = NCOL(y)) {
  rank <- usable_rank(qr)
  if (missing(columns) && !(is_plain(y) && length(y) == nrow(qr$qr) * as.double(columns))) {
    decline("`y` does not suit the decomposition")
  }
  found <- if (columns) checked(native_apply_q(qr$qr, qr$qraux, rank, action, y, columns))
  if (is.null(found)) {
    decline("there are no values, or some are not finite")
  }
  if (!is.null(y)) {
    attributes(found) <- attributes(y)
  }
  found
}

q_columns <- function(qr, complete = FALSE) {
  apply_q(qr, NULL, "qy", if (complete) nrow(qr$qr) else min(dim(qr$qr)))
}

# R's own function finishes, on the leading rows of a decomposition that has no reflections left.
q_coefficients <- function(qr, y) {
  effects <- apply_q(qr, y, "qty")
  top <- seq_len(min(dim(qr$qr)))
  qr$qr <- qr$qr[top, , drop = FALSE]
  qr$qraux[] <- 0
  qr.coef(qr, if (is.matrix(effects)) effects[top, , drop = FALSE] else effects[top])
}

# The squared length of each row of Q's leading columns.
leverages <- function(qr) {
  found <- checked(native_leverages(qr$qr, qr$qraux, usable_rank(qr)))
  if (anyNA(found)) {
    decline("some values are not finite")
  }
  found
}
