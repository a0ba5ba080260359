test_devices("kmeans() is R's, and so are its errors and the draws before them", {
  x <- random_points(300, 3, "tenths")
  drawing <- function(call) bquote(list(try(.(call), TRUE)[1:9], runif(1)))
  expect_as_base(drawing(quote(kmeans(x, 4, nstart = 5))), "kmeans")
  expect_as_base(drawing(quote(kmeans(data.frame(x), 9, 2, algorithm = "Lloyd"))), "kmeans")
  for (call in expression(kmeans(x, 3, trace = 1), kmeans(airquality, 2), kmeans(c(1, 1, 2), 3))) {
    ours <- at_any_size(withGpu(all_of(drawing(call), environment())))
    expect_equal(ours, all_of(drawing(call), environment()))
  }
})

test_devices("the searches of FNN and RANN are theirs, with ties in their order", {
  skip_if_not_installed("FNN")
  skip_if_not_installed("RANN")
  calls <- list(
    get.knn = expression(FNN::get.knn(x), FNN::get.knn(x, 299, "brute"), FNN::knn.dist(x, 3)),
    get.knnx = expression(FNN::get.knnx(x, y, 1), FNN::knn(x, y, x[, 1] > 0, 5, TRUE)),
    nn2 = expression(RANN::nn2(x), RANN::nn2(data.frame(x), y, 4, "bd", "priority"))
  )
  x <- random_points(300, 4, "normal")
  y <- random_points(50, 4, "normal")
  for (name in names(calls)) {
    expect_as_base(calls[[name]], name, tolerance = 1e-14)
  }
  for (round in local_rounds(6)) {
    x <- random_points(300, round %% 5 + 1, "normal")[c(1:290, sample(5, 10, TRUE)), , drop = FALSE]
    expect_as_base(quote(FNN::get.knn(x, 3)), "get.knn", tolerance = 1e-14)
    expect_as_base(quote(FNN::get.knnx(x, x + 0.01, 3, "brute")), "get.knnx", tolerance = 1e-14)
    expect_as_base(quote(RANN::nn2(x, k = 4, searchtype = "priority")), "nn2", tolerance = 1e-14)
  }
  x <- random_points(300, 4, "normal")
  left <- expression(
    FNN::get.knn(x, 3, "cover_tree"),
    FNN::get.knn(x[c(1:50, 50), ], 3, "brute"),
    FNN::get.knnx(round(x), round(y), 9),
    RANN::nn2(x, eps = 0.5),
    RANN::nn2(x, searchtype = "radius", radius = 1)
  )
  for (call in left) {
    record <- new_call_record(FALSE)
    expect_identical(at_any_size(accelerated(eval(call), NULL, record)), eval(call))
    searches <- subset(recorded_calls(record), call %in% names(calls))
    expect_identical(searches$device, "R")
  }
})

test_devices("class's votes, near ties and draws are its own", {
  skip_if_not_installed("class")
  taken <- 0
  for (round in local_rounds(30)) {
    x <- random_points(900, sample(c(2, 30), 1), "normal")
    # Rows that are nearly or exactly as near as others.
    x[1:10, ] <- x[11:20, ] * (1 + sample(c(0, 1e-6, 1e-5), 10, TRUE))
    classes <- factor(sample(letters[2:sample(3:6, 1)], 600, TRUE), letters[1:7])
    k <- sample(c(1, 2, 4, 9), 1)
    more <- list(k = k, l = sample(c(0, 0, k %/% 2 + 1), 1), prob = TRUE, use.all = round %% 3 > 0)
    call <- if (round %% 2) {
      quote(class::knn(x[1:600, ], x[-(1:600), ], classes))
    } else {
      quote(class::knn.cv(x[1:600, ], classes))
    }
    call <- as.call(c(as.list(call), more))
    at_any_size(withGpu({
      before <- acceleration$taken
      ours <- with_generator(call)
      taken <- taken + (acceleration$taken > before)
    }))
    expect_identical(ours, with_generator(call), label = deparse1(call))
  }
  expect_gt(taken, 10)
})

test_that("silhouettes are cluster's", {
  skip_if_not_installed("cluster")
  withr::local_seed(1)
  for (round in local_rounds(10)) {
    n <- sample(c(5, 64, 65, 200), 1)
    distances <- dist(random_points(n, 2))
    clusters <- c(9, sample(c(1, 2, if (round %% 2) 5), n - 1, TRUE))
    call <- quote(cluster::silhouette(clusters, distances))
    at_any_size(withGpu({
      before <- acceleration$taken
      ours <- eval(call)
      expect_gt(acceleration$taken, before)
    }))
    expect_identical(ours, eval(call))
  }
  call <- quote(cluster::silhouette(clusters, dmatrix = as.matrix(distances)))
  expect_identical(at_any_size(withGpu(eval(call))), eval(call))
})
