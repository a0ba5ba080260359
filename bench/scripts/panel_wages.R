# Econometrics: a wage panel with fixed and random effects, instruments, quantile regressions and a
# wild cluster bootstrap.
library(plm)
library(AER)
library(quantreg)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(14)
workers <- round(2500 * size)
d <- expand.grid(year = 2001:2010, id = 1:workers)
ability <- rnorm(workers)
college <- rbinom(workers, 1, 0.4)
d$state <- factor(sample(40, workers, replace = TRUE))[d$id]
d$near <- college[d$id]
d$school <- round(12 + 1.5 * ability + college + rnorm(workers))[d$id]
d$experience <- sample(25, workers, replace = TRUE)[d$id] + d$year - 2001
d$union <- rbinom(nrow(d), 1, plogis(ability[d$id] / 2 - 1))
d$hours <- rnorm(nrow(d), 40, 6)
d$wage <- with(
  d,
  1 +
    0.07 * school +
    0.04 * experience -
    6e-4 * experience^2 +
    0.1 * union +
    0.2 * ability[id] +
    rnorm(40, 0, 0.1)[state] +
    rt(nrow(d), 6) / 4
)
# --- analysis ---
panel <- pdata.frame(d, c("id", "year"))
fixed <- plm(wage ~ I(experience^2) + union + hours, panel, model = "within", effect = "twoways")
random <- plm(wage ~ I(experience^2) + union + hours + factor(year), panel, model = "random")
clustered <- coeftest(fixed, vcovHC(fixed, cluster = "group"))
iv <- ivreg(
  wage ~ school + poly(experience, 2) + union + state + factor(year) | . - school + near,
  data = d
)
weak <- summary(iv, vcov = sandwich, diagnostics = TRUE)$diagnostics[1:2, "statistic"]
quantiles <- rq(wage ~ school + poly(experience, 2) + union + state, 1:9 / 10, d, method = "fn")
restricted <- lm(wage ~ school + poly(experience, 2) + union + state + factor(year), d)
wild <- replicate(99, {
  d$star <- fitted(restricted) + residuals(restricted) * sample(c(-1, 1), 40, TRUE)[d$state]
  refit <- lm(star ~ hours + school + poly(experience, 2) + union + state + factor(year), d)
  coef(refit)[["hours"]] / sqrt(vcovCL(refit, d$state)["hours", "hours"])
})
result <- list(
  within = clustered[, 1:2],
  hausman = phtest(fixed, random)$statistic,
  schooling = coef(iv)[["school"]],
  weak = weak,
  union = coef(quantiles)["union", ],
  critical = quantile(abs(wild), 0.95)
)
