# Boosted trees as a fit stores them, with thresholds, and as the native code has them, with bins.
# See src/rust/src/boost.rs.

stored_trees <- function(nodes, bins) {
  is_split <- nodes$left > 0L
  has_levels <- nodes$counts > 0L
  of_splits <- function(x, which = is_split) replace(x, !which, NA)
  predictor <- of_splits(nodes$predictor)
  thresholds <- lapply(bins$cuts, function(cuts) c(-Inf, cuts))
  places <- cumsum(c(1, lengths(thresholds)))[predictor] + nodes$bin
  levels <- vector("list", length(is_split))
  levels[has_levels] <- split(nodes$levels, rep(which(has_levels), nodes$counts[has_levels]))
  list2DF(list(
    round = rep(seq_along(nodes$sizes), nodes$sizes),
    predictor = predictor,
    threshold = of_splits(unlist(thresholds)[places], !has_levels),
    levels = levels,
    missing_right = of_splits(nodes$missing_right > 0L),
    left = of_splits(nodes$left),
    gain = of_splits(nodes$gain),
    cover = nodes$cover,
    value = nodes$value
  ))
}

# The trees of a fit's first rounds.
first_trees <- function(fit, nrounds) {
  if (!inherits(fit, "gpuBoost")) {
    abort_argument("fit", "must come from gpuBoost()")
  }
  fit <- upgraded(fit)
  expected <- sprintf("a whole number from 1 to %d, the rounds that the fit has", fit$nrounds)
  check_number(nrounds, "nrounds", nrounds %in% seq_len(fit$nrounds), expected)
  if (nrounds == fit$nrounds) fit$trees else fit$trees[fit$trees$round <= nrounds, ]
}

# The `nodes` of some trees, and the `bins` of the thresholds that they use.
native_trees <- function(fit, trees) {
  count <- nrow(fit$predictors)
  cut <- which(trees$threshold > -Inf)
  users <- unname(split(cut, factor(trees$predictor[cut], seq_len(count))))
  cuts <- lapply(users, function(nodes) sort(unique(trees$threshold[nodes])))
  bin <- integer(nrow(trees))
  bin[unlist(users)] <- unlist(Map(\(nodes, cuts) match(trees$threshold[nodes], cuts), users, cuts))
  whole <- function(x) as.integer(replace(x, is.na(x), 0L))
  nodes <- c(
    lapply(trees[c("predictor", "left", "missing_right")], whole),
    list(sizes = tabulate(trees$round), bin = bin, value = as.double(trees$value)),
    list(counts = lengths(trees$levels), levels = as.integer(unlist(trees$levels)))
  )
  list(nodes = nodes, bins = new_bins(fit, cuts, rep(TRUE, count)))
}

# The predictions of native trees for a table of codes, on the scale of the link.
tree_sums <- function(fit, native, table, offset) {
  sample <- list(table = table, bins = native$bins, offset = as.double(offset))
  checked(native_boost_predict(sample, fit$intercept, native$nodes))
}
