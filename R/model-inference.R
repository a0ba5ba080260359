# Confidence intervals and likelihoods, for the fits that are not base R's own objects.

check_level <- function(level) {
  check_number(level, "level", level > 0 && level < 1, "between 0 and 1")
}

# A row for each estimate. `df` is infinite for normal quantiles.
wald_intervals <- function(estimates, errors, level, df) {
  tails <- (1 + c(-1, 1) * check_level(level)) / 2
  limits <- estimates + outer(errors, stats::qt(tails, df))
  percents <- paste(format(100 * tails, trim = TRUE, scientific = FALSE, digits = 3), "%")
  `dimnames<-`(limits, list(names(estimates), percents))
}

chosen_rows <- function(limits, parm) as_input_error(limits[decoded(parm), , drop = FALSE])

# A log-likelihood as AIC() and BIC() take it, from minus twice its value.
new_log_likelihood <- function(minus_twice, df, nobs) {
  `attributes<-`(minus_twice / -2, list(df = df, nobs = nobs, class = "logLik"))
}

# The inverse of an information matrix. Under separation it is singular to rounding, and what it
# cannot tell from zero is raised to that rounding, which gives very large variances.
inverse_information <- function(information) {
  scale <- 1 / sqrt(pmax(diag(information), 1e-200 * max(diag(information)), 1e-300))
  scaled <- information * scale * rep(scale, each = length(scale))
  diag(scaled) <- 1
  inverse <- unless_failing(chol2inv(chol(scaled)), function(error) {
    parts <- eigen(scaled, TRUE)
    parts$vectors %*% (t(parts$vectors) / pmax(parts$values, .Machine$double.eps))
  })
  inverse * scale * rep(scale, each = length(scale))
}
