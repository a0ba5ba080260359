# Cox models, on the device that "auto" picks. survival's fit in the same run is the check.
options(gpurs.device = "auto")
library(survival)

# Half of the rows die. Times are whole days, or if not `is_tied` have all their digits.
cohort <- function(rows, is_tied = TRUE) {
  d <- stats::setNames(as.data.frame(normal(rows, 50)), paste0("x", 1:50))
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
  if (is_wanted(job)) {
    force(d)
    beside(job, function() gpuCoxph(model, d), function() coxph(model, d), times, part = whole)
  }
}
times <- if (gpuInfo()$available) 30 else 4
beside_survival("coxph, 1e6 x 50, whole days", model, cohort(1e6), times)
beside_survival("coxph, 1e6 x 50, few ties", model, cohort(1e6, FALSE), times)
beside_survival(
  "coxph, 1e6 x 50, start-stop",
  Surv(entry, time, status) ~ .,
  transform(cohort(1e6), entry = floor(time * runif(1e6)))
)

# In a new process, which has no freed memory to use again.
alone <- function(tools, rows, is_tied) {
  list2env(tools, globalenv())
  library(gpurs)
  library(survival)
  d <- cohort(rows, is_tied)
  device <- list(gpurs.device = if (gpuInfo()$available) "gpu" else "cpu")
  fit <- withr::with_options(device, gpuCoxph(Surv(time, status) ~ ., d[1:1000, ]))
  work <- function() fit <<- gpuCoxph(Surv(time, status) ~ ., d)
  memory <- peak_memory(work)
  stopifnot(max(abs(coef(fit) - c(0.3, -0.2, numeric(48)))) < 0.03)
  time <- median(replicate(3, seconds(work)))
  list(seconds = time, peak_gb = memory, device = gpuLastRun()$device)
}
tools <- mget(c("cohort", "normal", "pool", "seconds", "peak_memory"), inherits = TRUE)

# Each is to take at most twelve times as long as a tenth of its rows.
for (kind in Filter(\(kind) is_wanted(paste("scaling,", kind)), c("whole days", "few ties"))) {
  found <- list(seconds = NA)
  for (power in 5:(6 + gpuInfo()$available)) {
    target <- 12 * found$seconds
    found <- callr::r(alone, list(tools, 10^power, kind == "whole days"))
    record(sprintf("coxph, scaling, %s, 1e%d x 50", kind, power), c(found, target = target))
  }
}
