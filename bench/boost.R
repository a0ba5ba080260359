# gpuBoost on the CPU beside xgboost's `hist`: held-out losses on public data, and the seconds from
# a data frame to a fit with the same threads. `make xgboost` installs the other R.
#
#   GPURS_XGBOOST_RSCRIPT=build/xgboost/bin/Rscript Rscript bench/boost.R [PATTERN]
library(gpurs)
source("tests/testthat/helper-xgboost.R")
options(gpurs.device = "cpu")
stopifnot(has_xgboost())
chosen <- function(jobs) jobs[grepl(c(commandArgs(TRUE), "")[1], names(jobs))]
report <- function(name, pair) {
  cat(sprintf(
    "%-44s gpurs %9.4g  xgboost %9.4g  ratio %.3f\n",
    name,
    pair[1],
    pair[2],
    pair[1] / pair[2]
  ))
}

sets <- chosen(boost_data_sets())
for (name in names(sets)) {
  report(name, held_out_losses(sets[[name]]))
}

# A third of the predictors are factors.
generated <- function(n, p) {
  set.seed(1)
  x <- replicate(p, rnorm(n), FALSE)
  signal <- x[[1]] * x[[2]] + sin(3 * x[[3]]) + Reduce(`+`, x) / sqrt(p)
  is_factor <- seq_len(p) %% 3 == 0
  x[is_factor] <- lapply(x[is_factor], function(x) factor(findInterval(x, -4:4 / 2)))
  data.frame(y = signal + rnorm(n), x = list2DF(setNames(x, seq_len(p))))
}
job <- function(n, p, family = "gaussian", ...) {
  list(n = n, p = p, family = family, more = list(...))
}
jobs <- chosen(list(
  "Seconds: 10,000 x 12" = job(1e4, 12),
  "Seconds: 1e6 x 12, depth 8" = job(1e6, 12, max_depth = 8),
  "Seconds: 1e6 x 12, binomial, half the rows" = job(1e6, 12, "binomial", subsample = 0.5),
  "Seconds: 100,000 x 300" = job(1e5, 300),
  "Seconds: 100,000 x 30, depth 12" = job(1e5, 30, max_depth = 12),
  "Seconds: 1e7 x 12, depth 8" = job(1e7, 12, max_depth = 8)
))
threads <- gpuInfo()$threads
for (name in names(jobs)) {
  job <- jobs[[name]]
  data <- generated(job$n, job$p)
  data$y <- if (job$family == "binomial") as.double(data$y > 0) else data$y
  ours <- function() do.call(gpuBoost, c(list(y ~ ., job$family, quote(data)), job$more))
  theirs <- function(xgb, data, parameters) {
    fit <- function() {
      rows <- xgb$xgb.QuantileDMatrix(data[-1], label = data$y, nthread = parameters$nthread)
      xgb$xgb.train(parameters, rows, 100)
    }
    system.time(fit())[["elapsed"]]
  }
  objective <- if (job$family == "binomial") "binary:logistic" else "reg:squarederror"
  parameters <- c(job$more, objective = objective, tree_method = "hist", nthread = threads)
  seconds <- system.time(ours())[["elapsed"]]
  report(name, c(seconds, with_xgboost(theirs, data, parameters)))
}
