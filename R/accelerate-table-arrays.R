# The rows of the table for the functions of arrays, whose work stays on the host.

on_host_row <- function(...) replacement(..., has_device = FALSE)

is_diagonal_large <- quote(
  if (nargs() != 1L) {
    !missing(x) &&
      !is.array(x) &&
      !missing(nrow) &&
      is.numeric(nrow) &&
      any(nrow >= 700, na.rm = TRUE)
  } else if (length(x) == 1L) {
    (is.double(x) || is.integer(x)) && !is.object(x) && !is.na(x) && x >= 700
  } else {
    length(x) >= 700L && !is.array(x)
  }
)

has_cells <- function(x, least) {
  bquote(length(.(as.name(x))) >= .(least) && !is.object(.(as.name(x))))
}

array_replacements <- function() {
  odd <- "anything but an array of numbers"
  pass <- "one threaded pass"
  fused <- function(name, unless, is_large) on_host_row(name, pass, unless, is_large, by_rule(name))
  margins <- function(name) {
    on_host_row(
      name,
      pass,
      "data frames and higher arrays",
      has_cells("x", 2e5),
      margin_totals(name)
    )
  }
  bessel <- function(name) {
    fused(name, "extreme values, and orders above 20", has_cells("x", least_bessel_cells))
  }
  other <- "a `FUN` that is not an operator, `pmin` or `pmax`"
  list(
    on_host_row("t.default", "threads", odd, has_cells("x", 2e5), transposed),
    on_host_row("aperm.default", "threads", odd, has_cells("a", 1e5), permuted),
    on_host_row("diag<-", "a threaded copy", odd, has_cells("x", 1e6), with_diagonal),
    on_host_row("as.dist.default", "threads", odd, has_cells("m", 2e4), as_distances),
    on_host_row(
      "isSymmetric.matrix",
      "one comparison, also for `eigen()`",
      "a matrix that is not exactly symmetric, and further arguments",
      FALSE,
      quick = quick_symmetry,
      role = "step"
    ),
    fused("diag", "a vector with names", is_diagonal_large),
    margins("rowSums"),
    margins("colSums"),
    margins("rowMeans"),
    margins("colMeans"),
    bessel("besselK"),
    bessel("besselI"),
    fused("sweep", other, has_cells("x", 4e4)),
    on_host_row(
      "outer",
      pass,
      other,
      quote(!missing(FUN) && length(X) * 1 * length(Y) >= 5e4),
      by_rule("outer"),
      prepare = handing("FUN")
    ),
    on_host_row(
      "apply",
      "threads for `sum`, `mean`, `var`, `sd`, `median`, `min` and `max`, and one call of `rowsum`",
      "other functions",
      has_cells("X", 1e4),
      applied_summary,
      prepare = handing("FUN"),
      loop = calling_loop("FUN", quote(X), quote(d2), c("ans", "tmp"))
    ),
    on_host_row(
      "make.unique",
      "names of a data frame's repeated rows that are spelled out when they are read",
      "other names",
      quote(length(names) >= 500L),
      drawn_row_names
    )
  )
}

sorting_replacements <- function() {
  has_numbers <- function(least) bquote(.(has_cells("x", least)) && is.numeric(x))
  text <- "a locale that takes different text as equal"
  list(
    on_host_row("rank", "a threaded sort", "text and random ties", has_numbers(1500), ranks_of),
    on_host_row(
      "order",
      "a threaded sort of doubles, and few comparisons of text",
      paste("several vectors, and", text),
      quote(
        ...length() == 1L &&
          length(..1) >= 500L &&
          (is.character(..1) || (is.double(..1) && length(..1) >= 5e4))
      ),
      order_of
    ),
    on_host_row(
      "sort.int",
      "few comparisons of text",
      text,
      quote(is.character(x) && length(x) >= 500L),
      sorted_text
    ),
    on_host_row(
      c("quantile.default", "median.default"),
      "a threaded selection",
      "anything but numbers",
      has_numbers(1e5),
      prepare = selection_locals
    ),
    on_host_row(
      "factor",
      "numbers and codes that are matched without being spelled out, also for `table()`",
      "other arguments than `labels`, `exclude` and a factor's `levels`",
      quote(
        length(x) >= 1000 && if (is.object(x)) is.factor(x) else missing(levels) && is.numeric(x)
      ),
      factor_of,
      c("factor", "ordered")
    )
  )
}
