# The order of a factor's levels, when each chunk shows only some of them.
#
# An order has the `levels` as they are now thought to stand, the same as they were first `seen`,
# and the pairs that stood next to each other in some chunk, as places in `seen`: `before` and
# `after`. A source may know the `rule` of the order.

new_level_order <- function(levels) {
  later <- seq_along(levels)[-1]
  list(levels = levels, seen = levels, before = later - 1L, after = later)
}

# As factor() sorts numbers, and as it sorts text.
sorted_labels <- function(labels) {
  numbers <- suppressWarnings(as.double(iconv(labels, to = "ASCII", sub = "x")))
  c(if (!anyNA(numbers)) list(labels[order(numbers)]), list(sort(labels, na.last = TRUE)))
}

agrees_with <- function(levels, order) {
  places <- match(order$seen, levels)
  !anyNA(places) && all(places[order$before] < places[order$after])
}

join_level_orders <- function(a, b) {
  if (is.null(a) || identical(a, b)) {
    return(b)
  }
  seen <- union(a$seen, b$seen)
  places <- match(b$seen, seen)
  before <- c(a$before, places[b$before])
  after <- c(a$after, places[b$after])
  is_new <- !duplicated(before + after * as.double(length(seen)))
  order <- list(seen = seen, before = before[is_new], after = after[is_new])
  if (!is.null(b$rule)) {
    levels <- if (b$rule == "bytes") sort(enc2utf8(seen), method = "radix") else seen
    return(c(new_level_order(levels), rule = b$rule))
  }
  fits <- function(levels) agrees_with(levels, order)
  chains <- lapply(Filter(is_chain, list(a, b)), `[[`, "levels")
  order$levels <- Find(fits, chains) %or% Find(fits, sorted_labels(seen)) %or% chain_of(order)
  order
}

# Some order that respects every pair. If they contradict each other, the order of appearance.
chain_of <- function(order) {
  waiting <- tabulate(order$after, length(order$seen))
  followers <- split(order$after, factor(order$before, seq_along(waiting)))
  chain <- which(waiting == 0L)
  done <- 0L
  while (done < length(chain)) {
    done <- done + 1L
    freed <- followers[[chain[done]]]
    waiting[freed] <- waiting[freed] - 1L
    freed <- freed[waiting[freed] == 0L]
    chain[length(chain) + seq_along(freed)] <- freed
  }
  if (done == length(waiting)) order$seen[chain] else order$seen
}

# Whether the pairs allow no other order.
is_chain <- function(order) {
  places <- match(order$seen, order$levels)
  steps <- places[order$after] - places[order$before]
  all(steps > 0L) && sum(steps == 1L) >= length(places) - 1L
}

# The levels, if their order can be known. Where the pairs leave it open, levels that are sorted in
# every chunk are taken to be sorted, as factor() has them. For an ordered factor the order is part
# of the model, so there that holds only for numbers.
known_levels <- function(order, is_ordered, name) {
  sorted <- if (!is_chain(order)) sorted_labels(order$seen)
  shows_sorting <- length(order$before) > 0L || (!is_ordered && identical(order$levels, order$seen))
  usable <- if (is_ordered) sorted[-length(sorted)] else sorted
  is_sorted <- shows_sorting && any(vapply(usable, identical, NA, order$levels))
  if (!is.null(sorted) && !(is_sorted && agrees_with(order$levels, order))) {
    is_open <- agrees_with(order$levels, order)
    fault <- if (is_open) "cannot be told from the chunks" else "depends on which rows are together"
    advice <- "Give them all, as in factor(x, levels)"
    abort_input(sprintf("the order of the levels of `%s` %s. %s", name, fault, advice))
  }
  order$levels
}

known_column_levels <- function(type, name) known_levels(type$order, is.ordered(type$example), name)
