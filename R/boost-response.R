# What boosted trees are given of each row: its response, weight and offset.

# The `values` in the rows that count, what is `given` of those, and the number `dropped`. A data
# frame's rows of zero weight are set aside as `idle`, with their `places` among the others.
counted_rows <- function(blueprint, values, loss) {
  blueprint$carried <- c(blueprint$carried, if (is.null(blueprint$picked)) "(row)")
  found <- fitted_rows(blueprint, values)
  values <- found$values
  n <- NROW(values[[1]])
  if (n == 0L) {
    return(found)
  }
  given <- boost_response(values[[1]], check_weights(values[["(weights)"]], "weights", n), loss)
  given$offset <- check_per_row(chunk_offset(blueprint, values), "offset", n)
  given$row <- values[["(row)"]]
  rows <- list(values = values, given = given)
  idle <- NULL
  if (!is.null(given$weights) && min(given$weights) == 0) {
    part <- function(places) lapply(rows, lapply, rows_of, places)
    places <- which(given$weights == 0)
    idle <- if (isTRUE(blueprint$is_whole)) c(part(places), list(places = places))
    rows <- part(-places)
  }
  c(rows, list(dropped = found$dropped, idle = idle))
}

# The response as `y`, which is numbers or a factor, and any `weights`.
boost_response <- function(y, weights, loss) {
  is_binomial <- loss == "binomial"
  if (is_binomial && NCOL(y) == 1L && (is.factor(y) || is.character(y))) {
    return(list(y = if (is.factor(y)) y else code_text(c(y)), weights = weights))
  }
  if (!is_numeric_response(y) || NCOL(y) > 1L + is_binomial) {
    expected <- if (is_binomial) "one column, or two of counts" else "one numeric column"
    abort_input("the response of the ", loss, " family must be ", expected)
  }
  check_finite(y, "the response")
  if (loss == "gaussian") {
    return(list(y = y, weights = weights))
  }
  ends <- c(min(unclass(y)), max(unclass(y)))
  if (ends[1] < 0) {
    abort_input("the response of the ", loss, " family must not be negative, but has ", ends[1])
  }
  if (NCOL(y) == 2L) {
    trials <- rowSums(y)
    return(list(y = unname(y[, 1] / trials), weights = unname(trials) * (weights %or% 1)))
  }
  if (is_binomial && ends[2] > 1) {
    abort_input("the response of the binomial family must be from 0 to 1, but has ", ends[2])
  }
  list(y = y, weights = weights)
}

# What is given of all the rows, from that of each chunk. A factor's second level is success.
joined_rows <- function(givens, levels) {
  as_number <- function(x) {
    if (!is.factor(x)) {
      return(as.double(x))
    }
    numbers <- (match(levels(x), levels) - 1)[x]
    if (anyNA(numbers)) {
      label <- quote_text(as.character(x[is.na(numbers)][1]))
      abort_input("the response has the level ", label, ", which the fit has not seen")
    }
    numbers
  }
  joined <- function(name) bind_rows(lapply(givens, function(given) as_number(given[[name]])))
  c(sapply(c("y", "weights", "offset"), joined, simplify = FALSE), list(row = givens[[1]]$row))
}
