# Launches every kernel on sizes that do not fill their tiles.
#
#   compute-sanitizer --target-processes all Rscript tools/sanitize.R
library(gpurs)
options(gpurs.device = "gpu")
for (helper in c("oracles", "boost", "chunks", "operations")) {
  source(sprintf("tests/testthat/helper-%s.R", helper))
}
set.seed(1)
x <- gaussian_matrix(134, 4)
tied <- round(x)
for (operation in operations(x, rpois(134, 3))) {
  operation()
}
for (single in c(FALSE, TRUE)) {
  gpuDist(replace(x, 5, NA), "canberra", useSingle = single)
  gpuHclust(dist(tied), "single", useSingle = single)
  gpuHclust(dist(tied), "ward.D2", useSingle = single)
  gpuLm.fit(x, x[, 1] + 1, c(0, 1:133), useSingle = single)
  gpuSolve(crossprod(gpuMatrix(x)), useSingle = single)
}
gpuHclust(dist(x), "average")
withr::with_options(list(gpurs.float64 = "emulated"), gpuSolve(gaussian_matrix(134, 134), x))
for (metric in c("euclidean", "manhattan")) {
  for (method in c("single", "ward.D", "ward.D2")) {
    gpurs:::dist_clust(tied, metric, method, most_matrix_rows = 0L)
  }
}
own_family <- poisson()
own_family$linkinv <- function(eta) exp(eta)
gpuGlm.fit(x, rpois(134, 3), family = own_family)
kept <- gpuMatrix(x)
results <- list(
  gpuGlmMany(x[, 1] ~ x[, -1], resamples = rmultinom(3, 134, rep(1, 134)), subset = -1),
  gpuGlmMany(~x, binomial, responses = matrix(rbinom(134 * 3, 1, 0.5), 134)),
  gpuCor(replace(x, 3, NA), use = "pairwise", method = "spearman"),
  gpuCor(cbind(x, 1), tied[, 1:3]),
  gpuCov(x, method = "kendall"),
  rowSums(t(kept)[c(2, 1), ]),
  colMeans(gpuMatrix(gaussian_matrix(13, 700))),
  chol(crossprod(kept)),
  sweep(kept, 2, 1:4) %% 2 + diag(1, 134, 4),
  range(rbind(kept, 1) > 0),
  `[<-`(kept, kept < 0, 0),
  `[<-`(kept, 5:1, 2:3, 1:2),
  gpuSvd(gaussian_matrix(515, 513), 3, 2),
  gpuSvd(gaussian_matrix(513, 1100), 2, 2),
  gpuEigen(gpuMatrix(gaussian_matrix(513, 513)), TRUE)
)
trips <- boost_data(9001, "binomial", levels = 4000)
gpuBoost(y ~ ., binomial, trips, 2, weights = w, subsample = 0.5, validation = trips[1:77, ])
gpuBoost(y ~ . - f, poisson, trips, 2, max_bin = 700, colsample_bytree = 0.7, max_depth = 9)
sparse <- gpuMatrix(Matrix::drop0(cbind(1, round(gaussian_matrix(2500, 3) / 3), 0)))
for (kernel in c("thread per row", "warp per row", "load-balanced", "cuSPARSE")) {
  gpurs:::sparse_trial(sparse, gaussian_matrix(2500, 2), kernel, measure = TRUE)
}
counts <- Matrix::drop0(round(gaussian_matrix(2503, 161) / 3))
withGpu(lapply(list(counts, counts[, 1:21], gaussian_matrix(2303, 41)), irlba::irlba, 3))
cat("All kernels ran.\n")
