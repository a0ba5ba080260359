# The functions that are fused, each with its rule.

# One row, for the `functions` that are named.
#
# - `term` is the rule, or a function that makes it from the name. Its arguments are those covered.
# - `fuses` says how many of the leading operands may be pending.
# - `gate(first)` is for a function that may leave its other arguments unevaluated. It says whether
#   they are all needed, given the first.
# - A function that `wraps` is worth looking at only around other arithmetic.
fusion_rows <- function(functions, term, fuses = Inf, gate = NULL, wraps = FALSE) {
  row <- function(name) {
    rule <- if (identical(names(formals(term)), "name")) term(name) else term
    list(
      term = rule,
      has_frame = "frame" %in% names(formals(rule)),
      fuses = fuses,
      gate = gate,
      wraps = wraps
    )
  }
  lapply(stats::setNames(nm = functions), row)
}

is_ordinary <- function(term) !is.null(term$type)

fusion_table <- function() {
  unary <- function(name) function(x) cellwise_term(name, list(x))
  binary <- function(name) function(e1, e2) cellwise_term(name, list(e1, e2))
  difference <- function(e1, e2 = NULL) cellwise_term("-", c(list(e1), if (length(e2)) list(e2)))
  extreme <- function(name) function(...) extreme_term(name, list(...))
  zero <- constant_term(0)
  one <- constant_term(1)
  yes <- constant_term(TRUE)
  no <- constant_term(FALSE)
  operators <- c(setdiff(arithmetic_operators, "-"), "%%", "%/%", logical_operators)
  functions <- c(quick_functions, total_functions, partial_functions, gamma_functions)
  c(
    fusion_rows(operators, binary),
    fusion_rows("-", difference),
    fusion_rows(c(functions, "trunc", "acosh", "atanh"), unary),
    fusion_rows(c("pmin", "pmax"), extreme),
    fusion_rows("ifelse", choice_term, gate = is_mixed_test),
    fusion_rows(c("besselK", "besselI"), bessel_rule),
    fusion_rows("dnorm", function(x, mean = zero, sd = one, log = no) {
      routine_term("dnorm", list(x, mean, sd), list(log))
    }),
    fusion_rows("pnorm", function(q, mean = zero, sd = one, lower.tail = yes, log.p = no) {
      routine_term("pnorm", list(q, mean, sd), list(lower.tail, log.p))
    }),
    fusion_rows("qnorm", function(p, mean = zero, sd = one, lower.tail = yes, log.p = no) {
      routine_term("qnorm", list(p, mean, sd), list(lower.tail, log.p))
    }),
    fusion_rows("plogis", function(q, location = zero, scale = one, lower.tail = yes, log.p = no) {
      routine_term("plogis", list(q, location, scale), list(lower.tail, log.p))
    }),
    fusion_rows("[", submatrix_term, 0, is_large_matrix),
    fusion_rows("%*%", product_term, 0),
    fusion_rows("outer", outer_term, 0, is_ordinary),
    fusion_rows("sweep", sweep_term, 1, is_ordinary),
    fusion_rows("diag", diagonal_term, 0, \(x) is_ordinary(x) && is.null(x$attributes[["dim"]])),
    fusion_rows("sum", whole_rule, 1, wraps = TRUE),
    fusion_rows("mean", whole_rule, 1, is_ordinary, TRUE),
    fusion_rows(c("rowSums", "colSums", "rowMeans", "colMeans"), margin_rule, 1, is_ordinary, TRUE),
    fusion_rows(factoring_functions, function(...) NULL, 1, function(first) FALSE, TRUE)
  )
}

is_mixed_test <- function(test) {
  identical(test$type, "logical") &&
    test$length >= least_fused_cells() &&
    (begins_with_both(test) || (!is_pending(test) && has_both(test$holder[[1L]])))
}

# Which of those `names` R has for the function `f`, which may also be given by its name in `frame`.
own_name <- function(f, names, frame) {
  if (is.character(f) && length(f) == 1L && !is.object(f) && isTRUE(nzchar(f, TRUE))) {
    f <- get0(f, frame, mode = "function")
  }
  Find(function(name) identical(f, own_function(name)), names)
}

# The function that R itself has by a name of the table.
own_function <- function(name) {
  f <- baseenv()[[name]]
  if (is.null(f)) environment(stats::lm)[[name]] else f
}
