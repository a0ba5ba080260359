# Covariances of a fit in chunks that allow for unequal variances or for clusters. They are those of
# the sandwich package, small-sample factors included.

# The covariance of the coefficients that are not aliased. Its attribute `label` tells its kind.
robust_covariance <- function(fit, type, cluster) {
  if (!is.null(type)) {
    type <- match_choice(type, "type", paste0("HC", 0:3), c(HC = "HC0"))
  }
  labels <- if (!is.null(cluster)) cluster_expressions(cluster, type)
  need_source(fit, "a robust covariance")
  kept <- !is.na(fit$coefficients)
  map <- design_map(fit)
  # sandwich counts the rows of zero weight in the meat, but not in the bread.
  bread <- map[, kept, drop = FALSE] %*% fit$cov.unscaled[kept, kept] * (fit$nobs / fit$rows)
  colnames(bread) <- names(which(kept))
  n <- fit$rows
  if (is.null(cluster)) {
    found <- crossprod(mapped_factor(score_factor(fit, map, type), bread))
    return(structure(found * if (type == "HC1") n / (n - fit$rank) else 1, label = type))
  }
  type <- type %or% if (is_linear(fit)) "HC1" else "HC0"
  ways <- cluster_factors(fit, map, labels)
  # Pairs of rows that share both labels would otherwise count twice.
  term <- function(way, sign) {
    sign * way$count / (way$count - 1) * crossprod(mapped_factor(way$r, bread))
  }
  found <- Reduce(`+`, Map(term, ways, c(1, 1, -1)[seq_along(ways)]))
  counts <- format_count(vapply(ways[seq_along(labels)], `[[`, 1, "count"))
  by <- paste0(vapply(labels, deparse1, ""), " (", counts, " clusters)", collapse = " and ")
  label <- paste0(type, ", clustered by ", by)
  structure(found * if (type == "HC1") (n - 1) / (n - fit$rank) else 1, label = label)
}

# A factor of the scores. HC2 and HC3 first divide each by a power of one less its leverage.
score_factor <- function(fit, map, type) {
  power <- c(HC0 = 0, HC1 = 0, HC2 = 0.5, HC3 = 1)[[type]]
  basis <- if (power > 0 && fit$rank > 0L) {
    map[, !is.na(fit$coefficients), drop = FALSE] %*% covariance_root(fit, map)
  }
  totals <- fold_scores(fit, map, add_score_factor, basis, power)$totals
  total <- merge_totals(totals, merge_passes)
  if (total$sums > 0) {
    count <- format_count(total$sums)
    warn(type, " is unstable here, as ", count, " of the rows have a leverage of nearly one")
  }
  stacked_pieces(total$pieces)
}

# `basis` makes the weighted columns orthonormal. The total's `sums` counts leverages of nearly one.
add_score_factor <- function(total, scored, basis, power) {
  if (is.null(scored$design)) {
    return(total)
  }
  room <- 1
  if (!is.null(basis)) {
    squares <- checked(native_row_squares(scored$design, basis, rep(1, ncol(basis))))
    room <- 1 - squares * (scored$weights %or% 1)
    scored$multipliers <- scored$multipliers / room^power
  }
  own <- list(
    sums = sum(room < sqrt(.Machine$double.eps)),
    pieces = list(rows_factor(scored$design, NULL, scored$multipliers))
  )
  merge_either(total, own, merge_passes)
}
