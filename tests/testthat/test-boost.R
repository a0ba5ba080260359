families <- c("gaussian", "binomial", "poisson")

test_devices("trees of numbers are those of an exhaustive search, under any parameters", {
  for (family in rep(families, 3)) {
    data <- boost_data(90, family)
    fit <- gpuBoost(
      y ~ a + b + flag + day + offset(o),
      family,
      data,
      nrounds = 2,
      weights = w,
      max_depth = sample(3, 1),
      eta = runif(1),
      min_child_weight = sample(c(0, 1, 3), 1),
      lambda = sample(c(0, 1, 5), 1),
      alpha = sample(c(0, 0.5), 1),
      gamma = sample(c(0, 1), 1),
      max_delta_step = sample(list(NULL, 0, 0.4), 1)[[1]]
    )
    expect_identical(gpuLastRun()$device, device)
    expect_exhaustive(fit, data)
  }
})

test_devices("without penalties, a factor's split is the best of all sets of its levels", {
  for (family in families) {
    data <- boost_data(200, family, levels = 6)
    fit <- gpuBoost(
      y ~ f + text + b + offset(o),
      family,
      data,
      nrounds = 2,
      weights = w,
      max_depth = 3,
      min_child_weight = 0,
      lambda = 0,
      max_delta_step = 0
    )
    expect_true(any(lengths(fit$trees$levels) > 1L))
    expect_exhaustive(fit, data)
  }
})

# Between them these have several tiles, groups of words, codes of two bytes, and deep trees.
varied_fits <- function() {
  set.seed(2)
  long <- lapply(families, function(family) boost_data(70001, family, levels = 300))
  long[[1]]$id <- factor(sample(5000, 70001, TRUE))
  wide <- data.frame(y = rnorm(700), matrix(rnorm(700 * 301), 700))
  calls <- expression(
    gpuBoost(y ~ ., gaussian, long[[1]], 4, max_depth = 8, validation = long[[1]][1:9001, ]),
    gpuBoost(
      y ~ . - w,
      binomial,
      long[[2]],
      4,
      weights = w,
      subsample = 0.6,
      colsample_bytree = 0.5
    ),
    gpuBoost(y ~ . - o + offset(o), poisson, long[[3]], 3, max_bin = 1000),
    gpuBoost(y ~ ., gaussian, wide, 3, colsample_bytree = 0.9),
    gpuBoost(y ~ a + b, gaussian, long[[1]][1:3000, ], 2, max_depth = 0, lambda = 0)
  )
  lapply(calls, function(call) {
    fit <- eval(call)
    c(learnt(fit), list(predict(fit), predict(fit, eval(call[[4]])[1:700, ])))
  })
}

test_devices("a fit has the same bits on either device and with any threads", {
  expected <- withr::with_options(list(gpurs.device = "cpu", gpurs.threads = 1), varied_fits())
  withr::local_options(gpurs.threads = 5)
  expect_identical(varied_fits(), expected)
  for (fit in expected) {
    expect_identical(fit[[8]], fit[[7]][1:700])
  }
})

test_devices("only sampling uses R's generator, and it takes the shares asked for", {
  data <- boost_data(4000)
  sampled <- function(seed) {
    set.seed(seed)
    gpuBoost(y ~ ., gaussian, data, 30, subsample = 0.25, colsample_bytree = 0.3, max_depth = 3)
  }
  fit <- sampled(1)
  expect_identical(learnt(sampled(1)), learnt(fit))
  expect_false(identical(sampled(2)$trees, fit$trees))
  roots <- fit$trees$cover[!duplicated(fit$trees$round)]
  expect_equal(mean(roots), 1000, tolerance = 0.02)
  expect_gt(length(unique(roots)), 10)
  used <- tapply(fit$trees$predictor, fit$trees$round, function(x) length(table(x)))
  expect_identical(max(used), 2L)
  expect_setequal(na.omit(fit$trees$predictor), 1:8)
  seed <- .Random.seed
  gpuBoost(y ~ ., gaussian, data, 1)
  expect_identical(.Random.seed, seed)
})

