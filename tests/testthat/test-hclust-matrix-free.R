test_devices("without a matrix and without ties, the trees are hclust's", {
  line <- cbind(cumsum(1:300 + runif(300)), 0)
  for (x in list(
    gaussian_matrix(2, 1),
    gaussian_matrix(9, 2),
    gaussian_matrix(2500, 3),
    gaussian_matrix(700, 33),
    line
  )) {
    for (method in c("single", windowed)) {
      expect_same_tree(matrix_free(x, "euclidean", method), hclust(dist(x), method), method)
    }
  }
  expect_match(gpuLastRun()$reason, "without a distance matrix")
  # Opposite signs would tie at the greatest Canberra distance.
  x <- replace(exp(gaussian_matrix(300, 7)), 1:40, NA)
  for (metric in c("euclidean", "maximum", "manhattan", "canberra", "minkowski")) {
    for (method in c("single", windowed)) {
      expected <- hclust(dist(x, metric, p = 3), method)
      expect_same_tree(matrix_free(x, metric, method), expected, paste(metric, method))
    }
  }
})

test_devices("clusters of any size and scale keep the matrix's tree, to the bit on both devices", {
  shapes <- list(
    hub = gaussian_matrix(1500, 150) * (1 + runif(1500)),
    giants = gaussian_matrix(1800, 4) * rep(c(1e-9, 1e-6, 1), each = 600) + rep(0:2, each = 600),
    chain = cbind(3^(1:300 + runif(300) / 10)),
    tiny = gaussian_matrix(200, 3) * 1e-140,
    twins = gaussian_matrix(400, 3)[c(1:400, 7), ]
  )
  for (shape in names(shapes)) {
    x <- shapes[[shape]][sample(nrow(shapes[[shape]])), , drop = FALSE]
    for (method in windowed) {
      tree <- matrix_free(x, "manhattan", method)
      expected <- hclust(dist(x, "manhattan"), method)
      expect_same_tree(tree, expected, paste(shape, method))
      expect_true(all(abs(tree$height - expected$height) <= 1e-11 * expected$height))
      expect_identical(tree, on_cpu(matrix_free(x, "manhattan", method)))
    }
  }
})

test_devices("tight clusters far from zero keep Ward's merges and heights", {
  for (far in 10^c(2, 4, 7, 11)) {
    for (places in c(1, 4)) {
      x <- gaussian_matrix(700, 4) + far * gaussian_matrix(places, 4)[rep_len(1:places, 700), ]
      tree <- matrix_free(x, "euclidean", "ward.D2")
      expected <- hclust(dist(x), "ward.D2")
      expect_identical(tree$merge, expected$merge)
      expect_lt(max(abs(tree$height / expected$height - 1)), 1e-11)
    }
  }
})

test_devices("rows of all sizes keep Ward's merges and heights", {
  for (p in c(1, 3, 40)) {
    x <- gaussian_matrix(600, p)
    near <- function(rows, gap) x[rows, , drop = FALSE] + gap * gaussian_matrix(length(rows), p)
    shapes <- list(
      scales = x * 10^runif(600, -9, 9),
      cauchy = x / rnorm(600),
      pairs = rbind(x, near(1:50, 1e-10)),
      triple = rbind(x, near(c(7, 7), 1e-10))
    )
    for (shape in names(shapes)) {
      tree <- matrix_free(shapes[[shape]], "euclidean", "ward.D2")
      expected <- hclust(dist(shapes[[shape]]), "ward.D2")
      expect_identical(tree$merge, expected$merge, info = shape)
      expect_lt(max(abs(tree$height / expected$height - 1)), 1e-11, label = shape)
    }
  }
})

test_devices(
  "a matrix that does not fit is done without, or refused with advice",
  devices = "gpu",
  {
    x <- gaussian_matrix(1000, 3)
    local_device_memory(1e6)
    for (method in c("single", windowed)) {
      expect_same_tree(gpuDistClust(x, clustmethod = method), hclust(dist(x), method), method)
      expect_match(gpuLastRun()$reason, "without a distance matrix")
    }
    expect_error(
      gpuDistClust(x, clustmethod = "centroid"),
      "0.004 GB.*ward.D2",
      class = "gpurs_error_memory"
    )
  }
)

test_devices("a window shrinks to the card's memory", devices = "gpu", {
  x <- gaussian_matrix(12000, 2)
  expected <- gpuDistClust(x, clustmethod = "average")
  local_device_memory(6e6)
  expect_same_tree(gpuDistClust(x, clustmethod = "average"), expected)
  expect_match(gpuLastRun()$reason, "without a distance matrix")
})

test_devices("more than 65,536 rows are clustered, and deep trees are usable", {
  skip_on_cran()
  x <- cumsum(as.double(1:66000))
  tree <- gpuDistClust(x, clustmethod = "single")
  expect_identical(tree$height, diff(x))
  expect_identical(sort(tree$order), 1:66000)
  deep <- gpuDistClust(x[1:3000], clustmethod = "single")
  expect_identical(order.dendrogram(as.dendrogram(deep)), deep$order)
})

test_devices("what cannot be clustered without a matrix is named", {
  x <- rbind(a = c(1, 1, 1), b = c(1, NA, NA), c = c(NA, 1, 1))
  for (method in c("single", windowed)) {
    expect_input_error(matrix_free(x, "euclidean", method), 'rows 2 \\("b"\\) and 3 \\("c"\\)')
    expect_input_error(matrix_free(matrix(0, 3, 2), "canberra", method), "rows 1 and 2")
    expect_input_error(matrix_free(c(1:40, Inf), "manhattan", method), "missing or infinite")
  }
  expect_input_error(matrix_free(1:40 * 1e200, "manhattan", "ward.D2"), "too large")
  expect_input_error(matrix_free(1:40 * 4e306, "manhattan", "ward.D"), "too large")
})

test_that("a host without room for the matrix does without", {
  skip_if(Sys.which("prlimit") == "", "no prlimit")
  x <- gaussian_matrix(6000, 3)
  seen <- in_new_process(
    function(x, methods, leave_only) {
      gpuDistClust(x[1:500, ])
      leave_only(1.2e8)
      lapply(methods, function(method) list(gpuDistClust(x, clustmethod = method), gpuLastRun()))
    },
    list(x, windowed, leave_only),
    env = c(GPURS_DEVICE = "cpu")
  )
  for (k in seq_along(windowed)) {
    expect_same_tree(seen[[k]][[1]], gpuDistClust(x, clustmethod = windowed[k]), windowed[k])
    expect_match(seen[[k]][[2]]$reason, "without a distance matrix")
  }
})
