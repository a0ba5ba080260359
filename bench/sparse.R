# Times every sparse kernel, and the dispatcher's choice, for one product and for a hundred.
#
#   Rscript bench/sparse.R            # on matrices that training has not seen
#   Rscript bench/sparse.R FILE.csv   # on the training matrices, for tools/train-sparse.R
#
# A time starts from a matrix on the card that has had no product, and includes all selection and
# preparation. It is the median of several trials.
library(gpurs)
source("bench/sparse-matrices.R")
file <- commandArgs(TRUE)
kernels <- list(
  choice = NULL,
  Thread = "thread per row",
  Warp = "warp per row",
  Balanced = "load-balanced",
  Library = "cuSPARSE"
)

plan <- expand.grid(
  kind = names(sparse_kinds),
  size = seq(0, 1, length.out = if (length(file)) 36 else 13)
)
make <- function(k) {
  set.seed(k + if (length(file)) 0 else 1e4)
  sparse_kinds[[plan$kind[k]]](1e3 * 1e4^plan$size[k] * runif(1, 0.8, 1.2))
}
matrices <- parallel::mclapply(seq_len(nrow(plan)), make, mc.cores = parallel::detectCores())
names(matrices) <- paste0(plan$kind, seq_along(matrices))
if (!length(file)) {
  matrices <- c(matrices, real_matrices())
}

options(gpurs.device = "gpu")
print(gpuInfo())
time_matrix <- function(name) {
  kept <- gpuMatrix(matrices[[name]])
  a <- kept@values
  v <- gpuMatrix(rnorm(nrow(a)))
  expected <- as.vector(Matrix::crossprod(a, as.vector(v)))
  trial <- function(...) gpurs:::sparse_trial(kept, v, ...)
  typical <- function(count, ...) median(vapply(seq_len(count), function(k) trial(...)$seconds, 1))
  times <- sapply(kernels, function(kernel) {
    first <- trial(kernel, 1L)
    stopifnot(all.equal(c(first$values), expected))
    once <- typical(if (first$seconds < 2e-3) 7 else 1, kernel, 1L)
    # A kernel that is hopeless on this matrix is timed for fewer products, and scaled.
    products <- if (once < 5e-4) 100L else 3L
    c(once, typical(if (once < 1e-4) 3 else 1, kernel, products) * 100 / products)
  })
  data.frame(
    name,
    rows = ncol(a),
    entries = length(a@x),
    longest = max(diff(a@p)),
    products = c(1, 100),
    measuring = signif(typical(5, NULL, 0L, TRUE), 3),
    signif(times, 3)
  )
}
timings <- do.call(rbind, lapply(names(matrices), time_matrix))
if (length(file)) {
  write.csv(timings[names(timings) != "choice"], file, row.names = FALSE, quote = FALSE)
}
ratios <- timings[names(kernels)] / do.call(pmin, timings[names(kernels)[-1]])
cat(length(matrices), "matrices. Time over the best kernel's, as a geometric mean:\n")
print(aggregate(ratios, timings["products"], function(x) round(exp(mean(log(x))), 3)))
