# What stands in for survival's concordancefit(), for Harrell's concordance of one predictor.

harrell_concordance <- function(
  y,
  x,
  strata = NULL,
  weights = NULL,
  ymin = NULL,
  ymax = NULL,
  timewt = "n",
  cluster = NULL,
  influence = 0,
  ranks = FALSE,
  reverse = FALSE,
  timefix = TRUE,
  keepstrata = 10,
  std.err = TRUE
) {
  is_harrell <- identical(timewt, "n") && is.null(c(ymin, ymax)) && inherits(y, "Surv")
  is_brief <- isFALSE(ranks) && isTRUE(influence %in% c(0, if (!length(cluster)) 1))
  if (!is_harrell || !is_brief || !all(vapply(list(reverse, timefix, std.err), is_flag, NA))) {
    decline("more is asked for than Harrell's concordance and its variance")
  }
  cohort <- cox_cohort(if (timefix) without_near_ties(y) else y, strata, weights)
  predictors <- per_row(x, nrow(y))
  if (!length(predictors) || has_missing(predictors)) {
    decline("the predictor has missing values")
  }
  found <- cox_result(native_concordance(cohort, if (reverse) -predictors else predictors))
  counts <- t(found$counts)
  totals <- colSums(counts)
  pairs <- sum(totals[1:3])
  if (!isTRUE(pairs > 0)) {
    decline("no rows can be compared")
  }
  result <- concordance_layout(strata, cohort$strata, keepstrata, influence, std.err)
  used <- if (is.matrix(result$count)) tabulate(cohort$strata) > 0L
  result$count[] <- if (is.null(used)) totals[1:5] else counts[used, 1:5]
  result$concordance[] <- (1 + (totals[1L] - totals[2L]) / pairs) / 2
  result$n <- nrow(y)
  if (std.err) {
    groups <- group_codes(cluster, nrow(y))
    changes <- if (length(groups)) group_sums(found$changes, groups) else found$changes
    result$var[] <- sum(changes^2)
    result$cvar[] <- totals[6L] / (2 * pairs)^2
    result$dfbeta <- if (influence == 1) found$changes
  }
  result
}

# The names and shapes of a result differ between versions of survival. So this is its own result
# for two rows of each stratum, or of one if they are not to be told apart.
concordance_layout <- function(strata, codes, keepstrata, influence, std.err) {
  if (!(is_flag(keepstrata) || (is.numeric(keepstrata) && isTRUE(keepstrata >= 0)))) {
    decline("`keepstrata` is neither a flag nor a count")
  }
  firsts <- rows_of_groups(codes)
  is_kept <- if (is.logical(keepstrata)) keepstrata else length(firsts) <= keepstrata
  rows <- rep(if (is_kept && length(firsts)) firsts else 1L, each = 2L)
  of_survival("concordancefit")(
    of_survival("Surv")(as.double(seq_along(rows)), rep(1, length(rows))),
    seq_along(rows),
    if (length(firsts)) strata[rows],
    influence = influence,
    keepstrata = is_kept && length(firsts) > 1L,
    std.err = std.err
  )
}