test_devices("weights count as repeated rows, and rows without a part are left out", {
  data <- boost_data(600, "poisson")
  data$k <- sample(0:3, 600, TRUE, c(1, 3, 2, 2))
  boost <- function(...) {
    gpuBoost(y ~ a + b + f + offset(o), poisson, nrounds = 4, max_depth = 3, ...)
  }
  weighted <- gpuBoost(
    y ~ a + b + f,
    poisson,
    data,
    4,
    weights = k,
    offset = o,
    max_depth = 3,
    max_bin = 16
  )
  repeated <- boost(data = data[rep(1:600, data$k), ], max_bin = 16)
  expect_equal(predict(weighted, data), predict(repeated, data))
  expect_equal(weighted$loss, repeated$loss)
  expect_identical(predict(weighted), predict(weighted, data))
  expect_input_error(update(weighted, weights = k / sum(k) / 10), "`weights`.*`min_child_weight`")
  expect_gt(nrow(update(weighted, weights = k / sum(k), min_child_weight = 0.01)$trees), 4)
  expect_identical(nrow(update(weighted, min_child_weight = 1e9)$trees), 4L)

  data$y[1:3] <- data$o[3:5] <- NA
  fit <- boost(data = data)
  expect_identical(c(nobs(fit), fit$dropped), c(595, 5))
  expect_identical(predict(fit), predict(boost(data = data[-(1:5), ])))
  expect_identical(unname(is.na(predict(fit, data[1:6, ]))), 1:6 %in% 3:5)
  for (rows in list(data$b > 0, -(1:100), sample(600, 600, TRUE), as.character(50:400))) {
    picked <- gpuBoost(y ~ a + b + f + offset(o), poisson, data, 4, subset = rows, max_depth = 3)
    expect_identical(learnt(picked), learnt(boost(data = data[rows, ])))
    expect_identical(predict(picked), predict(picked, data)[names(predict(picked))])
  }
})

test_devices("every form of a binomial response gives one fit", {
  data <- boost_data(300, "binomial")
  fit_of <- function(formula, ...) gpuBoost(formula, binomial, data, 3, ...)$trees
  expected <- fit_of(y ~ a + f)
  expect_identical(fit_of(y == 1 ~ a + f), expected)
  expect_identical(fit_of(factor(y, -1:1, c("unused", "z", "a")) ~ a + f), expected)
  expect_identical(fit_of(ifelse(y == 1, "yes", "no") ~ a + f), expected)
  data$n <- sample(0:5, 300, TRUE)
  data$k <- rbinom(300, data$n, plogis(data$a))
  counts <- gpuBoost(cbind(k, n - k) ~ a + f, binomial, data, 3)
  expect_identical(counts$trees, gpuBoost(k / n ~ a + f, quasibinomial, data, 3, weights = n)$trees)
  used <- data[data$n > 0, ]
  residuals <- binomial()$dev.resids(used$k / used$n, fitted(counts)[data$n > 0], used$n)
  expect_equal(counts$loss$training[3], sum(residuals) / sum(used$n))
})

test_devices("only NA is missing, and values are told apart at any size", {
  exact <- function(x, y = seq_along(x)) {
    fit <- gpuBoost(y ~ x, nrounds = 1, eta = 1, lambda = 0, max_depth = 0)
    expect_equal(unname(predict(fit, data.frame(x))), y)
    fit
  }
  exact(c(-Inf, -1e308, -1, -1e-320, 0, 1e-320, 1, 1e39, 1e308, Inf, NA))
  exact(1e15 + 1:256)
  exact(as.POSIXct("2024-01-01", "UTC") + c(1:100, NA))
  exact(c("", "NA", " ", NA))
  exact(c(TRUE, FALSE, NA))
  exact(c(0, -0, NaN, NA), c(1, 1, 2, 2))
  exact(factor(1:400))
  expect_identical(nrow(exact(addNA(factor(c("a", NA))))$trees), 3L)

  # Where no value was missing, a missing one follows most rows.
  for (x in list(1:10, 10:1, rep(c("a", "b"), c(7, 3)), rep(c("b", "a"), c(7, 3)))) {
    fit <- exact(x, rep(c(5, 9), c(7, 3)))
    expect_equal(unname(predict(fit, data.frame(x = NA))), 5)
  }
})

test_devices("the scale of the response or of the weights changes nothing else", {
  data <- boost_data(300)
  expected <- predict(gpuBoost(y ~ a + f, gaussian, data, 5, weights = w, lambda = 0))
  for (unit in 2^c(-300, -30, 200)) {
    fit <- gpuBoost(
      y * unit ~ a + f,
      gaussian,
      data,
      5,
      weights = w * unit,
      lambda = 0,
      min_child_weight = unit
    )
    expect_identical(predict(fit) / unit, expected)
  }
  # One heavy row leaves the others their digits.
  data$w[1] <- 1e8
  expect_exhaustive(
    gpuBoost(y ~ b + offset(o), gaussian, data, 1, weights = w, max_depth = 2),
    data
  )
})

test_devices("bins are cut at the quantiles of all the rows", {
  for (n in c(1000, 200000)) {
    # A narrow centre among far outliers.
    x <- sample(c(rnorm(0.9 * n, -74, 0.01), rcauchy(0.1 * n) * 1e4))
    fit <- gpuBoost(rank(x) ~ x, nrounds = 1, max_bin = 8, lambda = 0)
    expect_equal(sort(fit$trees$threshold), sort(x)[1:7 * n / 8 + 1], tolerance = 1e-7)
  }
})

