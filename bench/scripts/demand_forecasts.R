# Time series: forecasts of monthly sales by ARIMA and exponential smoothing, reconciled over
# regions, and a vector autoregression with bootstrapped responses.
library(forecast)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(19)
months <- 180
shops <- round(8 * sqrt(size))
market <- cumsum(rnorm(months, 0.2))
sales <- ts(
  replicate(
    shops,
    100 +
      runif(1) * market +
      runif(1, 2, 10) * sin(2 * pi * (1:months) / 12 + runif(1)) +
      3 * arima.sim(list(ar = 0.6, ma = 0.3), months)
  ),
  start = 2007,
  frequency = 12
)
colnames(sales) <- paste0("shop", 1:shops)
region <- rep_len(1:4, shops)
# --- analysis ---
summing <- rbind(1, outer(1:4, region, "==") * 1, diag(shops))
all <- ts(sales %*% t(summing), start = 2007, frequency = 12)
past <- window(all, end = c(2020, 12))
future <- window(all, start = 2021)
arimas <- lapply(seq_len(ncol(past)), function(i) auto.arima(past[, i]))
smoothers <- lapply(seq_len(ncol(past)), function(i) ets(past[, i]))
ahead <- function(fits) sapply(fits, function(fit) forecast(fit, h = 12)$mean)
errors <- cov(sapply(arimas, residuals))
precision <- solve(0.7 * errors + 0.3 * diag(diag(errors)))
reconciled <- ahead(arimas) %*%
  t(summing %*% solve(t(summing) %*% precision %*% summing, t(summing) %*% precision))
regions <- diff(`colnames<-`(all[, 2:5], paste0("region", 1:4)))
lagged <- embed(regions, 4)
month <- factor(cycle(regions)[-(1:3)])
system <- lm(lagged[, 1:4] ~ lagged[, -(1:4)] + month)
responses <- replicate(round(200 * size), {
  drawn <- fitted(system) + residuals(system)[sample(nrow(lagged), replace = TRUE), ]
  refit <- lm(drawn ~ lagged[, -(1:4)] + month)
  companion <- rbind(t(coef(refit)[2:13, ]), diag(1, 8, 12))
  shock <- c(chol(cov(residuals(refit)))[1, ], numeric(8))
  sapply(Reduce(function(state, h) companion %*% state, 1:12, shock, accumulate = TRUE), `[`, 2)
})
rmse <- function(found) sqrt(mean((found - future)^2))
result <- list(
  orders = sapply(arimas, arimaorder)[1:5],
  rmse = c(rmse(ahead(arimas)), rmse(ahead(smoothers)), rmse(reconciled)),
  lower = apply(responses, 1, quantile, 0.025)
)
