linkages <- c(
  "ward.D",
  "ward.D2",
  "single",
  "complete",
  "average",
  "mcquitty",
  "median",
  "centroid",
  "flexible",
  "flexible group"
)

#' Hierarchical clustering
#'
#' `gpuHclust()` equals [hclust()]: the same merges and order, ties included,
#' with no limit of 65,536 rows. `gpuDistClust()` equals `hclust(dist())` and
#' keeps the distances out of R's memory.
#'
#' Heights never decrease, except for `"median"` and `"centroid"`: a dip caused
#' by rounding is levelled.
#'
#' @section Without a distance matrix:
#' The distances of `n` rows take `4 * n^2` bytes. If they do not fit,
#' `gpuDistClust()` does without them, for any `distmethod` and for `"single"`,
#' `"complete"`, `"average"`, `"mcquitty"`, `"ward.D"` and `"ward.D2"`. Above
#' 65,536 rows it always does so for `"single"`, and for `"ward.D2"` on Euclidean
#' distances of complete data. The other linkages need the matrix.
#'
#' These trees are exact, in float64. Without ties they are the trees that the
#' matrix gives. With ties each merge is still of a closest pair, and the tree
#' is repeatable and the same on both devices, but it may break the ties
#' otherwise than `hclust()`. To avoid that, tied data whose matrix fits the host
#' but not the GPU is clustered on the CPU, except by the two linkages just named.
#'
#' @param distances An object of class `dist`.
#' @param method,clustmethod A method of [hclust()], or the start of one.
#'   `"ward"` means `"ward.D"` and `"wpgma"` means `"mcquitty"`. `"flexible"`
#'   joins clusters i and j at `(1 - beta) * m + beta * d(i, j)` from a third,
#'   where `m` is the mean of their distances to it; `"flexible group"` weights
#'   that mean by size.
#' @param members The number of observations behind each row, or `NULL`.
#' @param beta The weight in the flexible methods, from -1 up to but not 1.
#' @param distmethod A method of [gpuDist()].
#' @param useSingle Whether to keep the distances in float32, which halves
#'   their memory. Nearly equal distances may then merge in another order.
#' @inheritParams gpuDist
#' @return An object of class `hclust`.
#' @examples
#' tree <- gpuDistClust(scale(USArrests), clustmethod = "average")
#' table(cutree(tree, k = 4))
#' plot(gpuHclust(eurodist, "ward.D2"))
#' @export
gpuHclust <- function(
  distances,
  method = "complete",
  members = NULL,
  beta = 0.5,
  useSingle = FALSE
) {
  entry_point({
    linkage <- match_linkage(method, "method")
    n <- distance_rows(distances)
    labels <- attr(distances, "Labels")
    members <- check_members(members, n)
    single <- allows_single(useSingle)
    tree <- checked(native_hclust(distances, members, linkage, check_beta(beta), single), labels)
    new_hclust(tree, labels, linkage, match.call(), attr(distances, "method"))
  })
}

#' @rdname gpuHclust
#' @export
gpuDistClust <- function(
  points,
  distmethod = "euclidean",
  clustmethod = "complete",
  p = 2,
  beta = 0.5,
  useSingle = FALSE
) {
  entry_point(dist_clust(points, distmethod, clustmethod, p, beta, useSingle, match.call()))
}

most_hclust_rows <- 65536L

# Up to `most_matrix_rows`, ties are broken as hclust() breaks them if the distances fit in memory.
# With NULL, they must fit. With zero, no linkage that can do without their matrix makes it.
dist_clust <- function(
  points,
  distmethod,
  clustmethod,
  p = 2,
  beta = 0.5,
  single = FALSE,
  call = NULL,
  most_matrix_rows = most_hclust_rows
) {
  points <- as_number_matrix(points, "points")
  metric <- match_metric(distmethod, "distmethod", points)
  linkage <- match_linkage(clustmethod, "clustmethod")
  if (nrow(points) < 2L) {
    abort_argument("points", "must have at least two rows to cluster")
  }
  p <- check_power(p, metric)
  single <- allows_single(single, points)
  tree <- native_dist_clust(points, metric, p, linkage, check_beta(beta), single, most_matrix_rows)
  new_hclust(checked(tree, rownames(points)), rownames(points), linkage, call, metric)
}

new_hclust <- function(tree, labels, linkage, call, metric) {
  described <- list(labels = labels, method = linkage, call = call, dist.method = metric)
  `class<-`(c(tree, described), "hclust")
}

match_linkage <- function(method, name) {
  aliases <- c(ward = "ward.D", war = "ward.D", wa = "ward.D", wpgma = "mcquitty")
  match_choice(method, name, linkages, aliases)
}

check_beta <- function(beta) {
  check_number(beta, "beta", beta >= -1 && beta < 1, "at least -1 and under 1")
}

distance_rows <- function(distances) {
  n <- attr(distances, "Size")
  if (!is_number_storage(distances) || is.null(n)) {
    abort_argument("distances", "must be a dist object. To cluster points, use gpuDistClust()")
  }
  if (is_encoded(distances)) {
    abort_argument("distances", "must be ordinary numbers, not of class integer64")
  }
  n <- check_count(n, "attr(distances, \"Size\")", 0L)
  if (n < 2L) {
    abort_argument("distances", "must be of at least two rows to cluster")
  }
  if (length(distances) != n * (n - 1) / 2) {
    has <- sprintf("`distances` has %.0f values", length(distances))
    abort_input(has, ", which does not suit its ", n, " rows")
  }
  n
}

check_members <- function(members, n) {
  if (is.null(members)) {
    return(rep(1, n))
  }
  members <- decoded(members)
  if (!is.numeric(members) || length(members) != n || !all(is.finite(members) & members > 0)) {
    abort_argument("members", "must be ", n, " positive numbers, one for each row")
  }
  as.double(members)
}
