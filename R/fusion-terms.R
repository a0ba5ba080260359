# A term is a value in an expression of arithmetic: one at hand, or one that is still to be
# computed.
#
# - `holder` is a list of the value and of whether nothing else refers to it. The value lies nowhere
#   else, so emptying the list gives it back unshared. A term without one is pending.
# - `type`, `length` and `attributes` describe the value. Only an ordinary vector of numbers has
#   them.
# - `steps` compute it, each after its operands. See operand_step() and function_step().
# - `work` is about the nanoseconds that one pass saves on each cell.
# - `may_warn` says whether computing it may give a warning, and `may_doubt` whether it may turn out
#   that only R can compute it.
# - A pending term has the `totals` to take of those cells, if any, and the `node` and `operands` of
#   its call.

# Below this, a pass costs more to describe than R's own take.
least_fused_cells <- function() if (takes_small_arrays()) 2 else 2^15

# Each value of the `holder`'s vector `each` times in turn, and that again and again. With `rows`
# they lie on the diagonal of a matrix of zeros instead.
operand_step <- function(holder, each = 1, rows = 0) list(holder, as.double(each), as.double(rows))

# `name` is one of ops/arithmetic/rules.rs or special.rs. Where two operands are both missing, the
# one that is `prevailing` gives the result. The fifth place is for the call of a warning.
function_step <- function(name, count, gives_integers = FALSE, prevailing = 0) {
  limit <- series_limits()[[name]]
  list(name, as.double(count), as.double(gives_integers), as.double(prevailing), NULL, limit)
}

held_term <- function(holder) {
  x <- holder[[1L]]
  if (!is_plain(x) || !length(x) || (length(x) > 1L && native_is_resident(x))) {
    return(list(holder = holder))
  }
  kept <- attributes(x)
  shape <- kept[["dim"]]
  is_odd <- length(shape) == 1L || (!is.null(shape) && !is.null(kept[["names"]]))
  if (is_odd || !is.null(kept[["tsp"]])) {
    return(list(holder = holder))
  }
  steps <- list(operand_step(holder))
  list(holder = holder, type = typeof(x), length = length(x), attributes = kept, steps = steps)
}

constant_term <- function(x) held_term(list(x, FALSE))

is_pending <- function(term) is.null(term$holder)

# The value of a term that is one number or flag at hand, and otherwise NULL.
scalar_of <- function(term) if (identical(term$length, 1L)) as.vector(term$holder[[1L]])

flag_of <- function(term) {
  flag <- scalar_of(term)
  if (is_flag(flag)) flag
}

# The term that takes these `steps` after those of the `operands`.
pending_term <- function(operands, steps, type, length, attributes, work = 0.5, risk = "") {
  term <- list(type = type, length = length, attributes = attributes, work = work)
  may_warn <- risk == "warning"
  may_doubt <- risk == "doubt"
  for (operand in operands) {
    term$steps <- c(term$steps, operand$steps)
    term$work <- sum(term$work, operand$work)
    may_warn <- any(may_warn, operand$may_warn)
    may_doubt <- any(may_doubt, operand$may_doubt)
  }
  term$steps <- c(term$steps, steps)
  # What R computes for itself may warn of anything.
  c(term, may_warn = may_warn || may_doubt, may_doubt = may_doubt)
}

# The number of a step whose vector the result may overwrite, as R's own arithmetic would, or zero.
spare_step <- function(term) {
  if (term$type == "double" && !term$may_doubt) {
    for (k in seq_along(term$steps)) {
      step <- term$steps[[k]]
      is_spare <- is.list(step[[1L]]) && step[[1L]][[2L]] && step[[2L]] == 1 && !step[[3L]]
      if (is_spare && is.double(step[[1L]][[1L]]) && length(step[[1L]][[1L]]) == term$length) {
        return(k)
      }
    }
  }
  0L
}

# A holder with the value of a pending term, after its warnings. NULL if only R can compute it.
in_one_pass <- function(term) {
  holder <- vector("list", 2L)
  holder[[2L]] <- TRUE
  native_quieten_blas(TRUE)
  ease_collections(if (is.null(term$totals)) 8 * term$length else 0)
  kept <- as.list(term$attributes)
  totals <- term$totals
  warned <- checked(
    if (is.null(totals)) {
      native_cells(term$steps, term$length, term$type, spare_step(term), kept, holder)
    } else {
      native_totals(term$steps, totals$shape, totals$statistic, totals$flags, kept, holder)
    }
  )
  if (!is.null(totals) && term$type == "integer" && !is.null(warned)) {
    sum <- holder[[1L]]
    holder[[1L]] <- if (!isTRUE(abs(sum) > .Machine$integer.max)) {
      as.integer(sum)
    } else {
      warned <- NULL
    }
  }
  for (step in term$steps[warned]) {
    text <- if (step[[3L]]) "NAs produced by integer overflow" else "NaNs produced"
    warning(simpleWarning(gettext(text, domain = "R"), step[[5L]]))
  }
  if (!is.null(warned)) holder
}

# For a replacement: the value of a term that a rule has given.
fused_value <- function(term) {
  holder <- if (!is.null(term)) in_one_pass(term)
  if (is.null(holder)) decline("its arguments or values are unusual") else native_take(holder)
}

# Whether the first cells of a logical term are enough to show that it has both TRUE and FALSE.
begins_with_both <- function(term) {
  holder <- vector("list", 1L)
  checked(native_cells(term$steps, min(term$length, 2^12), "logical", 0L, list(), holder))
  has_both(holder[[1L]])
}

has_both <- function(test) any(test, na.rm = TRUE) && !all(test, na.rm = TRUE)
