# What the two groups that cluster have in common.

# Trees too large for base R are checked where two points merge: at their own distance. Ward's
# squared heights must also add up to twice the sum of squares about the mean.
is_tree_of <- function(x) {
  function(tree) {
    first <- which(tree$merge[, 2] < 0)
    side <- function(k) x[-tree$merge[first, k], , drop = FALSE]
    gaps <- sqrt(rowSums((side(1) - side(2))^2))
    agrees(tree$height[first], gaps, 1e-12) &&
      !anyDuplicated(tree$order) &&
      (tree$method != "ward.D2" || agrees(sum(tree$height^2), 2 * sum(scale(x, scale = FALSE)^2)))
  }
}

cluster <- function(label, x, method, ...) {
  force(x)
  measure(
    paste0("dist+hclust ", label, ", ", method),
    function() gpuDistClust(x, clustmethod = method),
    is_tree_of(x),
    ...
  )
}

# Each hard shape is given five times the Gaussian case of its size.
with_hard_shapes <- function(label, x, methods, target, ...) {
  n <- nrow(x)
  shapes <- list(
    duplicates = x[sample(n / 100, n, TRUE), ],
    grid = cbind(arrayInd(seq_len(n), rep(ceiling(n^(1 / 3)), 3)), matrix(0, n, ncol(x) - 3)),
    line = cbind(cumsum(as.double(seq_len(n))), matrix(0, n, ncol(x) - 1)),
    # Nine rows in ten make one tight cluster, and the others lie around it.
    giant = x * ifelse(runif(n) < 0.9, 0.01, 1 + rexp(n))
  )
  for (method in methods) {
    cluster(label, x, method, target = target, ...)
    gaussian <- c(results[[paste0("dist+hclust ", label, ", ", method)]]$seconds, NA)[1]
    for (shape in names(shapes)) {
      cluster(paste(label, shape), shapes[[shape]], method, target = 5 * gaussian, repeats = 0)
    }
  }
}
