# Points of several kinds, most of which have tied distances or duplicates.
random_points <- function(n, p, kind = sample(c("normal", "tenths", "grid", "copies", "far"), 1)) {
  x <- gaussian_matrix(n, p) + 2 * gaussian_matrix(4, p)[sample(4, n, TRUE), ]
  switch(
    kind,
    normal = x,
    tenths = round(x, 1),
    grid = round(x),
    copies = x[sample(ceiling(n / 3), n, TRUE), , drop = FALSE],
    far = x + 1e6 * (seq_len(n) %% 2)
  )
}

# What gpuKnn() is to give, from all distances.
sorted_neighbours <- function(data, query, k, method = "euclidean") {
  n <- nrow(data)
  all <- unname(as.matrix(stats::dist(rbind(data, query), method)))
  diag(all) <- Inf
  all <- all[if (is.null(query)) TRUE else -seq_len(n), seq_len(n), drop = FALSE]
  index <- matrix(apply(all, 1, order), ncol = n, byrow = TRUE)[, seq_len(k), drop = FALSE]
  list(nn.index = index, nn.dist = matrix(all[cbind(c(row(index)), c(index))], ncol = k))
}

# The value, the warnings and the generator's state after a call.
with_generator <- function(call, env = parent.frame()) {
  call <- bquote(list(.(call), stats::runif(1)))
  all_of(call, env)
}
