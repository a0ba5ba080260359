metric_names <- c("euclidean", "maximum", "manhattan", "canberra", "binary", "minkowski")

expect_same_dist <- function(x, method, p = 3) {
  ours <- outcome(without_call(gpuDist(x, method, p)))
  theirs <- outcome(without_call(dist(x, method, p = p)))
  exact <- R.version$arch == "x86_64"
  testthat::expect_equal(ours, theirs, tolerance = if (!exact) 1e-14, label = method)
  testthat::expect_false(any(is.nan(ours$value)))
}

test_devices("every metric equals dist's at every edge of a tile", {
  shapes <- list(
    c(0, 2),
    c(1, 3),
    c(2, 0),
    c(2, 1),
    c(7, 15),
    c(9, 17),
    c(10, 31),
    c(63, 16),
    c(65, 33),
    c(129, 2),
    c(400, 100)
  )
  for (shape in shapes) {
    x <- gaussian_matrix(shape[1], shape[2]) * rbinom(prod(shape), 1, 0.8)
    for (method in metric_names) {
      expect_same_dist(x, method)
    }
  }
  expect_identical(gpuLastRun()$device, "cpu")
  expect_same_dist(x, "minkowski", 1)
  expect_identical(gpuLastRun()$device, device)
  for (p in c(0.5, 1, 2, 2.5)) {
    expect_same_dist(USArrests, "minkowski", p)
  }
})

test_devices("missing and infinite coordinates follow dist's rules", {
  x <- matrix(sample(c(NA, NaN, Inf, -Inf, 0, 0, 1e-310, -2:5), 70 * 4, TRUE), 70)
  for (method in metric_names) {
    expect_same_dist(x, method)
    expect_same_dist(airquality, method)
  }
  gaps <- rbind(c(1, NA, 3), c(2, 5, 7))
  expect_equal(
    vapply(metric_names[1:4], function(m) c(gpuDist(gaps, m)), 1, USE.NAMES = FALSE),
    c(sqrt(25.5), 4, 7.5, 1.1)
  )
  expect_identical(c(gpuDist(rbind(c(1L, NA, NA), c(NA, 1L, 1L)))), NA_real_)
})

test_devices("close points far from the origin keep their distances", {
  expect_same_dist(5000 + 1e-9 * gaussian_matrix(50, 8), "euclidean")
})

test_devices("attributes and spellings are dist's and gputools'", {
  expect_identical(
    without_call(gpuDist(mtcars, "man", diag = TRUE)),
    without_call(dist(mtcars, "man", diag = TRUE))
  )
  expect_identical(without_call(gpuDist(precip, "euclidian")), without_call(dist(precip)))
  expect_identical(attr(gpuDist(1:3, "eucl"), "method"), "euclidean")
  expect_same_dist(gaussian_matrix(20, 6) > 0, "binary")
})

test_devices("float32 gives six digits", {
  x <- replace(gaussian_matrix(150, 20), 1:3, NA)
  for (method in metric_names) {
    expect_equal(
      c(gpuDist(x, method, 3, useSingle = TRUE)),
      c(dist(x, method, p = 3)),
      tolerance = 1e-6
    )
  }
})

test_devices("the result need not fit on the card", devices = "gpu", {
  x <- gaussian_matrix(900, 3)
  for (bytes in c(5e4, 2e6)) {
    local_device_memory(bytes)
    expect_same_dist(x, "euclidean")
  }
})

test_that("bad input is named, and a huge result is refused", {
  expect_input_error(gpuDist(iris), "Species")
  expect_input_error(gpuDist(1:3, "ma"), "one of")
  expect_input_error(gpuDist(1:3, "%s%n"), "one of")
  expect_input_error(gpuDist(1:3, "minkowski", 0), "`p`")
  expect_error(gpuDist(numeric(2e6)), "GB", class = "gpurs_error_memory")
})

test_devices("wide data takes several launches", devices = "gpu", {
  x <- matrix(runif(4000 * 24000), 4000)
  distances <- gpuDist(x, "canberra")
  rows <- c(1:3, sample(4:3997, 20), 3998:4000)
  expect_equal(
    unname(as.matrix(distances)[rows, rows]),
    unname(as.matrix(dist(x[rows, ], "canberra")))
  )
  tree <- dist_clust(x, "canberra", "single", most_matrix_rows = 0L)
  expect_equal(tree[1:3], hclust(distances, "single")[1:3])
})
