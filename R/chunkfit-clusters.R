# The sums of a fit's scores in each cluster.
#
# A way of clustering is by one label, or by a pair. While a partition reads, each way has the
# native `handle` of its sums and, piece by piece, the `labels` of its clusters. Afterwards it has
# the labels whole, and the `sums`.

# The labels that a formula names, as expressions to carry.
cluster_expressions <- function(cluster, type) {
  is_formula <- inherits(cluster, "formula") && length(cluster) == 2L
  labels <- if (is_formula) term_expressions(as_input_error(stats::terms(cluster)))
  if (!length(labels) %in% 1:2) {
    abort_argument("cluster", "must be a formula of one column or two, such as ~id or ~id + year")
  }
  if (isTRUE(type %in% c("HC2", "HC3"))) {
    abort_argument("type", "must be \"HC0\" or \"HC1\" when there is a `cluster`")
  }
  stats::setNames(labels, paste("cluster =", names(labels)))
}

ways_of <- function(labels) if (length(labels) == 1L) list(1L) else list(1L, 2L, 1:2)

# For each way, the `count` of its clusters and a factor `r` of their sums.
cluster_factors <- function(fit, map, labels) {
  totals <- fold_scores(fit, map, add_cluster_sums, carried = labels, finish = finish_ways)$totals
  ways <- ways_of(labels)
  lapply(seq_along(ways), function(k) {
    parts <- Filter(Negate(is.null), lapply(totals, function(total) total$ways[k][[1]]))
    sums <- if (length(parts) == 1L) parts[[1]]$sums else merged_sums(parts)
    # sandwich counts a factor's levels, used or not.
    levels <- if (k <= length(labels)) unique(unlist(lapply(totals, \(total) total$levels[[k]])))
    count <- as.double(max(nrow(sums), length(levels)))
    if (nrow(sums) < 2L) {
      abort_input("`", names(labels)[k], "` has only one cluster")
    }
    list(count = count, r = `colnames<-`(rows_factor(sums), rownames(map)))
  })
}

new_way <- function(width) list(handle = checked(native_groups_open(width)), labels = list())

# `labels` is a named list. Any label that is unsound begins a cluster, so only those are checked.
add_to_way <- function(way, labels, x, scale = NULL) {
  keys <- Map(label_keys, labels, names(labels))
  rows <- checked(native_groups_add(way$handle, keys[[1]], keys[2][[1]], x, scale))
  new <- lapply(keys, `[`, rows)
  Map(check_labels, new, names(labels), labels)
  way$labels[[length(way$labels) + 1L]] <- new
  way
}

finish_way <- function(way) {
  list(labels = bind_columns(way$labels), sums = checked(native_groups_take(way$handle)))
}

finish_ways <- function(total) `[[<-`(total, "ways", lapply(total$ways, finish_way))

merged_sums <- function(parts) {
  way <- new_way(ncol(parts[[1]]$sums))
  for (part in parts) {
    way <- add_to_way(way, part$labels, part$sums)
  }
  checked(native_groups_take(way$handle))
}

add_cluster_sums <- function(total, scored) {
  join <- function(old, new) if (identical(old, new)) old else union(old, new)
  total$levels <- Map(join, total$levels %or% scored$levels, scored$levels)
  if (!is.null(scored$design)) {
    ways <- ways_of(scored$carried)
    total$ways <- Map(
      \(way, picks) add_to_way(way, scored$carried[picks], scored$design, scored$multipliers),
      total$ways %or% lapply(ways, function(picks) new_way(ncol(scored$design))),
      ways
    )
  }
  total
}

# Labels as doubles or as text, of which equal ones have the same bits.
label_keys <- function(x, name) {
  if (NCOL(x) != 1L || !typeof(x) %in% c("character", "double", "integer", "logical")) {
    abort_input("`", name, "` must be one column of labels")
  }
  if (is.factor(x)) {
    enc2utf8(levels(x))[x]
  } else if (is.character(x)) {
    enc2utf8(x)
  } else {
    as.double(unclass(x))
  }
}

# `keys` are those of some of the `labels`.
check_labels <- function(keys, name, labels) {
  if (anyNA(keys)) {
    abort(
      "input",
      sprintf("`%s` has a missing label in a row that was fitted. ", name),
      "Give such rows a label, or fit without them",
      # In a file, a quoted NA among nothing else may yet prove to be text.
      fields = list(may_pass = is_blank(labels))
    )
  }
  if (is.double(keys) && any(abs(keys) > 2^53)) {
    abort_input(
      sprintf("`%s` has numbers too long to tell apart. ", name),
      "Read it as text, by declaring it \"character\" in `colClasses`"
    )
  }
}
