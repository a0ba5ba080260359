# kmeans(), silhouettes and other packages' searches for neighbours under useGpu().

# Evaluates `expr`. If that does not end, the generator is put back for R's own code.
# attempt() cannot do that, as the user's promises may draw within it, and are not evaluated again.
drawing_or_not <- function(expr) {
  seed <- random_seed()
  on.exit(set_seed(seed))
  value <- expr
  seed <- random_seed()
  value
}

kmeans_as_asked <- function(
  x,
  centers,
  iter.max = 10L,
  nstart = 1L,
  algorithm = "H",
  trace = FALSE
) {
  if (!isFALSE(trace)) {
    decline("its steps are traced")
  }
  drawing_or_not(gpuKmeans(x, centers, iter.max, nstart, algorithm))
}

# Other packages match columns by their places, and take nothing but numbers.
bare_points <- function(x) {
  x <- as.matrix(x)
  if (!is.numeric(x)) {
    decline("the points are not numbers")
  }
  unname(x)
}

# The neighbours as another package's tree lists them. `ask(queries)` is its own search, for the
# queries with neighbours so nearly tied that the tree's layout decides their order.
tree_neighbours <- function(data, query, k, ask) {
  wanted <- seq_len(check_count(k, "k"))
  search <- function(query) {
    found <- gpuKnn(data, query, max(k, min(k + 1, nrow(data))))
    is_tied <- logical(nrow(query))
    for (rank in seq_len(ncol(found$nn.dist))[-1L]) {
      is_tied <- is_tied | found$nn.dist[, rank] <= found$nn.dist[, rank - 1L] * (1 + 1e-12)
    }
    list(found = lapply(found, function(values) values[, wanted, drop = FALSE]), is_tied = is_tied)
  }
  # A sample spares the search where the tree would have to repeat most of it.
  check_not_empty(query, "query")
  if (mean(search(query[seq(1, nrow(query), length.out = 16), , drop = FALSE])$is_tied) > 0.5) {
    decline("most neighbours are tied")
  }
  all <- search(query)
  if (!any(all$is_tied)) {
    return(all$found)
  }
  with_theirs <- function(ours, theirs) `[<-`(ours, all$is_tied, , theirs)
  Map(with_theirs, all$found, ask(query[all$is_tied, , drop = FALSE]))
}

fnn_neighbours <- function(data, query, k = 10, algorithm = "kd_tree") {
  # The cover tree works in float32, and "CR" has another distance.
  if (!algorithm[1L] %in% c("kd_tree", "brute") || !length(algorithm) %in% c(1L, 4L)) {
    decline("the algorithm is another")
  }
  data <- bare_points(data)
  if (!missing(query)) {
    ask <- function(queries) FNN::get.knnx(data, queries, k, algorithm)
    return(tree_neighbours(data, bare_points(query), k, ask))
  }
  # The tree drops the first that it finds, which may be a row's duplicate.
  found <- tree_neighbours(data, data, check_count(k, "k") + 1L, function(queries) {
    if (algorithm[1L] == "brute") {
      decline("some neighbours are tied")
    }
    FNN::get.knnx(data, queries, k + 1L)
  })
  lapply(found, function(values) values[, -1L, drop = FALSE])
}

rann_neighbours <- function(
  data,
  query = data,
  k = min(10, nrow(data)),
  treetype = "kd",
  searchtype = "standard",
  radius = 0,
  eps = 0
) {
  is_exact <- searchtype[1L] %in% c("standard", "priority") && identical(eps + 0, 0)
  if (!is_exact || !isTRUE(treetype %in% c("kd", "bd")) || !is.numeric(radius)) {
    decline("the search is approximate or within a radius")
  }
  points <- bare_points(data)
  ask <- function(queries) RANN::nn2(points, queries, k, treetype, searchtype)
  stats::setNames(tree_neighbours(points, bare_points(query), k, ask), c("nn.idx", "nn.dists"))
}

# class takes squared distances within this share of the k-th for tied with it.
class_fuzz <- 1e-4

# For each query, the `votes` of the classes, and whether it is `open`: whether those depend on the
# order in which class meets the rows, or on its draws.
neighbour_votes <- function(train, test, cl, k, counts_ties) {
  # class is sure to keep one less than twice k.
  found <- gpuKnn(train, test, if (counts_ties) min(2 * k, k + 4) else k + 1)
  squares <- found$nn.dist^2
  is_within <- function(share) squares <= squares[, k] * (1 + share * class_fuzz)
  voting <- is_within(1.0001)
  is_open <- voting[, ncol(voting)] | rowSums(voting) != rowSums(is_within(0.9999))
  if (!counts_ties && k > 1) {
    is_open <- is_open | squares[, k - 1] >= squares[, k] * (1 - 1.0001 * class_fuzz)
  }
  cells <- (row(voting)[voting] - 1L) * nlevels(cl) + unclass(cl)[found$nn.index[voting]]
  votes <- matrix(tabulate(cells, nlevels(cl) * nrow(voting)), nlevels(cl))
  list(votes = votes, open = which(is_open))
}

