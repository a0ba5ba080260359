# How near "auto" comes to the better device, on shapes that the calibration does not use.
#
#   Rscript bench/dispatch.R [SHAPES FOR EACH OPERATION]
#
# Each shape is timed on both devices. A policy is charged the time of the device that it picks, so
# that noise between repeated timings is not counted as a wrong choice.
library(gpurs)
Sys.setenv(R_USER_CONFIG_DIR = tempfile())
count <- as.integer(c(commandArgs(TRUE), 11)[1])
inner <- asNamespace("gpurs")
print(gpuInfo())

calibrating <- system.time(file <- attr(gpuCalibrate(), "file"))[["elapsed"]]
choice <- function(job, calibrated) {
  if (!calibrated) {
    file.rename(file, paste0(file, ".off"))
    on.exit(file.rename(paste0(file, ".off"), file))
  }
  inner$native_forget_calibration()
  withr::with_options(list(gpurs.device = "auto"), job$ours())
  gpuLastRun()$device
}

set.seed(2)
shapes <- NULL
for (name in inner$available_workloads()) {
  sizes <- inner$workloads[[name]]$sizes
  for (n in round(exp(seq(
    log(0.7 * sizes[1]),
    log(0.7 * sizes[length(sizes) - 1]),
    length.out = count
  )))) {
    usual <- inner$workloads[[name]]$columns(n)
    p <- round(if (usual == 1) n^runif(1) else max(2, usual * 2^runif(1, -4, 1)))
    job <- inner$make_workload(name, n, p)
    seconds <- sapply(c(cpu = "cpu", gpu = "gpu"), function(on) inner$time_on(on, job$ours)$seconds)
    shapes <- rbind(
      shapes,
      data.frame(
        name,
        n,
        p,
        as.list(seconds),
        calibrated = choice(job, TRUE),
        defaults = choice(job, FALSE)
      )
    )
  }
}

best <- pmin(shapes$cpu, shapes$gpu)
policies <- list(
  calibrated = shapes$calibrated,
  defaults = shapes$defaults,
  cpu = "cpu",
  gpu = "gpu"
)
ratios <- sapply(policies, function(on) {
  ifelse(rep_len(on, length(best)) == "cpu", shapes$cpu, shapes$gpu) / best
})
cat(sprintf("%d shapes; the calibration took %.1f s\n", length(best), calibrating))
print(round(
  rbind(
    `geometric mean` = exp(colMeans(log(ratios))),
    `worst over 1 ms` = apply(ratios[best > 1e-3, ], 2, max)
  ),
  2
))
print(
  shapes[pmax(ratios[, "calibrated"], ratios[, "defaults"]) > 1.5, ],
  digits = 2,
  row.names = FALSE
)
