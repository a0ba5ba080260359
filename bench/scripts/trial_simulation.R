# A simulation study: power and coverage of four analyses of a cluster-randomised trial.
library(lme4)
library(sandwich)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(20)
scenarios <- expand.grid(clusters = c(12, 30), icc = c(0.02, 0.15), effect = c(0, 0.3))
generate <- function(clusters, icc, effect) {
  cluster <- rep(1:clusters, rpois(clusters, 40))
  n <- length(cluster)
  d <- data.frame(cluster = factor(cluster), arm = (cluster %% 2), baseline = rnorm(n))
  d$y <- effect *
    d$arm +
    0.5 * d$baseline +
    rnorm(clusters, 0, sqrt(icc))[cluster] +
    rnorm(n, 0, sqrt(1 - icc))
  d
}
# --- analysis ---
analyse <- function(d) {
  naive <- lm(y ~ arm + baseline, d)
  mixed <- coef(summary(suppressMessages(lmer(y ~ arm + baseline + (1 | cluster), d))))["arm", ]
  means <- aggregate(cbind(y, arm) ~ cluster, d, mean)
  observed <- diff(tapply(means$y, means$arm, mean))
  permuted <- replicate(199, diff(tapply(means$y, sample(means$arm), mean)))
  c(
    naive = coef(summary(naive))["arm", 4],
    robust = 2 *
      pt(-abs(coef(naive)[["arm"]]) / sqrt(vcovCL(naive, ~cluster)[2, 2]), nrow(means) - 1),
    mixed = 2 * pt(-abs(mixed[["t value"]]), nrow(means) - 2),
    means = t.test(y ~ arm, means)$p.value,
    permutation = mean(c(TRUE, abs(permuted) >= abs(observed)))
  )
}
runs <- lapply(seq_len(nrow(scenarios)), function(s) {
  replicate(round(30 * size), analyse(do.call(generate, scenarios[s, ])))
})
result <- list(
  rejected = sapply(runs, function(p) rowMeans(p < 0.05)),
  mean_p = sapply(runs, rowMeans)
)
