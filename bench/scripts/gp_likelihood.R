# Soil carbon survey: maximum likelihood for a Matern 3/2 Gaussian process, then universal kriging
# on a grid.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(601)
n <- round(1100 * size^0.6)
soil <- data.frame(east = runif(n, 0, 100), north = runif(n, 0, 100))
elevation <- function(e, n) 200 + 40 * sin(e / 20) + 30 * cos(n / 15)
soil$elev <- elevation(soil$east, soil$north)
matern <- function(d, range) (1 + sqrt(3) * d / range) * exp(-sqrt(3) * d / range)
field <- drop(t(chol(0.5 * matern(as.matrix(dist(soil[1:2])), 12) + diag(0.1, n))) %*% rnorm(n))
soil$carbon <- exp(1 + 0.005 * soil$elev + field)
soil$carbon[sample(n, 0.02 * n)] <- NA
# --- analysis ---
soil <- soil[complete.cases(soil), ]
n <- nrow(soil)
y <- log(soil$carbon)
x <- cbind(1, soil$elev)
distance <- as.matrix(dist(soil[, c("east", "north")]))
nll <- function(theta) {
  root <- chol(exp(theta[1]) * matern(distance, exp(theta[2])) + diag(exp(theta[3]), n))
  r <- lm.fit(backsolve(root, x, transpose = TRUE), backsolve(root, y, transpose = TRUE))$residuals
  sum(log(diag(root))) + 0.5 * sum(r^2) + n / 2 * log(2 * pi)
}
ml <- optim(log(c(var(y) / 2, 20, var(y) / 4)), nll, hessian = TRUE)
par <- setNames(exp(ml$par), c("sill", "range", "nugget"))
precision <- solve(par[1] * matern(distance, par[2]) + diag(par[3], n))
beta <- solve(t(x) %*% precision %*% x, t(x) %*% precision %*% y)
grid <- expand.grid(east = seq(0, 100, length.out = 70), north = seq(0, 100, length.out = 70))
k0 <- par[1] *
  matern(sqrt(outer(grid$east, soil$east, "-")^2 + outer(grid$north, soil$north, "-")^2), par[2])
pred <- cbind(1, elevation(grid$east, grid$north)) %*% beta + k0 %*% precision %*% (y - x %*% beta)
pred_var <- par[1] - rowSums((k0 %*% precision) * k0)
loo <- drop(precision %*% (y - x %*% beta)) / diag(precision)
result <- list(
  parameters = par,
  log_se = sqrt(diag(solve(ml$hessian))),
  loglik = -ml$value,
  beta = drop(beta),
  mean_carbon = mean(exp(pred + pred_var / 2)),
  mean_kriging_sd = mean(sqrt(pred_var)),
  loo_rmse = sqrt(mean(loo^2))
)
