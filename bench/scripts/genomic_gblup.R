# Genomic prediction in a breeding population: VanRaden kinship, REML by optim, and cross-validated
# GBLUP.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(401)
n <- round(1500 * sqrt(size))
m <- round(8000 * sqrt(size))
family <- sample(40, n, replace = TRUE)
freq <- runif(m, 0.05, 0.5)
family_freq <- matrix(rbeta(40 * m, 6 * freq, 6 * (1 - freq)), 40, byrow = TRUE)
markers <- matrix(rbinom(n * m, 2, family_freq[family, ]), n)
g <- as.vector(scale(markers[, sample(m, 200)] %*% rnorm(200)))
pheno <- data.frame(trial = factor(sample(6, n, replace = TRUE)))
pheno$yield <- 8 + rnorm(6)[pheno$trial] + g + rnorm(n)
markers[sample(length(markers), 0.01 * length(markers))] <- NA
# --- analysis ---
p <- colMeans(markers, na.rm = TRUE) / 2
keep <- pmin(p, 1 - p) > 0.05 & colMeans(is.na(markers)) < 0.1
centred <- sweep(markers[, keep], 2, 2 * p[keep])
centred[is.na(centred)] <- 0
kinship <- centred %*% t(centred) / (2 * sum(p[keep] * (1 - p[keep])))
x <- model.matrix(~trial, pheno)
y <- pheno$yield
reml <- function(par) {
  v <- exp(par[1]) * kinship + exp(par[2]) * diag(n)
  root <- chol(v)
  precision <- chol2inv(root)
  information <- t(x) %*% precision %*% x
  r <- y - x %*% solve(information, t(x) %*% precision %*% y)
  as.numeric(
    sum(log(diag(root))) + 0.5 * determinant(information)$modulus + 0.5 * t(r) %*% precision %*% r
  )
}
opt <- optim(log(c(0.5, 0.5) * var(y)), reml, method = "L-BFGS-B")
vc <- exp(opt$par)
lambda <- vc[2] / vc[1]
adjusted <- residuals(lm(yield ~ trial, pheno))
fold <- sample(rep(1:5, length.out = n))
ability <- sapply(1:5, function(k) {
  test <- fold == k
  gebv <- kinship[test, !test] %*%
    solve(kinship[!test, !test] + lambda * diag(sum(!test))) %*%
    adjusted[!test]
  cor(gebv, adjusted[test])
})
result <- list(
  variances = vc,
  h2 = vc[1] / sum(vc),
  loglik = -opt$value,
  predictive_ability = ability
)
