# Results whose last digits break ties, followed through to what those decide.

test_devices("correlations and covariances have R's bits and warnings", {
  for (trial in 1:40) {
    rows <- sample(c(2:5, 25, 300, 1100), 1)
    x <- awkward_matrix(rows, sample(c(2:4, 19), 1))
    y <- if (trial %% 2) awkward_matrix(rows, sample(c(1, 3, 17), 1))
    for (method in c("pearson", "spearman", if (rows < 100) "kendall")) {
      for (use in c("everything", "na.or.complete", "pairwise.complete.obs")) {
        label <- paste(trial, method, use)
        ours <- outcome(gpuCor(x, y, use, method)$coefficients)
        theirs <- outcome(cor(x, y, use, method))
        # With NA, Kendall's method in base R warns on some runs and not on others.
        compared <- if (method == "kendall" && anyNA(x)) "value" else TRUE
        expect_same_bits(ours[compared], theirs[compared], label)
        expected <- outcome(cov(x, y, use, method))
        expect_same_bits(outcome(gpuCov(x, y, use, method)), expected, label)
        expect_same_bits(plain(outcome(gpuCov(gpuMatrix(x), y, use, method))), expected, label)
      }
    }
  }
})

test_devices("whole numbers keep R's bits beyond the size at which others are rounded", {
  x <- tied_matrix(300, 1000, "scores")
  expect_same_bits(gpuCor(x)$coefficients, cor(x))
  expect_identical(c(native_last_run()$operation, gpuLastRun()$device), c("Cov", device))
  x <- x + runif(length(x))
  expect_same_bits(gpuCor(x, method = "spearman")$coefficients, cor(x, method = "spearman"))
  x[, 5] <- 0.1
  gaps <- replace(x, c(1, 1000), c(NA, NaN))
  for (use in c("everything", "complete.obs", "pairwise.complete.obs")) {
    expected <- outcome(cor(gaps, use = use))
    expect_equal(outcome(gpuCor(gaps, use = use)$coefficients), expected, tolerance = 1e-13)
    expect_false(native_last_run()$operation == "Cov")
    expect_equal(gpuCov(gaps, use = use), cov(gaps, use = use), tolerance = 1e-13)
  }
  expected <- outcome(cor(x, use = "pairwise"))
  expect_equal(outcome(gpuCor(x, use = "pairwise")$coefficients), expected, tolerance = 1e-13)
  expect_equal(plain(cov(gpuMatrix(x), x[, 1:600])), cov(x, x[, 1:600]), tolerance = 1e-13)
})

test_devices("ranks of so many rows that their sums are rounded have R's bits", {
  skip_on_cran()
  x <- cbind(seq_len(4e5), round(rnorm(4e5) + seq_len(4e5) / 1e5, 2))
  expect_same_bits(gpuCor(x, method = "spearman")$coefficients, cor(x, method = "spearman"))
  x[7] <- NA
  expect_same_bits(
    gpuCor(x[, 1], x[, 2], "pairwise", "spearman")$coefficients[1],
    cor(x[, 1], x[, 2], "pairwise", "spearman")
  )
})

test_devices("scaled columns, sums and means have R's bits, for any shape", {
  shapes <- list(c(1, 3), c(7, 1), c(60, 33), c(5000, 3), c(3, 5000), c(4200, 260))
  for (shape in c(shapes, shapes[1:4], shapes[1:4])) {
    x <- awkward_matrix(shape[1], shape[2])
    # Which of NA and NaN a sum of both gives is left to the processor.
    x[is.nan(x)] <- NA
    wrapped <- gpuMatrix(x)
    for (center in c(TRUE, FALSE)) {
      expect_same_bits(gpuScale(x, center), scale(x, center))
      expect_identical(plain(scale(wrapped, center)), scale(x + 0, center))
    }
    totals <- if (length(x) <= 2^18) c("sum", "mean")
    for (name in c("colSums", "colMeans", "rowSums", "rowMeans", totals)) {
      for (skip in c(FALSE, TRUE)) {
        expected <- get(name)(x + 0, na.rm = skip)
        expect_identical(get(name)(wrapped, na.rm = skip), expected, label = name)
      }
    }
  }
})

test_devices("every metric has R's bits", {
  for (kind in tied_kinds) {
    x <- tied_matrix(70, 9, kind)
    for (points in list(x, replace(x, sample(length(x), 20), NA))) {
      for (metric in metrics) {
        p <- sample(c(0.7, 1, 2, 3), 1)
        expect_same_bits(c(gpuDist(points, metric, p)), c(dist(points, metric, p = p)), metric)
      }
    }
  }
})

test_devices("clusters of questionnaires, and of their items, are R's", {
  for (kind in c("scores", "binary", "decimals")) {
    x <- tied_matrix(700, 6, kind)
    calls <- expression(
      hclust(dist(scale(x)), "ward.D2"),
      hclust(dist(scale(x), "minkowski", p = 3), "average"),
      hclust(as.dist(1 - cor(t(cbind(x, 0, 9)))), "complete"),
      hclust(as.dist(1 - cor(t(cbind(x, 0, 9)), method = "spearman")), "average"),
      hclust(as.dist(1 - cor(t(cbind(x, 0, 9)[1:150, ]), method = "kendall")), "average")
    )
    expect_as_base(calls, part = function(tree) cutree(tree, 2:9), tolerance = 0)
  }
})

test_devices("a seeded draw from a covariance is R's", {
  skip_if_not_installed("MASS")
  for (cols in c(20, 90, 200)) {
    x <- gaussian_matrix(1500, cols) %*% matrix(runif(cols^2), cols)
    expect_as_base(quote(MASS::mvrnorm(2, numeric(cols), cov(x))), "cov", tolerance = 1e-12)
  }
})

test_devices("maps and scores are not mirrored", {
  cities <- dist(quakes[1:2])
  x <- tied_matrix(900, 540, "scores") + outer(rnorm(900), rnorm(540))
  expect_as_base(quote(cmdscale(cities)), "eigen")
  expect_as_base(expression(prcomp(x, scale. = TRUE)$x, prcomp(t(x), rank. = 9)$x))
})

test_devices("a leverage near one is told from one", {
  n <- 20000
  data <- data.frame(x = rnorm(n), g = factor(c(sample(30, n - 2, TRUE), 31:32)))
  data$y <- data$x + rnorm(n)
  for (row in c(1, 500)) {
    coded <- data
    coded$x[row] <- 999999999
    fit <- lm(y ~ x + g, coded)
    expect_identical(
      which.max(withGpu(cooks.distance(fit))[1:(n - 2)]),
      setNames(as.integer(row), row)
    )
    hat <- withGpu(hatvalues(fit))
    expect_identical(gpuLastRun()$device, device)
    expect_identical(unname(hat[n - 0:1]), c(1, 1))
    spread <- sum(residuals(lm(x ~ g, coded[-row, ]))^2)
    expect_equal((1 - hat[[row]]) * 999999999^2 / spread, 1, tolerance = 0.01)
  }
})