test_devices("validation gives each round's loss, and stops the fit at its best", {
  for (family in families) {
    data <- boost_data(500, family)
    held <- boost_data(300, family)
    held$a[1:20] <- held$y[21] <- NA
    formula <- y ~ a + b + f + offset(o)
    whole <- gpuBoost(formula, family, data, 25, weights = w, validation = held)
    expect_identical(whole$trees, gpuBoost(formula, family, data, 25, weights = w)$trees)
    used <- held[-21, ]
    loss_after <- function(round) {
      mu <- predict(whole, used, "response", round)
      sum(whole$family$dev.resids(used$y, mu, used$w)) / sum(used$w)
    }
    expect_equal(whole$loss$validation, vapply(1:25, loss_after, 1))

    fit <- update(whole, nrounds = 1e6, early_stopping_rounds = 4)
    expect_identical(fit$nrounds, which.min(fit$loss$validation))
    expect_identical(fit$loss, whole$loss[seq_len(fit$nrounds + 4), ])
    expect_identical(predict(fit), predict(whole, data, nrounds = fit$nrounds))
    expect_output(print(fit), "up to the best were kept.*in validation")
  }
})

test_devices("a formula is read as glm reads it", {
  data <- boost_data(300)
  boost <- function(formula) gpuBoost(formula, gaussian, data, 3)
  plain <- boost(y ~ a + f)
  expect_identical(learnt(boost(y ~ a * f)), learnt(plain))
  expect_identical(learnt(boost("y ~ a:f")), learnt(plain))
  expect_identical(learnt(with(data, gpuBoost(y ~ a + f, nrounds = 3))), learnt(plain))
  expect_identical(boost(y ~ a - 1)$intercept, 0)
  data$notes <- as.list(data$text)
  most <- boost(y ~ . - b - text - flag - day - w - o - notes)
  expect_error(suppressWarnings(boost(y ~ . - notes - misspelt)), "misspelt")
  expect_identical(deparse(formula(plain)), "y ~ a + f")
  expect_identical(
    learnt(withr::with_options(list(na.action = "na.pass"), boost(y ~ a + f))),
    learnt(plain)
  )
  data$time <- as.POSIXlt(data$day)
  expect_identical(predict(boost(y ~ time), data), predict(boost(y ~ day)))
  expect_identical(predict(most, data[c("f", "a")]), predict(plain))

  fit <- boost(y ~ poly(a, 2) + scale(o) + cut(w, quantile(w, 0:20 / 20)))
  expect_identical(fit$predictors$name[1:3], c("poly(a, 2)1", "poly(a, 2)2", "scale(o)"))
  expect_identical(predict(fit, data), predict(fit))
  fit <- boost(y ~ poly(a, 2) + scale(o) + factor(round(w)))
  expect_identical(predict(fit, data[7, ]), predict(fit)[7])
  data$m <- cbind(first = data$a, second = data$b)
  expect_identical(boost(y ~ m)$trees, boost(y ~ a + b)$trees)
  data$none <- NA
  expect_identical(predict(boost(y ~ a + none + f), transform(data, none = 1)), predict(plain))
})

