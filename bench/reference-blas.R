# Times gpurs on the CPU with R's own BLAS and with Debian's reference one, in turns.
#
#   Rscript bench/reference-blas.R
jobs <- function() {
  library(gpurs)
  options(gpurs.device = "cpu")
  set.seed(1)
  random <- function(rows, cols) matrix(rnorm(rows * cols), rows)
  a <- random(2000, 2000)
  positive <- gpuCrossprod(a) + diag(2000)
  root <- gpuChol(positive)
  small <- random(300, 300)
  tall <- random(2e5, 100)
  wide <- random(2e4, 600)
  y <- rbinom(2e5, 1, plogis(tall[, 1]))
  flights <- readRDS("bench/data/flights.rds")
  model <- arr_delay ~ dep_delay + carrier + dest + factor(month)
  calls <- alist(
    "Product, 2,000" = gpuMatMult(a, a),
    "Product, 300, 100 times" = for (k in 1:100) {
      gpuMatMult(small, small)
    },
    "Cross-product, 200,000 x 100" = gpuCrossprod(tall),
    "`%*%` under `withGpu()`, 2,000" = withGpu(a %*% a),
    "Solve, 2,000" = gpuSolve(a, a[, 1]),
    "Inverse, 2,000" = gpuSolve(a),
    "Inverse, 300, 100 times" = for (k in 1:100) {
      gpuSolve(small)
    },
    "`chol`, 2,000" = gpuChol(positive),
    "`chol2inv`, 2,000" = gpuChol2inv(root),
    "`qr`, 2,000" = gpuQr(a),
    "`lm.fit`, 200,000 x 100" = gpuLm.fit(tall, y),
    "`lm.fit`, 20,000 x 600" = gpuLm.fit(wide, y[1:2e4]),
    "`glm.fit`, 200,000 x 100" = gpuGlm.fit(tall, y, family = binomial()),
    "`glm.fit`, 20,000 x 600" = gpuGlm.fit(wide, y[1:2e4], family = binomial()),
    "`lm` of the flights" = gpuLm(model, flights),
    "`glm` of the flights" = gpuGlm(update(model, . > 15 ~ .), binomial, flights),
    "`cor`, 20,000 x 600" = gpuCor(wide),
    "`prcomp`, 20,000 x 600" = gpuPrcomp(wide),
    "`eigen`, 2,000" = gpuEigen(positive),
    "`svd`, 2,000" = gpuSvd(a)
  )
  home <- environment()
  seconds <- function(call) system.time(suppressWarnings(eval(call, home)))[["elapsed"]]
  vapply(calls, function(call) min(replicate(2, seconds(call))), 0)
}

file <- commandArgs(TRUE)
if (length(file)) {
  saveRDS(jobs(), file)
} else {
  run <- function(...) {
    command <- c(..., "Rscript", "bench/reference-blas.R", file <- tempfile())
    stopifnot(system2(command[1], command[-1]) == 0)
    readRDS(file)
  }
  rounds <- replicate(2, cbind(own = run(), reference = run("sh", "tools/reference-blas.sh")))
  least <- apply(rounds, 1:2, min)
  print(round(cbind(least, ratio = least[, 2] / least[, 1]), 3))
}
