test_devices("without a matrix, tied trees are valid and the same on both devices", {
  far_apart <- rbind(gaussian_matrix(150, 2), 1e7 + gaussian_matrix(150, 2))
  inputs <- list(
    expand.grid(1:15, 1:14),
    matrix(sample(0:2, 1500, TRUE), 300),
    matrix(1, 20, 2),
    cbind(sample(c(0, 1) + rep(10 * 1:150, each = 2))),
    round(far_apart)
  )
  for (x in inputs) {
    for (way in list(
      c("euclidean", "ward.D2"),
      c("euclidean", "single"),
      c("manhattan", "single"),
      c("binary", "single"),
      c("euclidean", "complete"),
      c("binary", "complete"),
      c("euclidean", "average"),
      c("maximum", "mcquitty"),
      c("manhattan", "ward.D"),
      c("manhattan", "ward.D2")
    )) {
      tree <- matrix_free(x, way[1], way[2])
      expect_valid_tree(tree, dist(x, way[1]), way[2])
      expect_identical(tree, on_cpu(matrix_free(x, way[1], way[2])))
    }
  }
})

test_devices("a single tie sends the work to the host's matrix, if that fits", devices = "gpu", {
  x <- gaussian_matrix(1000, 2) + 50
  inputs <- list(
    rounded = round(x, 1),
    copies = x[c(1:1000, 1:2), ],
    # The first two rows tie for the third, and no two heights are equal.
    rivals = rbind(c(0, 0), c(2, 0), c(1, 0), x) / 16,
    apart = rbind(c(0, 0), c(1, 0), c(0, 20), c(1, 20), x)
  )
  local_device_memory(1e6)
  for (name in names(inputs)) {
    for (method in windowed[-5]) {
      tree <- gpuDistClust(inputs[[name]], clustmethod = method)
      expect_match(gpuLastRun()$reason, "tied merges", info = paste(name, method))
      expect_same_tree(tree, hclust(dist(inputs[[name]]), method), paste(name, method))
    }
  }
})
