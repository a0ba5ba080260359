# Work in place of R's functions that rearrange and summarise arrays. Each gives R's bits.

check_ordinary <- function(x) {
  if (!is_plain(x) || !length(x) || native_is_resident(x)) {
    decline("it is not an ordinary array of numbers")
  }
  x
}

# For row and column sums. The matrix is given back unshared, since a copy at its next change would
# take longer than R's own sums.
margin_totals <- function(name) {
  function(x, na.rm = FALSE, dims = 1) {
    lent <- constant_term(x)
    on.exit(native_take(lent$holder))
    fused_value(fusion_rules[[name]]$term(lent, constant_term(na.rm), constant_term(dims)))
  }
}

# An `ours` that computes the term of a rule for fusing.
by_rule <- function(name) {
  function(..., frame) {
    rule <- fusion_rules[[name]]$term
    terms <- lapply(list(...), constant_term)
    if (fusion_rules[[name]]$has_frame) {
      terms$frame <- call_from(frame, parent.frame)
    }
    is_covered <- all(names(terms) %in% names(formals(rule))) &&
      names(formals(rule))[1L] %in% names(terms)
    fused_value(if (is_covered) do.call(rule, terms))
  }
}

transposed <- function(x) {
  kept <- attributes(check_ordinary(x))
  if (!is.matrix(x) || !is.null(kept[["names"]]) || !is.null(kept[["tsp"]])) {
    decline("it is not a plain matrix")
  }
  with_other_attributes(permuted(x, 2:1), kept)
}

permuted <- function(a, perm = NULL, resize = TRUE) {
  shape <- dim(check_ordinary(a))
  perm <- perm %or% rev(seq_along(shape))
  is_order <- is.numeric(perm) && length(perm) == length(shape) && all(seq_along(shape) %in% perm)
  if (length(shape) < 2L || !is_order || !isTRUE(resize) || !is.null(names(shape))) {
    decline("it is not a plain permutation")
  }
  found <- checked(native_permute(a, shape, as.integer(perm)))
  dim(found) <- shape[perm]
  dimnames(found) <- dimnames(a)[perm]
  found
}

with_diagonal <- function(x, value) {
  check_ordinary(value)
  if (!is.matrix(x) || !is_ordinary(constant_term(x)) || !length(value) %in% c(1L, min(dim(x)))) {
    decline("it is not a plain matrix, or R gives an error")
  }
  along <- function(values) spread_term(constant_term(values), length(x), 1, nrow(x), attributes(x))
  fused_value(choice_term(along(TRUE), along(as.vector(value)), constant_term(x)))
}

as_distances <- function(m, frame) {
  if (!is.double(check_ordinary(m)) || !is.matrix(m) || nrow(m) != ncol(m) || nrow(m) < 2L) {
    decline("it is not a square matrix of doubles")
  }
  found <- checked(native_lower_triangle(m))
  kept <- list(
    Labels = rownames(m) %or% colnames(m),
    Size = nrow(m),
    call = call_from(frame, match.call)
  )
  attributes(found) <- c(kept, class = "dist", Diag = FALSE, Upper = FALSE)
  found
}

summary_functions <- c("sum", "mean", "var", "sd", "median", "min", "max")

# nolint start: object_name_linter. The arguments are apply()'s.
applied_summary <- function(X, MARGIN, FUN, dots, frame) {
  name <- own_name(FUN, c(summary_functions, "rowsum"), call_from(frame, parent.frame))
  is_margin <- is.matrix(check_ordinary(X)) && is.numeric(MARGIN) && isTRUE(MARGIN %in% 1:2)
  if (!is_margin || is.null(name) || !goes_to_default(name, list(type = typeof(X)), frame)) {
    decline("R calls `FUN` for each row or column")
  }
  if (name == "rowsum") column_group_sums(X, MARGIN, dots) else summaries(X, MARGIN, name, dots)
}
# nolint end

summaries <- function(x, margin, name, dots) {
  skips <- identical(dots, list(na.rm = TRUE))
  # The type of an integer's median depends on how many values each line has.
  is_mixed <- name == "median" && !is.double(x) && (is.logical(x) || (skips && anyNA(x)))
  if (is_mixed || !(skips || !length(dots) || identical(dots, list(na.rm = FALSE)))) {
    decline(arguments_reason)
  }
  found <- checked(native_summarise(x, margin == 1L, name, skips))
  is_picked <- name %in% c("sum", "min", "max") || (name == "median" && dim(x)[-margin] %% 2L)
  if (is_picked && !is.double(x)) {
    if (any(abs(found) > .Machine$integer.max, na.rm = TRUE)) {
      decline("an integer overflows")
    }
    found <- as.integer(found)
  }
  left <- which(is.na(found))
  if (length(left)) {
    lines <- if (margin == 1L) x[left, , drop = FALSE] else x[, left, drop = FALSE]
    theirs <- apply(lines, margin, own_function(name), na.rm = skips)
    found <- if (length(left) == length(found)) theirs else replace(found, left, theirs)
  }
  `names<-`(found, dimnames(x)[[margin]])
}

# The groups are found and sorted once, and not for each column.
column_group_sums <- function(x, margin, dots) {
  group <- if (length(dots) == 1L && is.null(names(dots))) dots[[1L]]
  is_plain_call <- margin == 2L && is.double(x) && is.null(c(names(dimnames(x)), names(dim(x))))
  if (!is_plain_call || !is.atomic(group) || length(group) != nrow(x) || anyNA(group)) {
    decline(arguments_reason)
  }
  found <- rowsum(x, group)
  dimnames(found) <- if (!is.null(colnames(x))) list(NULL, colnames(x))
  if (nrow(found) == 1L) stats::setNames(c(found), colnames(x)) else found
}

# For the names that a data frame gives to rows that are drawn more than once.
drawn_row_names <- function(names, frame) {
  caller <- call_from(frame, parent.frame)
  is_of_rows <- identical(call_from(frame, substitute, quote(names)), quote(as.character(rows))) &&
    identical(call_from(caller, sys.function), `[.data.frame`)
  rows <- if (is_of_rows) caller$rows
  if (!is.integer(rows) || anyNA(rows)) {
    decline("the names are not the numbers of rows")
  }
  checked(native_row_names(rows, match(rows, rows)))
}

# R makes five comparisons with a tolerance, which take longer than a small eigen() does.
quick_symmetry <- function(frame) {
  x <- if (call_from(frame, nargs) == 1L) frame$object
  is_square <- is.double(x) && !is.object(x) && is.matrix(x) && nrow(x) && nrow(x) == ncol(x)
  if (is_square && identical(x[1L, ], x[, 1L]) && identical(x, t(x))) giving(TRUE)
}
