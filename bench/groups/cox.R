# Cox models, on the device that "auto" picks. survival's fit in the same run is the check.
options(gpurs.device = "auto")
library(survival)

# Half of the rows die. Times are whole days, or if not `is_tied` have all their digits.
cohort <- function(rows, is_tied = TRUE) {
  d <- as.data.frame(replicate(50, drop(normal(rows)), FALSE), col.names = paste0("x", 1:50))
  lives <- rexp(rows, exp(0.3 * d$x1 - 0.2 * d$x2))
  d$time <- 1000 * pmin(lives, rexp(rows))
  d$status <- as.integer(d$time == 1000 * lives)
  d$time <- if (is_tied) ceiling(d$time) else d$time
  d
}
model <- Surv(time, status) ~ .
whole <- function(fit) fit[c("coefficients", "var", "loglik", "residuals", "concordance")]
invisible(gpuCoxph(Surv(time, status) ~ age, lung))

beside_survival <- function(job, model, d, times = NA) {
  ours <- function() gpuCoxph(model, d)
  beside(job, ours, function() coxph(model, d), times, part = whole)
}
times <- if (gpuInfo()$available) 30 else 4
beside_survival("coxph, 1e6 x 50, whole days", model, cohort(1e6), times)
beside_survival("coxph, 1e6 x 50, few ties", model, cohort(1e6, FALSE), times)
beside_survival(
  "coxph, 1e6 x 50, start-stop",
  Surv(entry, time, status) ~ .,
  transform(cohort(1e6), entry = floor(time * runif(1e6)))
)

# Each is to take at most twelve times the time and memory of a tenth of its rows.
is_true_model <- function(fit) max(abs(coef(fit) - c(0.3, -0.2, numeric(48)))) < 0.03
for (rows in c(1e5, if (gpuInfo()$available) 1e7)) {
  for (kind in c("whole days", "few ties")) {
    job <- sprintf("coxph, 1e%d x 50, %s", log10(rows), kind)
    if (is_wanted(job)) {
      d <- cohort(rows, kind == "whole days")
      measure(job, function() gpuCoxph(model, d), is_true_model)
    }
  }
}

beside_script("cohort_cox.R", target = 24, tolerance = 1e-6)
