expect_as_kmeans <- function(call, env = parent.frame()) {
  ours <- with_generator(replace(call, 1, expression(gpuKmeans)), env)
  theirs <- with_generator(call, env)
  label <- deparse1(call)
  if (is.character(theirs$value[[1]])) {
    return(testthat::expect_true("gpurs_error_input" %in% ours$value[[1]], label = label))
  }
  # It is a difference of sums, and is rounding noise for one cluster.
  between <- ours$value[[1]]$betweenss - theirs$value[[1]]$betweenss
  testthat::expect_lte(abs(between), 1e-12 * theirs$value[[1]]$totss, label = label)
  ours$value[[1]]$betweenss <- theirs$value[[1]]$betweenss
  testthat::expect_equal(ours, theirs, tolerance = 1e-9, label = label)
  if (R.version$arch == "x86_64") {
    exact <- c("cluster", "centers", "withinss", "tot.withinss", "size", "iter", "ifault")
    testthat::expect_identical(ours$value[[1]][exact], theirs$value[[1]][exact], label = label)
  }
}

test_devices("each algorithm makes kmeans()'s decisions, with its warnings and draws", {
  for (round in local_rounds(90)) {
    x <- random_points(sample(c(6, 40, 300, 2500), 1), sample(c(1, 2, 7, 19), 1))
    algorithm <- c("Hartigan-Wong", "Lloyd", "MacQueen")[round %% 3 + 1]
    k <- sample(c(1, 2, 3, 5, 9, 30), 1)
    steps <- sample(c(1, 3, 10, 100), 1)
    expect_as_kmeans(bquote(kmeans(x, .(k), .(steps), .(sample(c(1, 1, 7), 1)), .(algorithm))))
  }
})

test_devices("Lloyd's sums keep their order over many rows and columns", {
  for (shape in list(c(30000, 3, 2), c(9000, 51, 40), c(300, 300, 4), c(20, 2100, 3))) {
    x <- random_points(shape[1], shape[2], "normal")
    expect_as_kmeans(bquote(kmeans(x, .(shape[3]), 4, 2, "Forgy")))
    expect_identical(gpuLastRun()$device, device)
  }
})

test_devices("given centres, empty clusters and names are as in kmeans()", {
  for (algorithm in c("H", "Lloyd", "MacQueen")) {
    expect_as_kmeans(bquote(kmeans(USArrests, USArrests[1:4, ], algorithm = .(algorithm))))
    expect_as_kmeans(bquote(kmeans(cars, rbind(c(5, 5), 1e4, c(20, 60)), algorithm = .(algorithm))))
    expect_as_kmeans(bquote(kmeans(precip, c(10, 40, 60), algorithm = .(algorithm))))
    expect_as_kmeans(bquote(kmeans(1:5, 5, algorithm = .(algorithm))))
  }
  expect_as_kmeans(quote(kmeans(iris[1:4], 3, nstart = 25)))
  expect_as_kmeans(quote(kmeans(cars, 3, trace = TRUE)))
  x <- as.matrix(cars)
  expect_identical(gpuKmeans(gpuMatrix(x), x[1:2, ]), gpuKmeans(x, x[1:2, ]))
})

test_that("quick transfers that go on for too long end as in kmeans()", {
  x <- withr::with_seed(1, gaussian_matrix(30000, 20))
  expect_match(with_generator(quote(kmeans(x, 8, nstart = 3)))$said, "Quick-TRANSfer", all = FALSE)
  expect_as_kmeans(quote(kmeans(x, 8, nstart = 3)))
})

test_devices("bad input is refused with its cause", {
  expect_input_error(gpuKmeans(airquality, 3), "NA in row 5, column 1")
  expect_input_error(gpuKmeans(rep(1:2, 5), 3), "only 2 distinct rows")
  expect_input_error(gpuKmeans(cars, 51), "from 1 to 50")
  expect_input_error(gpuKmeans(cars), "a number or a matrix")
  expect_input_error(gpuKmeans(cars, cars[c(1, 1), ]), "not distinct")
  expect_input_error(gpuKmeans(cars, diag(3)), "the columns of `x`")
  expect_input_error(gpuKmeans(cars * 1e200, 2, algorithm = "Lloyd"), "too large")
  expect_input_error(gpuKmeans(c(1:99, Inf), 1:2, algorithm = "Lloyd"), "Inf in row 100")
  expect_input_error(gpuKmeans(cars, 2, 0), "`iter.max`")
  expect_input_error(gpuKmeans(cars, 2, algorithm = "fast"), "`algorithm`")
})
