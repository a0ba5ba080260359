# Draws the README's picture from a run of the benchmark.
#
#   Rscript bench/plot.R docs/benchmark.csv docs/benchmark.png
files <- commandArgs(TRUE)
times <- read.csv(files[1], row.names = "job")
jobs <- c(
  "product 8192",
  "solve 8192",
  "inverse 8192",
  "qr 8192 x 2048",
  "chol 8000",
  "eigen 8000",
  "prcomp 20000 x 2000",
  "lm.fit 1e6 x 100",
  "dist 20000 x 100"
)
seconds <- t(times[rev(jobs), c("pytorch", "cupy", "seconds")])
colours <- c(PyTorch = "grey75", CuPy = "grey45", gpurs = "#D55E00")

png(files[2], 1300, 1100, res = 150)
par(mar = c(4, 10.5, 2, 1), las = 1)
places <- barplot(
  seconds,
  beside = TRUE,
  horiz = TRUE,
  col = colours,
  border = NA,
  xlim = c(0, 1.1 * max(seconds, na.rm = TRUE)),
  xlab = "seconds, float64, transfers included",
  main = "On one H200"
)
text(seconds, places, sprintf("%.3f", seconds), pos = 4, cex = 0.7)
legend("topright", rev(names(colours)), fill = rev(colours), border = NA, bty = "n")
invisible(dev.off())
