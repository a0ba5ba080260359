# Weighted co-expression network: soft threshold, topological overlap, modules, and their eigengenes
# against a trait.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(501)
n <- 200
p <- round(3500 * sqrt(size))
drivers <- matrix(rnorm(n * 12), n)
membership <- sample(12, p, replace = TRUE, prob = 12:1 + 3)
loading <- runif(p, 0.2, 0.9) * sample(c(-1, 1), p, replace = TRUE, prob = c(0.2, 0.8))
expr <- 8 +
  sweep(drivers[, membership], 2, loading, "*") +
  sweep(matrix(rnorm(n * p), n), 2, sqrt(1 - loading^2), "*")
colnames(expr) <- paste0("g", 1:p)
weight <- 30 + 3 * drivers[, 2] - 2 * drivers[, 5] + rnorm(n, 0, 3)
expr[sample(length(expr), 0.002 * length(expr))] <- NA
# --- analysis ---
similarity <- abs(cor(expr, use = "pairwise.complete.obs"))
powers <- c(2, 4, 6, 8, 10, 12)
scale_free <- sapply(powers, function(b) {
  k <- rowSums(similarity^b) - 1
  bins <- cut(k, 10)
  summary(lm(log10(as.vector(table(bins)) / p + 1e-9) ~ log10(tapply(k, bins, mean))))$r.squared
})
adjacency <- similarity^6
diag(adjacency) <- 0
k <- rowSums(adjacency)
tom <- (adjacency %*% adjacency + adjacency) / (outer(k, k, pmin) + 1 - adjacency)
diag(tom) <- 1
tree <- hclust(as.dist(1 - tom), method = "average")
module <- cutree(tree, h = 0.995)
big <- as.integer(names(which(table(module) >= 15)))
eigengenes <- sapply(big, function(m) {
  x <- scale(expr[, module == m])
  x[is.na(x)] <- 0
  svd(x, nu = 1, nv = 0)$u
})
trait <- apply(eigengenes, 2, function(e) cor.test(e, weight)$p.value)
kme <- abs(cor(expr, eigengenes, use = "p"))
result <- list(
  scale_free_r2 = scale_free,
  mean_connectivity = mean(k),
  module_sizes = sort(as.vector(table(module[module %in% big]))),
  trait_log10p = sort(log10(trait)),
  hub_kme = sort(apply(kme, 2, max))
)
