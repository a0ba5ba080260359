# The CPU measures every pair, so a screen that lost one would show in a tree.
expect_unscreened_trees <- function(x, label) {
  for (method in c("complete", "ward.D2", "single")) {
    expected <- on_cpu(matrix_free(x, "euclidean", method))
    testthat::expect_identical(matrix_free(x, "euclidean", method), expected, label = label)
  }
}

test_devices("the screen answers for ordinary points of any length", devices = "gpu", {
  for (p in c(3, 16, 31, 32, 33, 65, 300)) {
    expect_unscreened_trees(gaussian_matrix(sample(130:3000, 1), p) + 1e6, p)
    expect_identical(gpuLastRun()$kernel, "float16 screen")
  }
})

test_devices("hostile data gives the trees of an exhaustive search", devices = "gpu", {
  n <- 2000
  x <- gaussian_matrix(n, 8)
  sphere <- x / sqrt(rowSums(x^2))
  # Just short of the middle between two halves, so that rounding moves pairs as far as it can.
  astride <- (1024 + matrix(sample(0:6, 8 * n, TRUE), n) + sample(c(0.4999, 0.5001), 8 * n, TRUE))
  inputs <- list(
    astride = rbind(astride, -astride, 2048, -2048)[c(4001:4002, 1:4000), ],
    # All are as far from the centre as half precision can tell.
    shell = rbind(0, diag(300) * (1 + 1e-9 * runif(300))),
    shells = rbind(0, sphere * (1 + 1e-7 * runif(n))),
    columns = x * rep(10^c(-12, -6, -3, 0, 0, 0, 1, 2), each = n),
    rows = x * 10^runif(n, -9, 9),
    outliers = replace(x, c(2, 3, n + 4), c(1e5, -1e30, 1e130)),
    huge = x * 1e130,
    tiny = x * 1e-130,
    underflowing = x * 1e-161,
    grid = expand.grid(1:13, 1:13, 1:13),
    copies = x[sample(300, n, TRUE), ],
    sorted = x[order(x[, 1]), 1:3],
    far = x + 1e9,
    mixture = x + 30 * x[sample(5, n, TRUE), ],
    tight = x * 1e-7 + x[sample(5, n, TRUE), ]
  )
  for (name in names(inputs)) {
    expect_unscreened_trees(inputs[[name]], name)
  }
  expect_identical(gpuLastRun()$kernel, "float32 screen")
})

test_devices("the screen works in batches on a small card", devices = "gpu", {
  x <- gaussian_matrix(5000, 5)
  local_device_memory(4e6)
  expect_unscreened_trees(x, "batches")
  expect_identical(gpuLastRun()$kernel, "float16 screen")
})
