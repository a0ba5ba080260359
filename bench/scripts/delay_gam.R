# Chance of a late arrival: additive models against a cross-validated lasso, scored on held-out
# flights.
library(mgcv)
library(glmnet)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(801)
flights <- readRDS("bench/data/flights.rds")
d <- flights[sample(nrow(flights), min(nrow(flights), round(15000 * max(size, size^1.8)))), ]
d <- transform(
  d,
  late = as.integer(arr_delay > 15),
  carrier = factor(carrier),
  origin = factor(origin),
  dest = factor(dest)
)
# --- analysis ---
test <- runif(nrow(d)) < 0.2
smooth <- gam(
  late ~ s(hour) +
    s(month, bs = "cc", k = 10) +
    s(log(distance)) +
    ti(hour, month) +
    origin +
    s(carrier, bs = "re"),
  family = binomial,
  data = d[!test, ],
  method = "REML",
  drop.unused.levels = FALSE
)
minutes <- bam(
  arr_delay ~ s(dep_delay, k = 20) + te(hour, month) + s(dest, bs = "re") + origin,
  data = d
)
x <- model.matrix(~ (factor(hour) + factor(month) + carrier) * origin + log(distance), d)[, -1]
lasso <- cv.glmnet(
  x[!test, ],
  d$late[!test],
  family = "binomial",
  nfolds = 5,
  nlambda = 50,
  lambda.min.ratio = 0.01
)
auc <- function(score, y) (mean(rank(score)[y == 1]) - (sum(y) + 1) / 2) / sum(y == 0)
result <- list(
  edf = summary(smooth)$edf,
  deviance_explained = summary(smooth)$dev.expl,
  minutes_sigma = sqrt(minutes$sig2),
  lambda = lasso$lambda.1se,
  selected = sum(coef(lasso, s = "lambda.1se") != 0),
  auc = c(
    gam = auc(predict(smooth, d[test, ]), d$late[test]),
    lasso = auc(predict(lasso, x[test, ], s = "lambda.min"), d$late[test])
  )
)
