# Single-cell RNA-seq: log-normalise, pick variable genes, PCA, k-means, and Wilcoxon marker tests.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(301)
n_cells <- round(3000 * max(size, size^1.4))
n_genes <- 4000
type <- sample(8, n_cells, replace = TRUE, prob = c(30, 20, 15, 12, 10, 6, 4, 3))
profile <- rlnorm(n_genes, -1.5, 1.3) *
  exp(matrix(rnorm(n_genes * 8, 0, 1.3) * (runif(n_genes * 8) < 0.08), n_genes))
depth <- rlnorm(n_cells, 0, 0.35)
counts <- matrix(
  rnbinom(n_genes * n_cells, mu = sweep(profile[, type], 2, depth, "*"), size = 3),
  n_genes,
  dimnames = list(paste0("gene", 1:n_genes), paste0("cell", 1:n_cells))
)
# --- analysis ---
detected <- colSums(counts > 0)
counts <- counts[rowSums(counts > 0) >= 10, detected > quantile(detected, 0.02)]
logexpr <- log1p(t(t(counts) / colSums(counts)) * 1e4)
gene_mean <- rowMeans(logexpr)
gene_var <- apply(logexpr, 1, var)
trend <- loess(gene_var ~ gene_mean, span = 0.3)
hvg <- names(sort(gene_var - fitted(trend), decreasing = TRUE))[1:1000]
scaled <- scale(t(logexpr[hvg, ]))
scaled[scaled > 10] <- 10
pca <- prcomp(scaled, rank. = 30)
km <- kmeans(pca$x[, 1:20], centers = 8, nstart = 25, iter.max = 50)
sil <- cluster::silhouette(km$cluster, dist(pca$x[, 1:20]))
markers <- lapply(order(km$size, decreasing = TRUE), function(k) {
  inside <- km$cluster == k
  lfc <- rowMeans(logexpr[hvg, inside]) - rowMeans(logexpr[hvg, !inside])
  up <- names(which(lfc > 0.25))
  p <- apply(logexpr[up, , drop = FALSE], 1, function(x) {
    wilcox.test(x[inside], x[!inside], exact = FALSE)$p.value
  })
  p.adjust(p, "bonferroni", n = nrow(logexpr))
})
result <- list(
  variance_explained = summary(pca)$importance[2, 1:10],
  cluster_sizes = sort(km$size, decreasing = TRUE),
  silhouette = mean(sil[, "sil_width"]),
  n_markers = sapply(markers, function(p) sum(p < 0.05))
)
