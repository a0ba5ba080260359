expect_same_cor <- function(x, y, use, method) {
  ours <- outcome(gpuCor(x, y, use, method))
  theirs <- outcome(cor(x, y, use, method))
  label <- paste(use, method)
  testthat::expect_equal(ours$value$coefficients, theirs$value, tolerance = 1e-11, label = label)
  # With NA, Kendall's method in base R warns of a zero deviation on some runs and not on others.
  if (label == "everything kendall" && anyNA(x)) {
    theirs <- outcome(cor(x, y, use, "spearman"))
  }
  testthat::expect_identical(ours$warnings, theirs$warnings, label = label)
}

test_devices("coefficients equal cor's, with NA, ties and constant columns", {
  tied <- matrix(sample(c(1:4, NA), 45 * 70, TRUE, c(5, 5, 5, 5, 1)), 45)
  awkward <- cbind(
    a = c(1, 1, 1, 2, 3),
    b = c(4, 2, 7, NA, NA),
    c = 5,
    d = c(NA, NA, NA, NA, 1),
    e = 5:1
  )
  inputs <- list(
    as.matrix(mtcars),
    as.matrix(airquality),
    tied,
    awkward,
    cbind(awkward[, -c(2, 4)]),
    gaussian_matrix(1, 2),
    gaussian_matrix(2, 3),
    cbind(c(1, Inf, 3, 4), c(2, 1, 5, 9))
  )
  for (x in inputs) {
    for (method in c("pearson", "kendall", "spearman")) {
      for (use in c("everything", "complete.obs", "pairwise.complete.obs")) {
        expect_same_cor(x, NULL, use, method)
        expect_same_cor(x, x[, 2:1, drop = FALSE], use, method)
      }
    }
  }
  expect_identical(gpuLastRun()$device, device)
})

test_devices("huge means cost no accuracy", {
  x <- round(gaussian_matrix(200, 6) * 1024) / 1024
  expect_identical(gpuCor(x + 1e12)$coefficients, cor(x + 1e12))
  wide <- gaussian_matrix(300, 1000) + 1e6
  expect_equal(gpuCor(wide)$coefficients, cor(wide), tolerance = 1e-12)
  x[1:100, 1] <- NA
  x[1:100, 2] <- x[1:100, 2] + 1e9
  expect_equal(
    gpuCor(x + 1e6, use = "pairwise")$coefficients,
    cor(x, use = "pairwise"),
    tolerance = 1e-11
  )
})

test_devices("counts and t statistics are cor.test's", {
  result <- gpuCor(airquality, use = "pairwise")
  expect_named(result, c("coefficients", "ts", "pairs"))
  expect_equal(result$pairs, base::crossprod(!is.na(airquality)))
  expect_equal(result$ts[1, 2], unname(cor.test(airquality[[1]], airquality[[2]])$statistic))
  expect_equal(gpuTtest(result$pairs, result$coefficients), result$ts)
  expect_equal(as.matrix(gpuTtest(result$pairs, gpuMatrix(result$coefficients))), result$ts)
  expect_identical(result$coefficients, t(result$coefficients))
  expect_equal(unique(c(gpuCor(airquality, use = "complete")$pairs)), 111)
  expect_named(gpuCor(cars, method = "kendall"), c("coefficients", "pairs"))
  expect_equal(gpuCor(mtcars, useSingle = TRUE)$coefficients, cor(mtcars), tolerance = 1e-6)
})

test_devices("pairs are computed in strips under a memory cap", devices = "gpu", {
  x <- replace(gaussian_matrix(90, 40), sample(3600, 99), NA)
  local_device_memory(1.2e5)
  for (method in c("pearson", "kendall", "spearman")) {
    expect_same_cor(x, NULL, "pairwise", method)
  }
})

test_that("bad input is named", {
  expect_input_error(gpuCor(diag(2), diag(3)), "rows")
  expect_input_error(gpuCor(iris), "Species")
  expect_input_error(gpuCor(airquality, use = "all.obs"), "missing")
  expect_input_error(gpuCor(cars, method = "other"), "one of")
  expect_input_error(gpuTtest(1:2, 1:3), "goodPairs")
})

test_devices("infinite, huge and absent values give what cor gives", {
  y <- cbind(c(1, 3, 2, 5, 9), c(2, NA, 1, 1, 7))
  columns <- cbind(Inf, c(1, 1.5, 1.7, 1, 1.2) * 1e308, c(Inf, Inf, 1, 2, -Inf), y[, 1]^2 * 1e-300)
  for (method in c("pearson", "kendall", "spearman")) {
    for (use in c("everything", "complete.obs", "pairwise.complete.obs")) {
      for (column in 1:4) {
        expect_same_cor(columns[, column, drop = FALSE], y[, 1, drop = FALSE], use, method)
      }
      expect_same_cor(columns, y, "pairwise.complete.obs", method)
    }
    for (use in c("everything", "all.obs", "complete.obs", "na.or.complete", "pairwise")) {
      expect_same_cor(y[0, ], NULL, use, method)
    }
  }
  expect_input_error(gpuCor(y[0, ], use = "complete.obs"), "no rows")

  x <- matrix(runif(120, -1, 1), 40)
  for (scale in 2^c(-1000, 1023)) {
    expect_same_cor(x * scale, NULL, "everything", "pearson")
    expect_equal(gpuMi(x * scale, bins = 4), gpuMi(x, bins = 4))
    expect_equal(gpuGranger(x * scale, lag = 2), gpuGranger(x, lag = 2))
  }
})

test_that("a column too long for one run of the sort is ranked as by rank", {
  skip_on_cran()
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  x <- cbind(round(rnorm(1.2e6), 3), sort(rnorm(1.2e6)))
  expect_equal(gpuCor(x, method = "spearman")$coefficients, cor(x, method = "spearman"))
})

test_devices("a matrix that is correlated again and again is read anew each time", {
  withr::local_seed(1)
  x <- matrix(rnorm(300 * 21), 300)
  for (change in list(x[1], x[1], 7, NA, 7)) {
    x[123, 20] <- change
    v <- cbind(rnorm(300), 1:300)
    expect_identical(gpuCor(v[, 1], x)$coefficients, cor(v[, 1], x))
    expect_identical(gpuCor(x, v)$coefficients, cor(x, v))
    expect_identical(gpuCov(v, x), cov(v, x))
    expect_identical(gpuCor(v, x, method = "spearman")$coefficients, cor(v, x, method = "spearman"))
  }
})
