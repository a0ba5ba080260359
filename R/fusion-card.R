# Arithmetic whose result goes straight into a factorisation is done on the card. Its exp() and
# log() may differ from R's in the last digit, which the factorisation rounds anyway.

# The orders from which useGpu() replaces them.
factoring_orders <- c(chol = 2048L, solve = 1024L)
factoring_functions <- names(factoring_orders)

# No last digit decides anything in these.
continuous_steps <- function() {
  c(arithmetic_operators, "square", "negative", "abs", total_functions, partial_functions)
}

# The term with its value on the card, if the function `name` will take it there, and else as it is.
on_card <- function(term, name, run, frame) {
  shape <- term$attributes[["dim"]]
  is_square <- is_pending(term) && term$type == "double" && length(shape) == 2L && !diff(shape)
  is_taken <- is_square &&
    (takes_small_arrays() || shape[1L] >= factoring_orders[[name]]) &&
    goes_to_default(name, term, frame)
  stages <- if (is_taken) lapply(term$steps, card_stages, shape)
  if (is.null(stages) || !all(lengths(stages))) {
    return(term)
  }
  ease_collections(8 * term$length)
  values <- entry_point(checked(native_evaluate(do.call(c, stages), shape)))
  if (is.null(values)) {
    return(term)
  }
  fusion$saved <- fusion$saved + term$length * term$work
  attributes(values) <- term$attributes
  lent_term(run, list(values, FALSE))
}

# A step as the card takes it: the names of functions, and operands with their layouts.
card_stages <- function(step, shape) {
  if (is.character(step[[1L]])) {
    by_number <- function(number, operator) list(list(number, "recycled"), operator)
    if (step[[1L]] %in% continuous_steps() && !step[[3L]]) {
      switch(step[[1L]], square = by_number(2, "^"), negative = by_number(-1, "*"), step[1L])
    }
  } else if (step[[3L]]) {
    list(list(rep_len(step[[1L]][[1L]], shape[1L]), "diagonal"))
  } else if (step[[2L]] == 1) {
    list(list(step[[1L]][[1L]], "recycled"))
  } else if (step[[2L]] == shape[1L] && length(step[[1L]][[1L]]) == shape[2L]) {
    list(list(step[[1L]][[1L]], "by column"))
  }
}
