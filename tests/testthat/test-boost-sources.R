# Rows that a file holds exactly, of which the first lack some columns and levels.
late_data <- function(n, family) {
  data <- boost_data(n, family)
  data[c("a", "w", "o", "y")] <- round(64 * data[c("a", "w", "o", "y")]) / 64
  data$f <- as.character(data$f)
  data[seq_len(n / 3), c("b", "f", "flag")] <- NA
  data$text[data$text == "x" & seq_len(n) < n / 2] <- "z"
  data$b <- data$b * 10
  data$b <- round(data$b) + (seq_len(n) > 0.8 * n) / 2
  data
}

sampled_fit <- function(family, data, ...) {
  set.seed(3)
  gpuBoost(
    y ~ a + b + f + factor(text) + flag + day + offset(o),
    family,
    data,
    4,
    weights = w,
    subset = a > -1.5,
    subsample = 0.7,
    max_bin = 20,
    ...
  )
}

test_devices("files and functions give the data frame's fit, however they are divided", {
  withr::defer(store_limits$host <- NULL)
  for (family in c("gaussian", "binomial", "poisson")) {
    data <- late_data(300, family)
    expected <- sampled_fit(family, data, validation = data[101:300, ])
    csv <- gpuCsv(local_csv_files(data, 3), chunkBytes = 3000)
    held <- gpuCsv(local_csv_files(data[101:300, ], 2))
    # With no room, the chunks wait in files.
    store_limits$host <- if (family == "poisson") 0
    for (source in list(csv, chunks_of(data, 37))) {
      fit <- sampled_fit(family, source, validation = held)
      expect_identical(learnt(fit), learnt(expected))
      for (newdata in list(source, data)) {
        expect_identical(unname(predict(fit, newdata)), unname(predict(expected, data)))
      }
    }
    expect_identical(predict(expected, csv), unname(predict(expected, data)))
    expect_identical(dir(tempdir(), "^gpurs"), character())
  }
  expect_input_error(predict(fit), "`newdata` must be given")
})

test_that("workers give the same bits, though they take turns within a file", {
  withr::local_options(gpurs.device = "cpu")
  data <- withr::with_seed(1, late_data(1500, "binomial"))
  data$y <- c("no", "yes")[data$y + 1]
  expected <- learnt(sampled_fit(binomial, data))
  csv <- gpuCsv(local_csv_files(data, 3), chunkBytes = 4000)
  local_workers()
  expect_identical(learnt(sampled_fit(binomial, csv)), expected)
  expect_identical(dir(tempdir(), "^gpurs"), character())
})

test_that("a source is read once, under the rules of other fits in chunks", {
  withr::local_options(gpurs.device = "cpu")
  data <- withr::with_seed(1, boost_data(200))
  readings <- 0
  chunks <- chunks_of(data, 50)
  counted <- function(reset) {
    readings <<- readings + reset
    chunks(reset)
  }
  gpuBoost(y ~ ., gaussian, counted, 2)
  expect_identical(readings, 1)
  fits <- lapply(list(chunks, data), function(data) gpuBoost(y ~ scale(a), gaussian, data, 2))
  expect_equal(predict(fits[[1]], data[1:3, ]), predict(fits[[2]])[1:3])
  expect_input_error(gpuBoost(y ~ cut(a, 3), gaussian, chunks), "depends on all the rows")
  data$y[180] <- -1
  expect_input_error(gpuBoost(pmax(y, 0) - (y == -1) ~ a, poisson, chunks_of(data, 50)), "chunk 4")

  # Other fits take 10,000 levels, and need a row without gaps.
  many <- data.frame(y = 1:12000 %% 7, id = paste(1:12000), u = c(1, NA), v = c(NA, 2))
  fits <- lapply(list(chunks_of(many, 5000), many), \(x) {
    gpuBoost(y ~ id + u + factor(v), data = x, nrounds = 2)
  })
  expect_identical(learnt(fits[[1]]), learnt(fits[[2]]))
})

test_that("trees of poly() never part equal values, and their fitted values are predictions", {
  for (seed in 1:10) {
    withr::local_seed(seed)
    data <- data.frame(x = sample(20, 200, TRUE) / 7, y = c(50, -50, 50, rnorm(197)))
    fit <- gpuBoost(y ~ poly(x, 2), data = data, nrounds = 3)
    expect_equal(fitted(fit), predict(fit, data))
    expect_equal(fitted(fit), ave(fitted(fit), data$x), ignore_attr = TRUE)
    csv <- gpuCsv(local_csv_files(data))
    expect_equal(fit$loss, gpuBoost(y ~ poly(x, 2), data = csv, nrounds = 3)$loss)
  }
  fit <- gpuBoost(y ~ poly(x, 18), data = data, nrounds = 3)
  expect_equal(fitted(fit), predict(fit, data))
  drawn <- withr::with_seed(1, list(gpuBoost(y ~ poly(runif(200), 2), data = data)$loss, runif(1)))
  given <- withr::with_seed(1, {
    data$u <- runif(200)
    list(gpuBoost(y ~ poly(u, 2), data = data)$loss, runif(1))
  })
  expect_equal(drawn, given)
})
