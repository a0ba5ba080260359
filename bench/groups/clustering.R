# Distances, and clustering on their matrix.
source("bench/clustering.R", local = TRUE)

has_distances <- function(x) {
  function(d) {
    identical(d[seq_len(nrow(x) - 1)][1:99], c(dist(x[1:100, ]))[1:99]) &&
      identical(d[length(d)], c(dist(tail(x, 2))))
  }
}

x <- normal(2e4, 100)
measure("dist 20000 x 100", function() gpuDist(x), has_distances(x), function() dist(x), 0.12)
d <- gpuDist(x)
for (method in c("average", "complete", "ward.D2")) {
  base <- if (method == "average") function() hclust(d, method)
  measure(
    paste("hclust 20000,", method),
    function() gpuHclust(d, method),
    is_tree_of(x),
    base,
    0.35
  )
}
d <- NULL
with_hard_shapes("20000 x 100", x, c("average", "complete", "ward.D2"), 0.08)
cluster("20000 x 100", x, "single")
cluster("20000 x 100", x, "centroid")

x <- normal(5000, 5000)
measure("dist 5000 x 5000", function() gpuDist(x), has_distances(x))
cluster("5000 x 5000", x, "average")

x <- normal(1e5, 32)
with_hard_shapes("1e5 x 32", x, "average", 3, repeats = 1)
cluster("1e5 x 32", x, "complete", target = 3, repeats = 1)
