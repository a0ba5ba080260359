r_linkages <- c(
  "ward.D",
  "ward.D2",
  "single",
  "complete",
  "average",
  "mcquitty",
  "median",
  "centroid"
)

# stats::hclust, with the dips that rounding causes levelled.
reference_tree <- function(distances, method, ...) {
  tree <- hclust(distances, method, ...)
  if (!method %in% c("median", "centroid")) {
    tree$height <- cummax(tree$height)
  }
  tree
}

test_devices("real data gives hclust's trees", {
  for (method in r_linkages) {
    expect_same_tree(gpuHclust(eurodist, method), reference_tree(eurodist, method))
    expect_same_tree(
      gpuDistClust(quakes, "euclidean", method),
      reference_tree(dist(quakes), method)
    )
    expect_same_tree(
      gpuDistClust(airquality, "canberra", method),
      reference_tree(dist(airquality, "canberra"), method)
    )
    expect_same_tree(
      gpuDistClust(1:2, "maximum", method),
      reference_tree(dist(1:2, "maximum"), method)
    )
  }
  expect_identical(gpuLastRun()$device, device)
})

test_devices("ties are broken as hclust breaks them", {
  for (trial in 1:45) {
    n <- sample(c(3, 17, 100, 129, 300, 600), 1)
    d <- dist(matrix(sample(0:sample(3, 1), n * 5, TRUE), n), "manhattan")
    # Thirds and tenths make updates that tie only through rounding.
    if (trial %% 3 == 1) {
      d[] <- sample(4, length(d), TRUE) / 10
    }
    if (trial %% 3 == 2) {
      d[] <- 1 / 3 + sample(0:2, length(d), TRUE) * 2^-54
    }
    for (method in r_linkages) {
      expect_same_tree(gpuHclust(d, method), reference_tree(d, method), paste(trial, method))
    }
  }
})

test_devices("a tree of several launches is hclust's", {
  d <- dist(matrix(sample(0:4, 2600 * 6, TRUE), 2600))
  for (method in c("single", "average", "ward.D2", "centroid")) {
    expect_same_tree(gpuHclust(d, method), reference_tree(d, method))
  }
})

test_devices("merges that are tried together come out as hclust makes them, one by one", {
  # Few ties let most batches stand, and undo the others.
  for (method in r_linkages) {
    for (values in c(30, 300)) {
      d <- dist(matrix(sample(values, 1500 * 4, TRUE), 1500), "manhattan")
      expect_same_tree(gpuHclust(d, method), reference_tree(d, method), paste(method, values))
    }
  }
})

test_devices("members, and gputools' names, are honoured", {
  members <- sample(9, 21, TRUE)
  for (method in r_linkages) {
    expect_same_tree(
      gpuHclust(eurodist, method, members),
      reference_tree(eurodist, method, members)
    )
  }
  expect_same_tree(gpuHclust(UScitiesD, "ward"), hclust(UScitiesD, "ward.D"))
  expect_same_tree(gpuHclust(UScitiesD, "wpgma"), hclust(UScitiesD, "mcquitty"))
  expect_same_tree(gpuHclust(UScitiesD, "av"), hclust(UScitiesD, "average"))
})

test_devices("the flexible linkages are agnes's", {
  skip_if_not_installed("cluster")
  d <- dist(gaussian_matrix(60, 3))
  for (beta in c(0.5, -0.25)) {
    plain <- cluster::agnes(d, method = "flexible", par.method = (1 - beta) / 2)
    grouped <- cluster::agnes(d, method = "gaverage", par.method = beta)
    expect_equal(c(cophenetic(gpuHclust(d, "flexible", beta = beta))), c(cophenetic(plain)))
    expect_equal(c(cophenetic(gpuHclust(d, "flexible group", beta = beta))), c(cophenetic(grouped)))
  }
})

test_devices("heights do not dip by rounding", {
  tree <- gpuHclust(as.dist(matrix(0.1, 28, 28)), "average")
  expect_false(is.unsorted(tree$height))
  expect_identical(max(cutree(tree, h = 0.05)), 28L)
})

test_devices("float32 finds the same clusters", {
  x <- gaussian_matrix(200, 4) + 20 * (1:200 %% 4)
  for (tree in list(
    gpuDistClust(x, clustmethod = "ward.D2", useSingle = TRUE),
    gpuHclust(dist(x), "ward.D2", useSingle = TRUE)
  )) {
    expect_equal(tree$height, hclust(dist(x), "ward.D2")$height, tolerance = 1e-5)
    expect_identical(cutree(tree, 4), cutree(hclust(dist(x), "ward.D2"), 4))
  }
})

test_devices("R's tools take the trees", {
  withr::local_pdf(NULL)
  tree <- gpuDistClust(USArrests)
  expect_silent(plot(tree))
  expect_equal(c(cophenetic(tree)), c(cophenetic(hclust(dist(USArrests)))))
  x <- as.matrix(mtcars)
  expect_identical(heatmap(x, distfun = gpuDist, hclustfun = gpuHclust), heatmap(x))
})

test_devices("a missing distance names its rows", {
  x <- rbind(a = c(1, 1, 1), b = c(1, NA, NA), c = c(NA, 1, 1))
  rows <- "rows 2 \\(\"b\"\\) and 3 \\(\"c\"\\)"
  expect_input_error(gpuDistClust(x), rows)
  expect_input_error(gpuHclust(dist(x)), rows)
  expect_input_error(gpuHclust(dist(1:3) * 1e200, "ward.D2"), "too large")
})

test_that("bad input is named, and a huge matrix is refused", {
  expect_input_error(gpuHclust(diag(3)), "dist object")
  expect_input_error(gpuHclust(structure(1:2, Size = 3L)), "2 values")
  expect_input_error(gpuHclust(eurodist, "c"), "one of")
  expect_input_error(gpuHclust(eurodist, members = 1:2), "members")
  expect_input_error(gpuHclust(eurodist, beta = 1), "beta")
  expect_input_error(gpuDistClust(1), "two rows")
  for (method in c("centroid", "median", "flexible")) {
    expect_error(
      gpuDistClust(numeric(2e6), clustmethod = method),
      "GB.*single.*complete.*average.*mcquitty.*ward.D",
      class = "gpurs_error_memory"
    )
  }
})
