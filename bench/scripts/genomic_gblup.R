# Genomic prediction in a breeding population: VanRaden kinship, REML by optim, and cross-validated GBLUP.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(401)
n <- round(1500 * sqrt(size))
m <- round(8000 * sqrt(size))
family <- sample(40, n, replace = TRUE)
freq <- runif(m, 0.05, 0.5)
family_freq <- matrix(rbeta(40 * m, 6 * freq, 6 * (1 - freq)), 40, byrow = TRUE)
M <- matrix(rbinom(n * m, 2, family_freq[family, ]), n)
g <- as.vector(scale(M[, sample(m, 200)] %*% rnorm(200)))
pheno <- data.frame(trial = factor(sample(6, n, replace = TRUE)))
pheno$yield <- 8 + rnorm(6)[pheno$trial] + g + rnorm(n)
M[sample(length(M), 0.01 * length(M))] <- NA
# --- analysis ---
p <- colMeans(M, na.rm = TRUE) / 2
keep <- pmin(p, 1 - p) > 0.05 & colMeans(is.na(M)) < 0.1
Z <- sweep(M[, keep], 2, 2 * p[keep])
Z[is.na(Z)] <- 0
G <- Z %*% t(Z) / (2 * sum(p[keep] * (1 - p[keep])))
X <- model.matrix(~trial, pheno)
y <- pheno$yield
reml <- function(par) {
  V <- exp(par[1]) * G + exp(par[2]) * diag(n)
  R <- chol(V)
  Vi <- chol2inv(R)
  XVX <- t(X) %*% Vi %*% X
  r <- y - X %*% solve(XVX, t(X) %*% Vi %*% y)
  as.numeric(sum(log(diag(R))) + 0.5 * determinant(XVX)$modulus + 0.5 * t(r) %*% Vi %*% r)
}
opt <- optim(log(c(0.5, 0.5) * var(y)), reml, method = "L-BFGS-B")
vc <- exp(opt$par)
lambda <- vc[2] / vc[1]
adjusted <- residuals(lm(yield ~ trial, pheno))
fold <- sample(rep(1:5, length.out = n))
ability <- sapply(1:5, function(k) {
  test <- fold == k
  gebv <- G[test, !test] %*% solve(G[!test, !test] + lambda * diag(sum(!test))) %*% adjusted[!test]
  cor(gebv, adjusted[test])
})
result <- list(
  variances = vc,
  h2 = vc[1] / sum(vc),
  loglik = -opt$value,
  predictive_ability = ability
)
