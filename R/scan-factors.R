# A factor of some rows is a short matrix with their cross products. Its columns have names, and
# those that it lacks are zero. While factors are merged they are a list of such pieces, which are
# reduced only once they have more rows than columns. So a wide chunk costs no more than its size.

# A fork leaves a wide matrix to the main process, which has all the threads and the card.
may_factor <- function(columns) columns <= 128L || !is_fork()

# The factor of a matrix or design and a response, with each row times its `scale`.
rows_factor <- function(x, y = NULL, scale = NULL) {
  if (!may_factor(ncol(x))) {
    leave_fork()
  }
  r <- if (nrow(x) < ncol(x)) {
    cbind(checked(native_scale(x, FALSE)), unclass(y), deparse.level = 0L) * (scale %or% 1)
  } else {
    checked(native_reduce(x, y, scale))
  }
  `dimnames<-`(r, list(NULL, c(colnames(x), if (!is.null(y)) "response")))
}

merge_pieces <- function(a, b) {
  pieces <- c(a, b)
  shapes <- vapply(pieces, dim, integer(2L))
  if (sum(shapes[1, ]) < 1.5 * max(shapes[2, ])) {
    return(pieces)
  }
  list(unrecorded(rows_factor(stacked_pieces(pieces))))
}

# Pieces as one factor, or NULL if there are none.
stacked_pieces <- function(pieces) {
  if (length(pieces) <= 1L) {
    return(pieces[1][[1]])
  }
  names <- unique(unlist(lapply(pieces, colnames)))
  ends <- cumsum(vapply(pieces, nrow, 1L))
  stack <- matrix(0, max(ends), length(names), dimnames = list(NULL, names))
  for (k in seq_along(pieces)) {
    stack[seq(to = ends[k], length.out = nrow(pieces[[k]])), colnames(pieces[[k]])] <- pieces[[k]]
  }
  stack
}

# Of two passes, each with some `sums` and the `pieces` of a factor, or none.
merge_passes <- function(a, b) {
  list(sums = a$sums + b$sums, pieces = merge_either(a$pieces, b$pieces, merge_pieces))
}

# The factor of the columns that `map` makes of wide ones.
mapped_factor <- function(r, map) {
  wide <- intersect(colnames(r), rownames(map))
  map <- map[wide, , drop = FALSE]
  # Most are a wide one as it is, and need no product.
  is_same <- (colSums(map != 0) == 1 & colSums(map) == 1) %in% TRUE
  x <- matrix(0, nrow(r), ncol(map), dimnames = list(NULL, colnames(map)))
  x[, is_same] <- r[, wide[c(seq_along(wide) %*% map[, is_same, drop = FALSE])]]
  x[, !is_same] <- r[, wide, drop = FALSE] %*% map[, !is_same, drop = FALSE]
  x
}
