# Catches a transform or a term whose result in one row depends on other rows, by its behaviour.
#
# Code that treats each row by itself gives the same rows however they are grouped. So chunks gather
# in windows, and each window is computed again: backwards, and after a `company` of rows from all
# the windows before. A source that fits one window is also computed on all its rows at once. At the
# end the company is computed in small groups, and among twins of its rows.

# Tests set `rows` to a small number.
trial_limits <- list2env(list(rows = 2^18, cells = 2^23))

# Trials hold the `inputs` and `outputs` of the open window's chunks. They count the `windows`,
# and gather the `orders` of the levels of terms.
new_trials <- function() list2env(list(windows = 0, orders = list()))

# The part of a blueprint that trials compute, or NULL if it runs none of the user's code.
tried_blueprint <- function(blueprint, scope) {
  blueprint$expressions <- Filter(Negate(is.null), blueprint$expressions[!is_column(blueprint)])
  if (is.null(scope$roots$transform)) {
    used <- c(blueprint$columns[1], free_names(blueprint$expressions))
    blueprint$columns <- intersect(blueprint$columns, used)
    blueprint <- if (length(blueprint$expressions)) blueprint
  }
  blueprint
}

trial_output <- function(tried, forged) {
  is_tried <- names(forged$values) %in% names(tried$expressions)
  c(forged$columns[tried$columns], forged$values[is_tried])
}

# The outputs of some data frames. If the code fails, or makes what the data's types cannot hold,
# they are NULL or its error. Neither the schema nor the random numbers are affected.
trial_outputs <- function(frames, tried, scope, seed = random_seed()) {
  output <- function(frame) trial_output(tried, forged(tried, scope, transformed(scope, frame)))
  keeping_seed({
    set_seed(seed)
    unless_failing(suppressWarnings(tentatively(scope$schema, lapply(frames, output))), identity)
  })
}

has_outputs <- function(found) !is.null(found) && !inherits(found, "error")

frame_rows <- function(frame, rows) new_frame(lapply(frame, rows_of, rows))

# Takes in a chunk before the user's code has it, since that may change it in place.
begin_trial <- function(trials, frame, tried, scope) {
  if (length(trials$inputs) && !identical(names(frame), names(trials$inputs[[1]]))) {
    close_window(trials, tried, scope)
  }
  trials$seed <- if (length(trials$inputs)) trials$seed else random_seed()
  rows <- nrow(frame) + sum(vapply(trials$inputs, nrow, 1))
  is_full <- rows >= min(trial_limits$rows, trial_limits$cells / ncol(frame))
  trials$inputs <- c(trials$inputs, list(if (is_full) frame else copied(frame)))
  trials$window <- if (is_full) mixed_window(trials)
}

end_trial <- function(trials, output, tried, scope) {
  trials$outputs <- c(trials$outputs, list(output))
  if (!is.null(trials$window)) close_window(trials, tried, scope)
}

# The company, and then the open window's rows backwards. Where files differ, the company lends its
# values to the columns of the same name and kind.
mixed_window <- function(trials) {
  first <- trials$inputs[[1]]
  own <- lapply(first, rows_of, rep_len(seq_len(nrow(first)), count_rows(trials$company)))
  known <- as.list(trials$company)[match(tolower(names(first)), tolower(names(trials$company)))]
  company <- Map(\(own, x) if (length(x) && kind_of(x) == kind_of(own)) x else own, own, known)
  new_frame(bind_columns(c(trials$inputs, list(company)), bind_reversed))
}

close_window <- function(trials, tried, scope, is_all = FALSE) {
  window <- trials$window %or% mixed_window(trials)
  count <- count_rows(trials$company)
  own <- function() seq(nrow(window), count + 1)
  company <- if (count) list(frame_rows(window, seq_len(count)))
  trials$company <- frame_rows(window, company_rows(window, count))
  is_first <- trials$windows == 0 && length(trials$inputs) > 1L
  whole <- if (is_first && !isTRUE(trials$is_random)) list(frame_rows(window, own()))
  found <- if (!isTRUE(trials$is_random)) {
    trial_outputs(c(list(window), company, whole), tried, scope)
  }
  if (has_outputs(found)) {
    if (length(whole)) {
      compare_outputs(found[length(found)], trials$outputs, tried)
    }
    compare_outputs(found[1], c(found[1L + seq_along(company)], trials$outputs), tried)
  } else {
    # Code that needs its rows in order, or that draws random numbers, gets them in two halves.
    halves <- split(own(), seq_along(own()) > (nrow(window) - count) %/% 4L * 2L + 1L)
    found <- trial_outputs(lapply(halves, frame_rows, frame = window), tried, scope, trials$seed)
    if (!has_outputs(found)) {
      reason <- if (!is.null(found)) paste(":", conditionMessage(found))
      abort_input("the result depends on which rows are in a chunk", reason)
    }
    compare_outputs(found, trials$outputs, tried)
  }
  # All the rows at once show the true order of levels, which must not rest on that of the chunks.
  shown <- c(if (!is_all || is_first) found, if (!is_all || !is_first) trials$outputs)
  lapply(shown, note_orders, trials)
  trials$windows <- trials$windows + 1
  trials$inputs <- trials$outputs <- trials$window <- NULL
}

