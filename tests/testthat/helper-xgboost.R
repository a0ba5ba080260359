# xgboost as an oracle. It runs in another R, which GPURS_XGBOOST_RSCRIPT names and which may be of
# another version, or in the Python beside that. `make test` takes both from conda-forge if it finds
# micromamba.

has_xgboost <- function() file.exists(Sys.getenv("GPURS_XGBOOST_RSCRIPT"))

# The value of `work(xgb, ...)` there, where `xgb` is the package's namespace.
with_xgboost <- function(work, ...) {
  files <- c(tempfile(), tempfile())
  on.exit(unlink(files))
  environment(work) <- globalenv()
  saveRDS(list(work = utils::removeSource(work), arguments = list(...)), files[1], compress = FALSE)
  code <- paste(
    "files <- commandArgs(TRUE); job <- readRDS(files[1]);",
    "saveRDS(do.call(job$work, c(asNamespace('xgboost'), job$arguments)), files[2])"
  )
  command <- c(Sys.getenv("GPURS_XGBOOST_RSCRIPT"), "--vanilla", "-e", code, files)
  # This R's variables would lead the other to its libraries.
  stopifnot(system2("env", c("-i", "PATH=/usr/bin:/bin", "LANG=C.UTF-8", shQuote(command))) == 0L)
  readRDS(files[2])
}

# What xgboost in Python predicts of an exported model for a data frame, whose factors pandas is
# given with their levels in order.
python_predictions <- function(model, rows) {
  file <- withr::local_tempfile()
  coded <- function(x) {
    list(values = if (is.factor(x)) as.character(x) else x, levels = as.list(levels(x)))
  }
  jsonlite::write_json(
    lapply(unname(rows), coded),
    file,
    digits = NA,
    na = "null",
    auto_unbox = TRUE
  )
  code <- "
import json, sys, pandas, xgboost
model = xgboost.Booster(model_file=sys.argv[1])
def column(values, levels):
    return pandas.Categorical(values, levels) if levels else pandas.Series(values, dtype=float)
columns = [column(**coded) for coded in json.load(open(sys.argv[2]))]
print(*model.inplace_predict(pandas.DataFrame(dict(zip(model.feature_names, columns)))), sep='\\n')"
  python <- file.path(dirname(Sys.getenv("GPURS_XGBOOST_RSCRIPT")), "python")
  as.double(system2("env", c("-i", shQuote(c(python, "-c", code, model, file))), stdout = TRUE))
}

# A fit's rows as xgboost takes them: `x`, and any `y` and `offset`.
xgboost_rows <- function(fit, data) {
  frame <- model.frame(formula(fit$terms), data, na.action = na.pass)
  coded <- function(x, levels) if (is.null(levels)) as.double(x) else factor(x, levels)
  names <- fit$predictors$variable
  x <- list2DF(Map(coded, frame[names], fit$codings[names]))
  list(x = x, y = as.double(frame[[1]]), offset = model.offset(frame))
}

# Public data sets from R packages, each with a formula and a family.
boost_data_sets <- function() {
  set <- function(formula, family, data) list(formula = formula, family = family, data = data)
  list(
    "ggplot2::diamonds" = set(log(price) ~ ., gaussian(), ggplot2::diamonds),
    "ggplot2::txhousing" = set(
      sales ~ city + year + month + listings + inventory + median,
      poisson(),
      ggplot2::txhousing
    ),
    "carData::SLID" = set(log(wages) ~ ., gaussian(), carData::SLID),
    "carData::GSSvocab" = set(vocab ~ ., poisson(), carData::GSSvocab),
    "carData::Arrests" = set(released == "Yes" ~ ., binomial(), carData::Arrests),
    "survival::flchain" = set(
      death ~ age + sex + sample.yr + kappa + lambda + creatinine + mgus,
      binomial(),
      survival::flchain
    )
  )
}

# The mean deviances of gpurs and of xgboost in cross-validation, with the same parameters.
held_out_losses <- function(set, parameters = list(), folds = 5) {
  data <- as.data.frame(set$data)
  data <- data[!is.na(eval(set$formula[[2]], data)), ]
  fold <- withr::with_seed(1, sample(rep_len(seq_len(folds), nrow(data))))
  ours <- numeric(nrow(data))
  for (k in seq_len(folds)) {
    fit <- do.call(gpuBoost, c(list(set$formula, set$family, data[fold != k, ]), parameters))
    ours[fold == k] <- predict(fit, data[fold == k, ], "response")
  }
  rows <- xgboost_rows(fit, data)
  objectives <- c(
    gaussian = "reg:squarederror",
    binomial = "binary:logistic",
    poisson = "count:poisson"
  )
  parameters <- c(parameters, objective = objectives[[set$family$family]], tree_method = "hist")
  predictions <- function(xgb, rows, fold, parameters) {
    unsplit(
      f = fold,
      lapply(sort(unique(fold)), function(k) {
        training <- xgb$xgb.DMatrix(rows$x[fold != k, ], label = rows$y[fold != k])
        predict(xgb$xgb.train(parameters, training, 100), rows$x[fold == k, ])
      })
    )
  }
  theirs <- with_xgboost(predictions, rows, fold, parameters)
  vapply(list(gpurs = ours, xgboost = theirs), \(mu) mean(set$family$dev.resids(rows$y, mu, 1)), 1)
}
