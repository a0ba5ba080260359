# The steps of a principal component analysis, and those of kriging on 8,000 sites.
kind <- sample(12, 20000, TRUE)
x <- log1p(matrix(rpois(20000 * 2000, matrix(rexp(12 * 2000), 12)[kind, ]), 20000))
measure(
  "scale 20000 x 2000",
  function() gpuScale(x),
  function(z) agrees(z[, 1:9], scale(x[, 1:9])),
  function() scale(x),
  0.15
)
z <- gpuScale(x)
v <- rnorm(2000)
measure(
  "cov 20000 x 2000",
  function() gpuCov(z),
  function(found) agrees(found %*% v, crossprod(z, z %*% v) / 19999),
  function() cov(z)
)
measure(
  "prcomp 20000 x 2000",
  function() gpuPrcomp(z, rank. = 50),
  function(fit) {
    scaled <- t(t(fit$rotation) * fit$sdev[1:50]^2)
    agrees(crossprod(z, fit$x) / 19999, scaled) && agrees(sum(fit$sdev^2), 2000)
  },
  function() prcomp(z, rank. = 50),
  0.7
)
measure(
  "svd 20000 x 2000",
  function() gpuSvd(z),
  function(found) agrees(found$u %*% (found$d * crossprod(found$v, v)), z %*% v),
  function() svd(z)
)

n <- 8000
sites <- matrix(runif(2 * n), n)
distances <- sqrt(outer(sites[, 1], sites[, 1], "-")^2 + outer(sites[, 2], sites[, 2], "-")^2)
k <- exp(-distances / 0.2) + diag(0.01, n)
v <- rnorm(n)
measure(
  "chol 8000",
  function() gpuChol(k),
  function(root) agrees(crossprod(root, root %*% v), k %*% v),
  function() chol(k),
  0.07
)
root <- gpuChol(k)
b <- k[, 1:2000]
measure(
  "backsolve 8000 x 2000",
  function() gpuBacksolve(root, b, transpose = TRUE),
  function(found) agrees(found, root[, 1:2000]),
  function() backsolve(root, b, transpose = TRUE),
  0.15
)
measure(
  "chol2inv 8000",
  function() gpuChol2inv(root),
  function(inverse) agrees(drop(k %*% (inverse %*% v)), v),
  function() chol2inv(root),
  0.1
)
measure(
  "determinant 8000",
  function() gpuDeterminant(k),
  function(found) agrees(found$modulus, 2 * sum(log(diag(root)))),
  function() determinant(k),
  0.08
)
measure(
  "eigen 8000",
  function() gpuEigen(k, symmetric = TRUE),
  function(found) agrees(found$vectors %*% (found$values * crossprod(found$vectors, v)), k %*% v),
  function() eigen(k, symmetric = TRUE),
  0.85
)

likelihood <- function(distances) {
  covariance <- exp(-distances / 0.2)
  diag(covariance) <- diag(covariance) + 0.01
  root <- chol(covariance)
  -sum(log(diag(root))) - sum(backsolve(root, v, transpose = TRUE)^2) / 2
}
kept <- gpuMatrix(distances)
measure(
  "resident likelihood 8000",
  function() likelihood(kept),
  function(found) agrees(found, -sum(log(diag(root))) - sum(forwardsolve(t(root), v)^2) / 2),
  function() likelihood(distances)
)
