# Predicts the times of the rented-GPU vignette, for cards that are not at hand.
#
#   taskset -c 0-3 Rscript bench/rented.R
#
# Each job runs here, for its time on the host, its bytes across the bus, and its arithmetic, native
# and emulated. The last two are then charged at each card's published rates.
library(gpurs)
options(gpurs.device = "gpu", width = 200)
print(gpuInfo())

# Peak operations a second in float64 and in dense int8, and the bus's bytes a second.
cards <- data.frame(
  row.names = c("T4", "L4", "A10G", "L40S", "RTX PRO 4500", "RTX PRO 6000", "A100", "B200"),
  float64 = c(0.25, 0.47, 0.5, 1.4, 0.8, 1.9, 19.5, 37) * 1e12,
  int8 = c(0, 242, 140, 733, 400, 1000, 624, 4500) * 1e12,
  bus = c(12, 24, 24, 24, 50, 50, 12, 50) * 1e9
)
# Libraries reach about four fifths of the float64 peak. An H200, with 1,979e12 in int8, was
# measured to emulate 22e12 operations a second in a product of order 4096.
native_rate <- 0.8 * cards$float64
emulated_rate <- cards$int8 * 22 / 1979

set.seed(1)
normal <- function(rows, cols) matrix(rep_len(rnorm(3000017), rows * cols), rows)
a <- normal(8192, 8192) + diag(8192)
definite <- gpuCrossprod(a) + diag(8192)
wide <- normal(1e5, 1000)
long <- normal(1e6, 100)
y <- as.double(long[, 1] > 3 * rlogis(1e6))

# A narrow product is not worth emulating on any card.
predicted <- function(work, is_narrow = FALSE) {
  withr::with_options(list(gpurs.float64 = "emulated"), work())
  emulated <- if (is_narrow) 0 else gpurs:::native_last_run()$operations[2]
  panels <- gpurs:::native_last_run()$operations[1] - emulated
  withr::local_options(gpurs.float64 = "native")
  before <- gpurs:::native_bytes_moved()
  seconds <- median(replicate(3, system.time(work())[["elapsed"]]))
  bytes <- sum(gpurs:::native_bytes_moved() - before) / 3
  all <- gpurs:::native_last_run()$operations[1]
  stages <- gpuLastRun()$seconds
  arithmetic <- all / native_rate
  if (emulated > 0) {
    arithmetic <- pmin(arithmetic, panels / native_rate + emulated / emulated_rate)
  }
  longer <- pmax(0, arithmetic - stages[["compute"]]) +
    pmax(0, bytes / cards$bus - stages[["upload"]] - stages[["download"]])
  c(
    `1e9 operations` = all / 1e9,
    GB = bytes / 1e9,
    measured = seconds,
    stats::setNames(seconds + longer, rownames(cards))
  )
}

times <- cbind(
  `product 8192` = predicted(function() gpuMatMult(a, a)),
  `solve 8192` = predicted(function() gpuSolve(a, y[1:8192])),
  `chol 8192` = predicted(function() gpuChol(definite)),
  `lm.fit 1e5 x 1000` = predicted(function() gpuLm.fit(wide, y[1:1e5])),
  `glm.fit 1e6 x 100` = predicted(function() gpuGlm.fit(long, y, family = binomial()), TRUE)
)
print(signif(times, 2))
