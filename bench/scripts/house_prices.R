# Spatial statistics: Moran's I, lag and error models with their impacts, and a geographically
# weighted regression.
library(spdep)
library(spatialreg)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(15)
n <- round(1400 * size^0.55)
xy <- cbind(runif(n, 0, 30), runif(n, 0, 30))
houses <- data.frame(
  area = rlnorm(n, 4.6, 0.3),
  age = runif(n, 0, 90),
  rooms = rpois(n, 3) + 1,
  centre = sqrt(rowSums((xy - 15)^2))
)
signal <- with(
  houses,
  4 +
    (0.6 + xy[, 1] / 150) * log(area) -
    0.002 * age +
    0.03 * rooms -
    0.02 * centre +
    rnorm(n, 0, 0.2)
)
houses$price <- exp(solve(diag(n) - 0.45 * nb2mat(knn2nb(knearneigh(xy, 6))), signal))
# --- analysis ---
weights <- nb2listw(make.sym.nb(knn2nb(knearneigh(xy, 6))))
form <- log(price) ~ log(area) + age + rooms + centre
ols <- lm(form, houses)
moran <- moran.mc(residuals(ols), weights, 999)
lag <- lagsarlm(form, houses, weights)
error <- errorsarlm(form, houses, weights)
effects <- impacts(lag, listw = weights)
distance <- as.matrix(dist(xy))
x <- model.matrix(ols)
y <- log(houses$price)
local_fit <- function(i, bandwidth, without = FALSE) {
  w <- exp(-0.5 * (distance[i, ] / bandwidth)^2)
  w[i] <- !without
  lm.wfit(x, y, w)$coefficients
}
cross_validated <- function(bandwidth) {
  sum((y - rowSums(x * t(sapply(1:n, local_fit, bandwidth, TRUE))))^2)
}
bandwidth <- optimize(cross_validated, c(1, 15), tol = 0.1)$minimum
local <- t(sapply(1:n, local_fit, bandwidth))
result <- list(
  moran = moran$statistic,
  lag = coef(lag),
  lambda = error$lambda,
  aic = c(AIC(lag), AIC(error)),
  total = effects$total,
  bandwidth = bandwidth,
  elasticity = quantile(local[, 2])
)