# Elects a class for each column of `votes`, or 0. Classes are taken in turn, and one that equals
# the best so far is drawn against it. `ask(query)` answers an open query, and may draw too.
elect_classes <- function(votes, open, k, l, ask) {
  total <- colSums(votes)
  most <- if (l > 0) l - 1 + total - k else numeric(ncol(votes))
  leads <- ties <- array(FALSE, dim(votes))
  for (class in seq_len(nrow(votes))) {
    leads[class, ] <- votes[class, ] > most
    ties[class, ] <- votes[class, ] == most & votes[class, ] >= l
    most <- pmax(most, votes[class, ])
  }
  ties[, open] <- FALSE
  counts <- diff(c(0, cumsum(colSums(ties))[c(open, ncol(votes))]))
  turns <- lapply(seq_along(counts), function(turn) {
    list(draws = stats::runif(counts[turn]), answer = if (turn <= length(open)) ask(open[turn]))
  })
  draws <- array(1, dim(votes))
  draws[ties] <- unlist(lapply(turns, `[[`, "draws"))
  winners <- integer(ncol(votes))
  equals <- rep(1, ncol(votes))
  for (class in seq_len(nrow(votes))) {
    equals <- replace(equals + ties[class, ], leads[class, ], 1)
    winners[leads[class, ] | (ties[class, ] & equals * draws[class, ] < 1)] <- class
  }
  answers <- lapply(turns[seq_along(open)], `[[`, "answer")
  winners[open] <- vapply(answers, as.integer, 0L)
  list(winners = winners, shares = replace(most / total, open, vapply(answers, attr, 0, "prob")))
}

# Without `test`, each row is classified by the others.
class_neighbours <- function(train, test = NULL, cl, k = 1, l = 0, prob = FALSE, use.all = TRUE) {
  train <- bare_points(train)
  test <- if (!is.null(test)) bare_points(if (is.null(dim(test))) t(test) else test)
  cl <- as.factor(cl)
  # class counts up to the last level that is used.
  sizes <- tabulate(cl)
  is_usual <- !anyNA(cl) && length(cl) == nrow(train) && sizes[length(sizes)] > is.null(test)
  queries <- nrow(test %or% train)
  if (!is_usual || !queries || queries * as.double(length(sizes)) > 1e8) {
    decline("the classes are missing or too many")
  }
  codes <- factor(unclass(cl), seq_along(sizes))
  k <- check_count(k, "k")
  found <- neighbour_votes(train, test, codes, k, check_flag(use.all, "use.all"))
  if (length(found$open) > queries / 20) {
    decline("many neighbours are tied")
  }
  ask <- function(query) {
    others <- if (is.null(test)) -query else TRUE
    point <- (test %or% train)[query, , drop = FALSE]
    class::knn(train[others, , drop = FALSE], point, codes[others], k, l, TRUE, use.all)
  }
  prob <- check_flag(prob, "prob")
  elected <- drawing_or_not(elect_classes(found$votes, found$open, k, check_count(l, "l", 0L), ask))
  result <- factor(elected$winners, seq_len(nlevels(cl)), levels(cl))
  `attr<-`(result, "prob", if (prob) elected$shares)
}

# cluster's own code checks the arguments and builds the object around one call of C.
silhouette_locals <- function(frame) {
  forget_locals_on_exit(frame, parent.env(frame))
  widths <- function() {
    if (!is.double(frame$dist) || !is_finite_throughout(frame$dist)) {
      decline("the distances are not finite doubles")
    }
    checked(native_silhouette(frame$dist, frame$x, frame$k))
  }
  list(.C = function(...) package_attempt(frame)(widths(), frame$n^2 * 10) %or% .C(...))
}

neighbour_replacements <- function() {
  searching <- function(name, unless, data, query, ours, classes = NULL, ...) {
    pairs <- bquote(as.double(NROW(.(as.name(data)))) * NROW(.(as.name(query))))
    is_large <- bquote(NROW(.(as.name(query))) >= 100 && .(pairs) >= 4e6)
    replacement(name, "[gpuKnn()]", unless, is_large, ours, c(table_classes, classes), ...)
  }
  trees <- "many tied neighbours, and searches that are not exact and Euclidean"
  votes <- "many tied neighbours"
  factors <- c("factor", "ordered")
  list(
    replacement(
      "kmeans",
      "[gpuKmeans()]",
      "`trace`",
      quote(NROW(x) >= 200 && NROW(x) * as.double(NCOL(x)) >= 1e4),
      kmeans_as_asked,
      table_classes
    ),
    searching("get.knn", trees, "data", "data", fnn_neighbours),
    searching("get.knnx", trees, "data", "query", fnn_neighbours),
    searching("nn2", trees, "data", "query", rann_neighbours),
    searching("knn", votes, "train", "test", class_neighbours, factors, package = "class"),
    searching("knn.cv", votes, "train", "train", class_neighbours, factors, package = "class"),
    replacement(
      "silhouette.default",
      "threads",
      "`dmatrix`",
      quote(!missing(dist) && length(dist) >= 1e5),
      prepare = silhouette_locals,
      has_device = FALSE
    )
  )
}
