# The exact quantiles at which ns() and bs() put their knots, in bounded memory.
#
# A histogram has the `counts` of its rising `cells`. A value's cell is the value with its last
# `bits` cleared, and `bits` grows until the cells are few enough. While it is not zero, the next
# pass looks only into the cells that hold the wanted ranks. That takes two passes as a rule, and
# one if the values are few or repeat.

# Tests set `cells` to a small number.
quantile_limits <- list2env(list(cells = 2^17))

# Values beyond the `bounds` do not count, if there are any.
quantile_question <- function(probs, bounds) {
  list(
    probs = probs,
    bounds = if (!is.null(bounds)) range(as.double(bounds)),
    # With fewer cells, a pass might not narrow them.
    most = max(quantile_limits$cells, 8 * length(probs)),
    add = add_to_histogram,
    merge = merge_histograms,
    conclude = conclude_quantiles
  )
}

coarsened <- function(x, bits) checked(native_coarsened(x, bits))

add_to_histogram <- function(total, x, question) {
  x <- x[!is.na(x)]
  if (!is.null(question$bounds)) {
    x <- x[x >= question$bounds[1] & x <= question$bounds[2]]
  }
  if (!is.null(question$within)) {
    x <- x[coarsened(x, question$within$bits) %in% question$within$cells]
  }
  own <- list(ends = if (length(x)) range(x), count = as.double(length(x)), bits = 0L)
  own$cells <- if (length(question$probs)) x else double()
  own$counts <- rep(1, length(own$cells))
  merge_histograms(total %or% list(count = 0), own, question)
}

merge_histograms <- function(a, b, question) {
  cells <- c(a$cells, b$cells)
  ranked <- order(cells, method = "radix")
  cells <- cells[ranked]
  below <- cumsum(c(a$counts, b$counts)[ranked])
  for (bits in max(a$bits, b$bits):63) {
    cells <- coarsened(cells, bits)
    lasts <- which(cells != c(cells[-1], Inf))
    cells <- cells[lasts]
    below <- below[lasts]
    if (length(cells) <= question$most) break
  }
  ends <- c(a$ends, b$ends)
  list(
    ends = if (length(ends)) range(ends),
    count = a[["count"]] + b[["count"]],
    bits = bits,
    cells = cells,
    counts = diff(c(0, below))
  )
}

# The answer is a few values that have the range and those quantiles of all.
conclude_quantiles <- function(total, question) {
  if (is.null(question$within)) {
    if (total$count == 0) {
      abort_input("it has no value", if (!is.null(question$bounds)) " within `Boundary.knots`")
    }
    places <- 1 + (total$count - 1) * question$probs
    question[c("ends", "fractions")] <- list(total$ends, places - floor(places))
    question$ranks <- c(floor(places), ceiling(places))
  } else if (total$count != question$within$count) {
    abort_other_rows()
  }
  upto <- cumsum(total$counts)
  holders <- findInterval(question$ranks - 1, upto) + 1L
  if (total$bits > 0L) {
    kept <- sort(unique(holders))
    # A rank loses the values of the cells before it that are left out.
    question$ranks <- question$ranks -
      upto[holders] +
      cumsum(total$counts[kept])[match(holders, kept)]
    question$within <- list(
      cells = total$cells[kept],
      bits = total$bits,
      count = sum(total$counts[kept])
    )
    return(list(another = question))
  }
  pairs <- matrix(total$cells[holders], ncol = 2L)
  between <- (1 - question$fractions) * pairs[, 1] + question$fractions * pairs[, 2]
  knots <- ifelse(pairs[, 1] == pairs[, 2], pairs[, 1], between)
  # Each is there thrice, so that no rounding of a rank can reach its neighbour.
  list(answer = rep(c(question$ends[1], knots, question$ends[2]), each = 3L))
}
