# Chemometrics: near-infrared spectra are smoothed and corrected, calibrated by partial least
# squares with repeated cross-validation, and searched for the best interval.
library(pls)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(18)
n <- round(500 * size)
wavelengths <- seq(1100, 2498, by = 2)
bands <- sapply(1:15, function(i) {
  rowSums(sapply(runif(6, 1100, 2500), dnorm, x = wavelengths, sd = runif(1, 15, 60)))
})
content <- matrix(rlnorm(n * 15, 0, 0.3), n)
spectra <- 20 *
  content %*% t(bands) *
  rlnorm(n, 0, 0.1) +
  outer(rnorm(n, 0, 0.1), wavelengths / 2000) +
  rnorm(n * length(wavelengths), 0, 0.004)
protein <- 10 * content[, 1] + rnorm(n, 0, 0.2)
# --- analysis ---
golay <- solve(crossprod(outer(-5:5, 0:2, "^")), t(outer(-5:5, 0:2, "^")))[2, ]
corrected <- t(apply(spectra, 1, function(s) (s - mean(s)) / sd(s)))
slopes <- t(apply(corrected, 1, function(s) na.omit(stats::filter(s, rev(golay)))))
scores <- prcomp(slopes, rank. = 10)$x
usual <- mahalanobis(scores, colMeans(scores), cov(scores)) < qchisq(0.999, 10)
d <- data.frame(protein = protein, nir = I(slopes))[usual, ]
test <- sample(nrow(d), nrow(d) / 4)
errors <- replicate(
  10,
  RMSEP(plsr(protein ~ nir, 25, data = d[-test, ], validation = "CV"), "CV")$val[1, 1, -1]
)
best <- which.min(rowMeans(errors))
fit <- plsr(protein ~ nir, best, data = d[-test, ], validation = "CV", jackknife = TRUE)
components <- pcr(protein ~ nir, 30, data = d[-test, ], validation = "CV")
intervals <- sapply(split(seq_len(ncol(slopes)), cut(seq_len(ncol(slopes)), 20)), function(band) {
  min(RMSEP(plsr(protein ~ nir[, band], 12, data = d[-test, ], validation = "CV"), "CV")$val)
})
result <- list(
  components = best,
  rmsep = RMSEP(fit, "test", d[test, ], ncomp = best)$val[2],
  pcr = min(RMSEP(components, "CV")$val),
  stable = sum(jack.test(fit, best)$pvalues < 0.01),
  intervals = unname(intervals)
)
