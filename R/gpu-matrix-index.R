# Reading and changing the cells of a gpuMatrix. The card takes subscripts that pick existing
# cells. R has the rules for all others, and their errors.

#' @export
`[.gpuMatrix` <- function(x, i, j, ..., drop = TRUE) {
  entry_point({
    count <- nargs() - 1L - !missing(drop)
    if (count < 2L && missing(i)) {
      return(x)
    }
    i <- if (missing(i)) seq_len(NROW(x)) else on_host(i)
    j <- if (missing(j)) seq_len(NCOL(x)) else on_host(j)
    values <- unwrapped(x)
    part <- if (native_is_resident(values)) gather(values, picked_cells(values, count, i, j), drop)
    rewrapped(
      part %or% as_input_error(if (count < 2L) values[i] else values[i, j, ..., drop = drop]),
      is_single(x)
    )
  })
}

gather <- function(x, cells, drop) {
  part <- if (!is.null(cells)) checked(native_gather(x, cells$rows, cells$cols))
  if (is.null(part) || is.null(cells$cols)) {
    return(fetched(part, NULL))
  }
  if (!is.null(dimnames(x))) {
    dimnames(part) <- Map(`[`, dimnames(x), cells)
  }
  if (!isFALSE(as.logical(drop)) && any(dim(part) == 1L)) base::drop(fetched(part)) else part
}

# The `rows` and `cols` that two subscripts pick. For one, `rows` counts down the columns. NULL if
# the subscripts are R's to judge.
picked_cells <- function(x, count, i, j) {
  if (!is.matrix(x) || count > 2L || !is.null(names(x))) {
    return(NULL)
  }
  cells <- if (count == 2L) {
    list(rows = margin_positions(x, 1L, i), cols = margin_positions(x, 2L, j))
  } else if (length(x) <= .Machine$integer.max) {
    list(rows = cell_positions(x, i))
  }
  if (length(cells) && all(lengths(cells)) && !anyNA(cells, recursive = TRUE)) cells
}

margin_positions <- function(x, margin, subscript) {
  size <- dim(x)[margin]
  if (is.character(subscript)) {
    match(subscript, dimnames(x)[[margin]], incomparables = c(NA, ""))
  } else if (is.numeric(subscript) || (is.logical(subscript) && length(subscript) <= size)) {
    as_input_error(seq_len(size)[as.vector(subscript)])
  }
}

cell_positions <- function(x, subscript) {
  is_within <- function(at, size) !anyNA(at) && all(at >= 1 & at <= size)
  if (!is.numeric(subscript)) {
    NULL
  } else if (!is.matrix(subscript) || ncol(subscript) != 2L) {
    if (is_within(subscript, length(x))) as.integer(subscript)
  } else if (is_within(subscript[, 1L], nrow(x)) && is_within(subscript[, 2L], ncol(x))) {
    as.integer(subscript[, 1L]) + (as.integer(subscript[, 2L]) - 1L) * nrow(x)
  }
}

#' @export
`[<-.gpuMatrix` <- function(x, i, j, ..., value) {
  entry_point({
    count <- nargs() - 2L
    # A direct call may give the value in the last place, without its name.
    if (missing(value)) {
      value <- if (count == 1L) j else ...elt(count - 1L)
    }
    if (missing(i)) {
      i <- seq_len(if (count < 2L) length(x) else NROW(x))
    }
    j <- if (count > 1L && !missing(j)) on_host(j) else seq_len(NCOL(x))
    changed <- if (is_on_card(x)) changed_on_card(x, count, i, j, value)
    if (!is.null(changed)) {
      return(new_gpu_matrix(changed, is_single(x), attributes(x)))
    }
    values <- on_host(x)
    as_input_error(
      if (count < 2L) {
        values[on_host(i)] <- on_host(value)
      } else if (count == 2L) {
        values[on_host(i), j] <- on_host(value)
      } else {
        values[on_host(i), j, ...] <- on_host(value)
      }
    )
    rewrapped(values, is_single(x))
  })
}

# NULL if the assignment is left to R.
changed_on_card <- function(x, count, i, j, value) {
  if (!suits_kernels(value) || (is.logical(x) && !is.logical(value))) {
    return(NULL)
  }
  is_mask <- count == 1L && is.logical(i) && suits_kernels(i) && length(i) == length(x)
  if (is_mask && length(value) == 1L) {
    return(checked(native_set_where(x, i, as.double(value))))
  }
  cells <- picked_cells(x, count, on_host(i), j)
  fits <- !is.null(cells) && prod(lengths(cells)) %% length(value) == 0
  # Of a cell that is picked twice R keeps the later value, which the card's threads would not.
  if (fits && !any(vapply(cells, anyDuplicated, 0L) > 0L)) {
    checked(native_scatter(x, cells$rows, cells$cols, value))
  }
}