note_orders <- function(output, trials) {
  orders <- lapply(Filter(is.factor, output), function(x) new_level_order(levels(x)))
  trials$orders <- merge_named(trials$orders, orders, join_level_orders)
}

# The rows with extreme or missing values, some of the `count` that were company, and some others.
company_rows <- function(window, count) {
  vectors <- Filter(function(x) is.null(dim(x)), window)
  gaps <- vapply(Filter(\(x) is.character(x) && anyNA(x), vectors), \(x) which.max(is.na(x)), 1L)
  notable <- c(gaps, checked(native_notable_rows(Filter(is_coded, vectors))))
  spread <- function(from, n, most) from + round(seq(1, n, length.out = min(n, most)))
  others <- c(spread(0, count, 384L), spread(count, nrow(window) - count, 128L))
  unique(c(utils::head(notable, 512L), others))
}

# Refuses two lists of outputs unless they have the same rows, in any order.
compare_outputs <- function(a, b, tried) {
  outputs <- lapply(list(a, b), Filter, f = count_rows)
  differing <- function(names = TRUE) {
    sums <- lapply(outputs, \(parts) Reduce(add_digests, lapply(parts, \(x) digest_rows(x[names]))))
    names <- unique(unlist(lapply(sums, names)))
    Filter(function(name) !identical(sums[[1]][[name]], sums[[2]][[name]]), names)
  }
  moved <- differing()
  all <- names(c(outputs[[1]], outputs[[2]])[1][[1]])
  if (length(moved) == 1L) {
    # The values are the same, but in other rows.
    moved <- Find(\(name) !length(differing(all != name)), all, right = TRUE) %or% all[length(all)]
    abort_dependence(moved, tried)
  }
  for (name in intersect(moved, all)) {
    values <- lapply(outputs, function(parts) unlist(lapply(parts, `[[`, name), use.names = FALSE))
    if (!is_rounding(values[[1]], values[[2]])) abort_dependence(name, tried)
  }
}

# The BLAS may round a row's result by its place.
is_rounding <- function(a, b) {
  if (!is.double(a) || !is.double(b) || length(a) != length(b) || sum(is.na(a)) != sum(is.na(b))) {
    return(FALSE)
  }
  a <- sort(a)
  b <- sort(b)
  isTRUE(all(a == b | abs(a - b) / (abs(b) + stats::median(abs(b[is.finite(b)]))) <= 1e-12))
}

abort_dependence <- function(name, tried) {
  advice <- c(
    ". Give it its constants, as in cut(x, c(0, 5, 10)) or I(x - 4.2)",
    ": `transform` gives it other values, or keeps other rows, when rows are grouped otherwise"
  )
  abort_input(
    sprintf("`%s` depends on all the rows at once, so it cannot be computed in chunks", name),
    advice[match(name %in% names(tried$expressions), c(TRUE, FALSE))],
    ". scale(), poly(), ns() and bs() get the constants of all the rows if the formula calls them",
    fields = list(column = name, is_of_all_rows = TRUE)
  )
}

# Tries together what several partitions have left. Returns the orders of the levels of terms.
finish_trials <- function(each, tried, scope) {
  trials <- new_trials()
  is_random <- any(unlist(lapply(each, `[[`, "is_random")))
  for (one in each) {
    trials$orders <- merge_named(trials$orders, one$orders, join_level_orders)
    trials$windows <- trials$windows + one$windows
    alone <- if (length(one$company)) trial_outputs(list(copied(one$company)), tried, scope)
    if (has_outputs(alone) && !is_random) {
      one[c("inputs", "outputs")] <- list(list(one$company), alone)
    }
    for (k in seq_along(one$inputs)) {
      begin_trial(trials, one$inputs[[k]], tried, scope)
      end_trial(trials, one$outputs[[k]], tried, scope)
    }
  }
  is_all <- trials$windows == 0
  if (length(trials$inputs)) {
    close_window(trials, tried, scope, is_all)
  }
  if (length(trials$company) && !is_random) {
    try_groups(trials$company, tried, scope)
  }
  example <- if (!is_all) example_rows(scope$schema)
  if (length(example)) {
    note_orders(suppressWarnings(chunk_values(tried, scope, example, count_rows(example))), trials)
  }
  trials$orders
}

# The data does not have these groups of rows, so the code may fail on them.
try_groups <- function(company, tried, scope) {
  rows <- seq_len(nrow(company))
  few <- utils::head(rows, 24L)
  groups <- list(split(few, (few - 1L) %/% 3L), split(rows, rows > length(rows) / 3))
  groups <- lapply(groups, lapply, frame_rows, frame = company)
  # Rows that share an identifier may lie far apart, so each gets a twin with other values.
  turned <- function(x, by) rows_of(x, (rows + by - 2L) %% length(rows) + 1L)
  twins <- list(new_frame(Map(turned, company, seq_along(company))), company, company)
  for (parts in c(groups, list(twins))) {
    whole <- new_frame(bind_columns(parts))
    found <- trial_outputs(lapply(c(list(whole), parts), copied), tried, scope)
    if (has_outputs(found)) compare_outputs(found[1], found[-1], tried)
  }
}