test_that("bad arguments and responses are refused before any work", {
  data <- boost_data(50, "poisson")
  untouched <- function(reset) stop("the data was read")
  bad <- list(
    eta = list(0, 1.5, NA, "a"),
    max_depth = list(-1, 2.5),
    min_child_weight = list(-1),
    lambda = list(Inf),
    alpha = list(1:2),
    gamma = list(NULL),
    max_delta_step = list(-1),
    subsample = list(0, 2),
    colsample_bytree = list(0),
    max_bin = list(1, 65536, 2.5),
    nrounds = list(0, Inf),
    early_stopping_rounds = list(3),
    validation = list("file.csv"),
    family = list(Gamma, binomial("probit"), "other"),
    learning_rate = list(0.1),
    max_dept = list(2)
  )
  for (name in names(bad)) {
    for (value in bad[[name]]) {
      arguments <- c(list(y ~ a, data = untouched), setNames(list(value), name))
      expect_input_error(do.call(gpuBoost, arguments), paste0("`", name, "`"))
    }
  }
  expect_input_error(gpuBoost(y ~ a, gaussian, untouched, 5, 0.1), "need names")

  before <- gpuLastRun()
  refusals <- list(
    "must not be negative, but has -1" = quote(gpuBoost(y - 1 ~ a, poisson, data)),
    "from 0 to 1" = quote(gpuBoost(y ~ a, binomial, data)),
    "must not be negative" = quote(gpuBoost(cbind(y, 1 - y) ~ a, binomial, data)),
    "over two levels" = quote(gpuBoost(text ~ a, binomial, data)),
    "nothing to learn" = quote(gpuBoost(text ~ a, binomial, data, subset = text == "x")),
    "one numeric column" = quote(gpuBoost(f ~ a, gaussian, data)),
    "infinite" = quote(gpuBoost(log(y) ~ a, gaussian, data)),
    "`weights` must not be negative" = quote(gpuBoost(y ~ a, gaussian, data, weights = a)),
    "`offset` has missing or infinite" = quote(gpuBoost(y ~ a + offset(log(y)), poisson, data)),
    "no complete rows" = quote(gpuBoost(y ~ a, gaussian, data, weights = 0 * w)),
    "no complete rows" = quote(gpuBoost(y ~ a, gaussian, data[0, ])),
    "must have a predictor" = quote(gpuBoost(y ~ 1, gaussian, data)),
    "must have a response" = quote(gpuBoost(~a, gaussian, data)),
    "no column `absent`" = quote(gpuBoost(y ~ absent, gaussian, data)),
    "`data` must be a data frame" = quote(gpuBoost(y ~ a, gaussian, "file.csv")),
    "`data.absent` is NULL" = quote(gpuBoost(data$absent ~ a, gaussian, data)),
    "`subset` must be" = quote(gpuBoost(y ~ a, gaussian, data, subset = f)),
    "must be numbers" = quote(gpuBoost(y ~ I(a + 1i), gaussian, data)),
    "`x` has over 65,535" = quote(gpuBoost(y ~ x, data = data.frame(y = 1, x = paste(0:65535)))),
    "`validation`.*no column `w`" = quote(gpuBoost(
      y ~ a,
      data = data,
      weights = w,
      validation = data[-7]
    )),
    "`validation`.*negative" = quote(gpuBoost(
      y ~ a,
      poisson,
      data,
      validation = list(y = -1, a = 1)
    )),
    "`validation`.*no rows" = quote(gpuBoost(y ~ a, poisson, data, validation = data[0, ])),
    "`validation`.*\"z\"" = quote(gpuBoost(
      text ~ a,
      binomial,
      data[data$text < "z", ],
      validation = data
    ))
  )
  for (k in seq_along(refusals)) {
    expect_input_error(eval(refusals[[k]]), names(refusals)[k])
  }
  expect_identical(gpuLastRun(), before)
})

test_devices("a fit that has no answer says why", {
  data <- boost_data(50, "poisson")
  expect_input_error(gpuBoost(0 * y ~ a, poisson, data), "is 0 in every row")
  expect_input_error(gpuBoost(y >= 0 ~ a, binomial, data), "is 1 in every row")
  expect_input_error(gpuBoost(1e200 * y ~ a, gaussian, data), "overflows")
  expect_input_error(
    gpuBoost(1e6 * y ~ a - 1, poisson, data, max_delta_step = 0),
    "overflowed in round 1"
  )
  expect_equal(unname(fitted(gpuBoost(0 * y + 3 ~ a, gaussian, data[1, ]))), 3)
})

test_that("rows that do not fit the card are fitted on the CPU, to the same bits", {
  skip_without_gpu()
  data <- withr::with_seed(1, boost_data(1e6))
  withr::local_options(gpurs.device = "gpu")
  expected <- gpuBoost(y ~ ., gaussian, data, 20)
  # A row has eight codes of a byte, and forty bytes more.
  local_device_memory(52e6)
  expect_identical(gpuBoost(y ~ ., gaussian, data, 20)$trees, expected$trees)
  local_device_memory(40e6)
  expect_error(gpuBoost(y ~ ., gaussian, data, 20), class = "gpurs_error_memory")
  withr::local_options(gpurs.device = "auto")
  expect_identical(gpuBoost(y ~ ., gaussian, data, 20)$trees, expected$trees)
  expect_match(gpuLastRun()$reason, "memory")
})

test_devices("the progress bar shows the loss, and an interrupt stops the fit", {
  skip_on_os("windows")
  skip_on_cran()
  seen <- in_new_process(
    function(device) {
      options(gpurs.device = device, gpurs.progress = TRUE)
      shown <- NULL
      send <- function(status) {
        if (startsWith(status, "round")) {
          shown <<- status
          tools::pskill(Sys.getpid(), tools::SIGINT)
        }
      }
      tracer <- as.call(list(send, quote(status)))
      trace("show_progress", tracer, where = asNamespace("gpurs"), print = FALSE)
      data <- data.frame(x = runif(1e5), y = rnorm(1e5))
      ended <- tryCatch(
        gpuBoost(y ~ x, data = data, nrounds = 1e9, validation = data),
        interrupt = class
      )
      list(ended, shown, gpuBoost(y ~ x, data = data, nrounds = 2)$nrounds)
    },
    list(device),
    seconds = 90
  )
  expect_identical(seen[-2], list(c("interrupt", "condition"), 2L))
  expect_match(seen[[2]], "^round \\d+, loss [0-9.]+, in validation [0-9.]+$")
})
