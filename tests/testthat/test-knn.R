expect_neighbours <- function(data, query, k, metric = "euclidean") {
  label <- paste(metric, k, "of", toString(dim(data)), "for", NROW(query))
  testthat::expect_equal(
    gpuKnn(data, query, k, metric),
    sorted_neighbours(data, query, k, metric),
    tolerance = if (R.version$arch == "x86_64") 0 else 1e-14,
    label = label
  )
}

test_devices("neighbours are those of all distances in order, with ties by row", {
  for (round in local_rounds(40)) {
    n <- sample(c(2, 9, 65, 300, 900), 1)
    p <- sample(c(1, 2, 5, 33, 70), 1)
    x <- random_points(n + 200, p)
    query <- if (round %% 2) x[n + seq_len(sample(c(1, 200), 1)), , drop = FALSE]
    k <- min(sample(c(1, 3, 10, 20, 64, 170, 171, 1000), 1), n - is.null(query))
    expect_neighbours(
      x[seq_len(n), , drop = FALSE],
      query,
      k,
      sample(c("euclidean", "manhattan"), 1, prob = 3:2)
    )
    expect_identical(gpuLastRun()$device, device)
  }
  expect_neighbours(as.matrix(iris[1:4]), NULL, 149)
  expect_neighbours(matrix(1L, 700, 2), NULL, 5)
  for (size in c(1e-150, 1e130)) {
    expect_neighbours(random_points(400, 3, "normal") * size, NULL, 7)
  }
})

test_devices("long lists among many rows pass through every stage of the screen", {
  x <- random_points(2500, 40, "normal")
  for (k in c(1, 16, 37, 80, 170)) {
    expect_neighbours(x, NULL, k)
    expect_identical(gpuLastRun()$kernel %in% "float16 screen", device == "gpu")
  }
})

test_devices("cosines and correlations are those of their definitions", {
  x <- random_points(400, 6, "normal")
  query <- random_points(30, 6, "normal") * 1e-200
  lengths <- function(x) sqrt(rowSums(x^2))
  all <- list(
    cosine = 1 - tcrossprod(query * 1e200, x) / outer(lengths(query * 1e200), lengths(x)),
    correlation = 1 - cor(t(query * 1e200), t(x))
  )
  for (metric in names(all)) {
    found <- gpuKnn(x, query, 12, metric)
    expect_identical(found$nn.index, t(apply(all[[metric]], 1, order))[, 1:12])
    expect_equal(found$nn.dist, t(apply(all[[metric]], 1, sort))[, 1:12], tolerance = 1e-12)
  }
  expect_identical(
    gpuKnn(rbind(x[1, ], x, 2 * x[1, ]), k = 2, metric = "cos")$nn.index[2, ],
    c(1L, 402L)
  )
})

test_devices("data larger than the card is searched in blocks", devices = "gpu", {
  x <- random_points(3000, 200, "copies")
  local_device_memory(3e6)
  expect_neighbours(x, NULL, 10)
  expect_match(gpuLastRun()$reason, "tiles")
  expect_neighbours(x, x[1:700, ] + 0.5, 4, "manhattan")
})

test_devices("data frames, gpuMatrix and no queries are taken", {
  expected <- gpuKnn(as.matrix(USArrests), k = 3)
  expect_identical(gpuKnn(USArrests, k = 3), expected)
  expect_identical(gpuKnn(gpuMatrix(as.matrix(USArrests)), k = 3), expected)
  expect_identical(dim(gpuKnn(USArrests, as.matrix(USArrests)[0, ], 3)$nn.dist), c(0L, 3L))
  expect_identical(gpuKnn(c(1, 5, 2), 1.9, 2)$nn.index, cbind(3L, 1L))
})

test_that("bad input is refused with its cause", {
  x <- as.matrix(USArrests)
  expect_input_error(gpuKnn(replace(x, 52, NA)), "`data` must be finite.*NA in row 2.*Assault")
  expect_input_error(gpuKnn(x, replace(x, 1, Inf)), "`query` must be finite")
  expect_input_error(gpuKnn(x * 1e200), "less than 1e140")
  expect_input_error(gpuKnn(x, k = 50), "only 49 rows")
  expect_input_error(gpuKnn(x, k = 0), "`k`")
  expect_input_error(gpuKnn(x, x[, 1:3]), "the 4 columns")
  expect_input_error(gpuKnn(x, x[, 4:1]), "another order")
  expect_input_error(gpuKnn(iris))
  expect_input_error(gpuKnn(rbind(x, 0), metric = "cosine"), "row 51 of `data` is all zeros")
  expect_input_error(gpuKnn(x, rbind(1:4, 0.1), metric = "cor"), "row 2 of `query` is constant")
})
