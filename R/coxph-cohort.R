# Survival data as the native code takes it. All that is unusual is declined, and is survival's.

of_survival <- function(name) asNamespace("survival")[[name]]

# The times and events `y` of some rows, with their `strata` and `weights` if they have any.
cox_cohort <- function(y, strata, weights) {
  is_usual <- is.matrix(y) &&
    is.double(y) &&
    ncol(y) %in% 2:3 &&
    nrow(y) > 1L &&
    all(attr(y, "type") %in% c("right", "counting"))
  if (!is_usual) {
    decline("the response is neither right-censored nor start-stop")
  }
  list(y = y, strata = group_codes(strata, nrow(y)), weights = per_row(weights, nrow(y)))
}

# The same with a design `x`, whose columns are centred unless they have only `uncentred` values.
cox_model <- function(x, y, strata, weights, ties, uncentred = c(-1, 0, 1)) {
  cohort <- cox_cohort(y, strata, weights)
  design <- design_of(x)
  if (!(is.list(design) || is_plain(design)) || nrow(design) != nrow(y)) {
    decline("`x` does not have a row of numbers for each time")
  }
  if (!isTRUE(ties %in% c("efron", "breslow")) || !(is.null(uncentred) || is.numeric(uncentred))) {
    decline("its rule for ties or for centring is not known")
  }
  c(cohort, list(x = design, ties = ties, uncentred = as.double(uncentred)))
}

# A number for each of `n` rows, or NULL.
per_row <- function(values, n) {
  if (length(values) && (!is.numeric(values) || length(values) != n || is_encoded(values))) {
    decline("there is not a number for each row")
  }
  if (length(values)) as.double(bare_values(values))
}

# Numbers from one that rise with the `groups` of `n` rows, or NULL.
group_codes <- function(groups, n) {
  if (!length(groups)) {
    return(NULL)
  }
  if (!is.atomic(groups) || length(groups) != n || anyNA(groups) || is_encoded(groups)) {
    decline("there is not a group for each row")
  }
  is_coded <- is.factor(groups) || (is.integer(groups) && min(groups) > 0L && max(groups) <= n)
  if (is_coded) as.integer(groups) else match(groups, sort(unique(groups)))
}

# A row of each group that has any, in the order of their `codes`.
rows_of_groups <- function(codes) {
  rows <- replace(integer(max(0L, codes)), codes, seq_along(codes))
  rows[rows > 0L]
}

# What the native code has found, unless that is nothing.
cox_result <- function(found, reason = "some values are missing, invalid or extreme") {
  checked(found) %or% decline(reason)
}

# A column of a survival object. Its own method would spell out the names of all rows.
bare_column <- function(y, column) .subset(y, ((column - 1) * nrow(y) + 1):(column * nrow(y)))

# That method, for a function that has no use for the names of a whole column.
unnamed_part <- function(x, i, j, ...) {
  is_column <- missing(i) && !missing(j) && is.numeric(j) && length(j) == 1L && !...length()
  if (is_column && nrow(x) && j > 0) bare_column(x, j) else x[i, j, ...]
}

# As aeqSurv().
without_near_ties <- function(x, tolerance = sqrt(.Machine$double.eps)) {
  cox_cohort(x, NULL, NULL)
  if (!inherits(x, "Surv") || !is.double(tolerance) || !isTRUE(tolerance > 0 & tolerance < 1)) {
    decline("it is no survival object, or the tolerance is unusual")
  }
  if (!is_finite_throughout(x)) {
    decline("some times are not finite")
  }
  merged <- checked(native_merge_near_ties(x, tolerance))
  if (is.null(merged)) {
    return(x)
  }
  attributes(merged) <- attributes(x)
  if (ncol(x) == 3L && any(bare_column(merged, 1L) == bare_column(merged, 2L))) {
    decline("an interval is as short as rounding")
  }
  merged
}
