# Runs a whole analysis of real data beside base R, then the eight core functions, and saves a
# dendrogram.
#
#   Rscript tools/demo.R [PICTURE.png | PICTURE.pdf] [ROWS]
#
# ROWS is how many diamonds to cluster: by default 20,000 with a GPU and 8,000 without.
library(gpurs)
arguments <- commandArgs(TRUE)
picture <- if (length(arguments)) arguments[1] else "dendrogram.png"
info <- print(gpuInfo())
rows <- if (length(arguments) > 1) {
  as.integer(arguments[2])
} else if (info$available) {
  20000
} else {
  8000
}

found <- new.env()
data("diamonds", package = "ggplot2", envir = found)
diamonds <- as.data.frame(found$diamonds)

analysis <- expression(
  fit <- lm(log(price) ~ (log(carat) + cut + color + clarity)^2 + depth + table, diamonds),
  drop1(fit, test = "F"),
  cooks.distance(fit),
  predict(fit, diamonds, interval = "prediction"),
  ideal <- glm(
    cut == "Ideal" ~ log(carat) * clarity + color + depth + table,
    quasibinomial,
    diamonds
  ),
  anova(ideal, test = "F"),
  cutree(hclust(dist(scale(diamonds[seq(1, 53940, 8), c(1, 5:10)])), "ward.D2"), 5)
)

# The seconds and the numbers of each step.
run_analysis <- function() {
  env <- new.env(parent = globalenv())
  lapply(analysis, function(code) {
    seconds <- system.time(value <- eval(code, env))[["elapsed"]]
    list(seconds = seconds, value = if (inherits(value, "lm")) coef(value) else value)
  })
}

cat("\nThe same script in base R, and after useGpu():\n\n")
base <- run_analysis()
useGpu()
ours <- run_analysis()
useGpu(FALSE)
same <- all.equal(lapply(ours, `[[`, "value"), lapply(base, `[[`, "value"), tolerance = 1e-8)
if (!isTRUE(same)) {
  stop("the analysis differs from base R's: ", same[1])
}
totalled <- function(steps) sprintf("%.3f", addmargins(as.table(sapply(steps, `[[`, "seconds"))))
steps <- c("seconds", strtrim(sapply(analysis, deparse1), 42), "in all, with results equal to 1e-8")
cat(
  sprintf("%-42s %8s %8s\n", steps, c("gpurs", totalled(ours)), c("base R", totalled(base))),
  sep = ""
)

measures <- scale(diamonds[c("carat", "depth", "table", "price", "x", "y", "z")])
points <- measures[round(seq(1, nrow(measures), length.out = rows)), ]
design <- model.matrix(~ (carat + cut + color + clarity)^2, diamonds)
covariance <- exp(-as.matrix(dist(points[1:3000, ]))) + diag(0.1, 3000)

# Prints one line, and returns the two results. The first call also starts the GPU if it is chosen.
race <- function(job, ours, theirs, part = identity) {
  ours()
  our_time <- system.time(mine <- ours())[["elapsed"]]
  device <- gpuLastRun()$device
  their_time <- system.time(base <- theirs())[["elapsed"]]
  same <- all.equal(part(mine), part(base), tolerance = 1e-9)
  if (!isTRUE(same)) {
    stop(job, " differs from base R: ", same[1])
  }
  agreement <- if (identical(part(mine), part(base))) "identical" else "equal to 1e-9"
  cat(sprintf("%-42s %8.3f %8.3f  %-6s %s\n", job, our_time, their_time, device, agreement))
  invisible(list(ours = mine, base = base))
}

cat(sprintf("\n%-42s %8s %8s  %-6s %s\n", "seconds", "gpurs", "base R", "device", "agreement"))
race("gpuMatMult, 3000 x 3000", \() gpuMatMult(covariance, covariance), \() {
  covariance %*% covariance
})
race("gpuSolve, 3000 x 3000", \() gpuSolve(covariance), \() solve(covariance))
race(paste("gpuQr,", nrow(design), "x", ncol(design)), \() gpuQr(design), \() qr(design), \(x) {
  abs(qr.R(x))
})
price <- log(price) ~ (log(carat) + cut + color + clarity)^2
race("gpuLm, all diamonds", \() gpuLm(price, diamonds), \() lm(price, diamonds), \(fit) {
  coef(summary(fit))
})
ideal <- cut == "Ideal" ~ (carat + color + clarity)^2 + depth + table
race(
  "gpuGlm, all diamonds",
  \() gpuGlm(ideal, quasibinomial, diamonds),
  \() glm(ideal, quasibinomial, diamonds),
  coef
)
distances <- race(
  paste("gpuDist,", rows, "diamonds"),
  \() gpuDist(points),
  \() dist(points),
  c
)$base
shape <- function(tree) tree[c("merge", "height", "order")]
race("gpuHclust, complete", \() gpuHclust(distances), \() hclust(distances), shape)
trees <- race(
  "gpuDistClust, ward.D2",
  \() gpuDistClust(points, clustmethod = "ward.D2"),
  \() hclust(dist(points), "ward.D2"),
  shape
)

if (endsWith(picture, ".pdf")) {
  pdf(picture, 12, 6)
} else {
  png(picture, 1200, 600)
}
plot(trees$ours, labels = FALSE, hang = -1, main = paste(rows, "diamonds"), xlab = "", sub = "")
invisible(dev.off())
cat("\nThe dendrogram is in", picture, "\n")
