# Confidence intervals from estimates and their standard errors.

# A row for each estimate. `df` is infinite for normal quantiles.
wald_intervals <- function(estimates, errors, level, df) {
  level <- check_number(level, "level", level > 0 && level < 1, "between 0 and 1")
  tails <- (1 + c(-1, 1) * level) / 2
  limits <- estimates + outer(errors, stats::qt(tails, df))
  percents <- paste(format(100 * tails, trim = TRUE, scientific = FALSE, digits = 3), "%")
  `dimnames<-`(limits, list(names(estimates), percents))
}

chosen_rows <- function(limits, parm) as_input_error(limits[decoded(parm), , drop = FALSE])
