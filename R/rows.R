# Columns of rows: taking, joining and comparing them.

rows_of <- function(x, rows) if (length(dim(x)) == 2L) x[rows, , drop = FALSE] else x[rows]

# Whether a vector lies in numbers, as a factor does too.
is_coded <- function(x) is_number_storage(x) || is.factor(x)

count_rows <- function(columns) if (length(columns)) NROW(columns[[1]]) else 0L

# A data frame with names of its own, since data.table's functions change them in place.
new_frame <- function(columns, n = count_rows(columns)) {
  columns <- stats::setNames(c(columns), names(columns)[seq_along(columns)])
  structure(columns, row.names = .set_row_names(n), class = "data.frame")
}

# The rows of vectors or matrices of one type, one after another.
bind_rows <- function(parts) {
  if (length(parts) == 1L) {
    parts[[1]]
  } else if (length(dim(parts[[1]])) == 2L) {
    do.call(rbind, unname(parts))
  } else {
    # c() would drop a class that has no method for it.
    `oldClass<-`(do.call(c, unname(parts)), oldClass(parts[[1]]))
  }
}

# The same from the last row to the first, always as a copy.
bind_reversed <- function(parts) {
  x <- parts[[1]]
  is_simple <- (is_coded(x) || is.character(x)) && is.null(c(dim(x), names(x)))
  if (is_simple && length(unique(lapply(parts, \(x) list(typeof(x), attributes(x))))) == 1L) {
    return(checked(native_reversed(parts))$values)
  }
  x <- bind_rows(parts)
  rows_of(x, rev(seq_len(NROW(x))))
}

# Either of those for each column of some lists of columns.
bind_columns <- function(parts, bind = bind_rows) {
  do.call(Map, c(function(...) bind(list(...)), parts))
}

# `merge(a, b, ...)`, for results of which either may be NULL because it had no rows.
merge_either <- function(a, b, merge, ...) {
  if (is.null(a) || is.null(b)) a %or% b else merge(a, b, ...)
}

merge_totals <- function(totals, merge, ...) {
  Reduce(function(a, b) merge_either(a, b, merge, ...), totals)
}

# Two named lists as one, with `merge(a, b)` of the items that both have.
merge_named <- function(a, b, merge) {
  shared <- intersect(names(a), names(b))
  b[shared] <- Map(merge, a[shared], b[shared])
  replace(as.list(a), names(b), b)
}

# Text as a factor whose levels are in order of appearance, many times sooner than by factor().
code_text <- function(x) {
  codes <- checked(native_code_text(x))
  labels <- x[attr(codes, "firsts")]
  attr(codes, "firsts") <- NULL
  if (anyDuplicated(labels)) {
    # The same text, in different encodings.
    codes <- match(labels, unique(labels))[codes]
  }
  attributes(codes) <- list(levels = unique(labels), class = "factor")
  codes
}

# A matrix with the sums of the rows of `x` for each of `count` groups, whose `codes` are from one.
group_sums <- function(x, codes, count = max(codes)) {
  handle <- checked(native_groups_open(NCOL(x)))
  firsts <- checked(native_groups_add(handle, as.double(codes), NULL, x, NULL))
  sums <- matrix(0, count, NCOL(x))
  sums[codes[firsts], ] <- checked(native_groups_take(handle))
  sums
}

# As anyNA(), but on all threads for a long column of numbers.
has_missing <- function(x) {
  if (is_plain(x) && length(x) > 1e5) checked(native_count_known(x)) < length(x) else anyNA(x)
}

# A number for each atomic column, and a last for whole rows. They depend on values and labels, and
# not on types or the order of the rows. If it `is_rounded`, fractions count to about eight digits.
digest_rows <- function(columns, is_rounded = FALSE) {
  coded <- function(x) if (is_coded(x)) decoded(x) else code_text(as.character(x))
  columns <- lapply(Filter(is.atomic, columns), coded)
  labels <- lapply(columns, function(x) if (is.factor(x)) enc2utf8(levels(x)))
  digests <- as.list(checked(native_digest_rows(columns, labels, count_rows(columns), is_rounded)))
  stats::setNames(digests, c(names(columns), paste(c("rows of", names(columns)), collapse = " ")))
}

# The digests of two sets of rows together.
add_digests <- function(a, b) merge_named(a, b, function(a, b) (a + b) %% 2^48)

format_count <- function(n) formatC(n, format = "f", digits = 0, big.mark = ",", decimal.mark = ".")

# A copy that nothing else can change in place.
copied <- function(columns) new_frame(checked(native_copy_columns(columns))$copy)

copied_vector <- function(x) checked(native_copy_columns(list(x)))$copy[[1L]]

quote_names <- function(names) toString(paste0("`", names, "`"), 200)

quote_text <- function(text) encodeString(text, quote = "\"")

# Whether a column has only missing values, which tell nothing of its type.
is_blank <- function(x) {
  is.atomic(x) && (!length(x) || (is.na(x[1]) && all(is.na(x)))) && !nlevels(x)
}
