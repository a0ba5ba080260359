# Causal inference: propensity matching, and a doubly robust estimate with a bootstrap interval.
library(MatchIt)
library(boot)
library(sandwich)
library(splines)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(13)
n <- round(8000 * size)
d <- data.frame(
  age = round(rnorm(n, 45, 12)),
  income = rlnorm(n, 10, 0.6),
  visits = rpois(n, 3),
  female = rbinom(n, 1, 0.5),
  region = factor(sample(12, n, replace = TRUE)),
  education = factor(sample(5, n, replace = TRUE)),
  score = rnorm(n)
)
d$treated <- rbinom(
  n,
  1,
  with(d, plogis(-1.4 + 0.02 * (age - 45) + 0.4 * score + 0.15 * visits - 0.5 * (log(income) - 10)))
)
d$admitted <- rbinom(
  n,
  1,
  with(d, plogis(-1 - 0.4 * treated + 0.03 * (age - 45) + 0.5 * score + 0.1 * visits))
)
# --- analysis ---
confounders <- ~ ns(age, 4) + log(income) + visits + female + region + education + score
matched <- matchit(update(confounders, treated ~ .), d, method = "nearest", caliper = 0.1)
balance <- summary(matched)$sum.matched[, "Std. Mean Diff."]
pairs <- match.data(matched)
fit <- lm(admitted ~ treated, pairs, weights = weights)
doubly_robust <- function(data, rows) {
  b <- data[rows, ]
  e <- fitted(glm(update(confounders, treated ~ .), binomial, b))
  outcome <- glm(update(confounders, admitted ~ treated * (score + visits) + .), binomial, b)
  m1 <- predict(outcome, transform(b, treated = 1), type = "response")
  m0 <- predict(outcome, transform(b, treated = 0), type = "response")
  with(b, mean(m1 - m0 + treated * (admitted - m1) / e - (1 - treated) * (admitted - m0) / (1 - e)))
}
draws <- boot(d, doubly_robust, R = 100)
result <- list(
  imbalance = max(abs(balance)),
  matched = coef(fit)[2],
  se = sqrt(vcovCL(fit, ~subclass)[2, 2]),
  robust = draws$t0,
  interval = boot.ci(draws, type = "perc")$percent[4:5]
)
