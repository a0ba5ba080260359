# Parts of the tests by which a stub tells a large call: see `is_large` in replacement(). A call of
# a closure takes ten times as long as one of a primitive, so a test begins with those.

#' @include arguments.R
NULL

# Whether R would take at `least` so many operations, which must not overflow.
is_over <- function(work, least) bquote(any(.(work) >= .(least), na.rm = TRUE))

# The same where `x` is a data frame, or has at least so many `values`, which is quicker to find.
is_matrix_over <- function(values, work, least) {
  bquote((if (is.object(x)) is.list(x) else length(x) >= .(values)) && .(is_over(work, least)))
}

cells <- quote(as.double(NROW(x)) * NCOL(x))

# The first variable of the `formula` of a model frame, from the environment `.home`.
first_variable <- quote(
  if (!missing(formula) && is.call(formula) && is.environment(.home)) {
    .first <- .subset2(formula, 2L)
    get0(as.character(if (is.symbol(.first)) .first else c(all.vars(formula), ".")[1L]), .home)
  }
)

# The last column of the `data`. It notes whether any holds values that only gpurs can read.
last_column <- bquote({
  for (.column in data) {
    .is_ours <- .is_ours || (is.object(.column) && inherits(.column, .(encoded_classes)))
  }
  .column
})

# Whether a model frame has data that only gpurs can fit, or many rows that R would copy.
is_frame_large <- bquote({
  .is_ours <- FALSE
  .variable <- if (is.list(data) && (!is.object(data) || inherits(data, "data.frame"))) {
    .(last_column)
  } else {
    .is_ours <- !is.null(data) && (!is.environment(data) || inherits(data, "ArrowObject"))
    .home <- if (is.null(data) && !missing(formula)) attr(formula, ".Environment") else data
    .(first_variable)
  }
  .rows <- if (is.object(.variable)) NROW(.variable) else length(.variable)
  .is_ours ||
    (any(.rows >= 500L, na.rm = TRUE) && (missing(na.action) || !identical(na.action, na.pass)))
})
