# Catches an expression whose value in a row depends on other rows, as poly() and scale() do.
#
# Rows gather in windows of a fixed length, whatever the chunks. Every row must get the value that
# it had in its chunk when the expression is computed on its whole window, after the end of the
# window before, and on half a window backwards. A source that fits one window is thus compared with
# the computation on all its rows at once.
#
# A batch has the `columns` of some rows and the `values` that the expressions had there.

# Tests set `rows` to a small number.
watch_limits <- list2env(list(rows = 2^18))

new_watch <- function() list(batches = list(), chunks = 0, orders = list())

batch_rows <- function(batch) NROW(batch$values[[1]])

batch_part <- function(batch, rows) lapply(batch, lapply, rows_of, rows)

bind_batches <- function(batches, schema) {
  bound <- function(part) bind_columns(lapply(batches, `[[`, part))
  columns <- if (length(batches[[1]]$columns)) bound("columns")
  list(columns = in_data_types(columns, schema), values = bound("values"))
}

comparable <- function(x) if (is.factor(x)) as.character(x) else unname(unclass(x))

is_same_values <- function(a, b) {
  if (!identical(which(is.na(a)), which(is.na(b))) || length(a) != length(b)) {
    return(FALSE)
  }
  differs <- which(a != b)
  if (!length(differs) || !is.numeric(a) || !is.numeric(b)) {
    return(!length(differs))
  }
  usual <- stats::median(abs(b[is.finite(b)]))
  isTRUE(all(abs(a[differs] - b[differs]) / (abs(b[differs]) + usual) <= 1e-12))
}

abort_row_dependence <- function(name) {
  abort_input(
    "`",
    name,
    "` depends on all the rows at once, so it cannot be computed in chunks. ",
    "Give it its constants, as in cut(x, c(0, 5, 10)) or I(x - 4.2). ",
    "Those of scale(), poly(), ns() and bs() are found for you, if the formula itself calls them"
  )
}

# Computes the expressions on a batch, and compares the `rows` given, or all. A `trial` is company
# that the data does not have, so an expression may fail in it.
compare_batch <- function(watch, model, schema, batch, is_trial, rows = NULL) {
  names <- names(batch$values)
  # Trials must not add to the schema what no row has.
  scratch <- list2env(list(types = schema$types, fixed = schema$fixed, outdated = Inf))
  for (name in if (is_trial) names(Filter(is.call, model$expressions[names])) else names) {
    value <- unless_failing(
      suppressWarnings(expression_value(model, scratch, name, batch$columns, batch_rows(batch))),
      function(error) if (!is_trial) abort_row_dependence(name)
    )
    part <- function(x) if (is.null(rows)) x else rows_of(x, rows)
    if (!is.null(value) && !is_same_values(part(comparable(value)), part(batch$values[[name]]))) {
      abort_row_dependence(name)
    }
    if (is.factor(value) && is.null(rows)) {
      watch$orders[[name]] <- join_level_orders(
        watch$orders[[name]],
        new_level_order(levels(value))
      )
    }
  }
  watch
}

check_window <- function(watch, model, schema, window) {
  n <- batch_rows(window)
  whole <- if (is.null(watch$end)) window else bind_batches(list(watch$end, window), schema)
  watch <- compare_batch(watch, model, schema, whole, FALSE)
  # If this window is the whole source, it shows the true order of levels. That must not rest on the
  # order of the chunks, which workers change.
  if (is.null(watch$end)) {
    backwards <- if (watch$chunks > 1) {
      compare_batch(watch, model, schema, batch_part(window, n:1), TRUE)
    }
    watch$whole_orders <- (backwards %or% watch)$orders
  } else {
    watch$whole_orders <- NULL
  }
  singles <- as.list(unique(round(seq(1, n, length.out = 8))))
  for (rows in c(if (n > 1L) list(n:(n %/% 2L + 1L), (n %/% 2L):1L), singles)) {
    watch <- compare_batch(watch, model, schema, batch_part(window, rows), TRUE)
  }
  if (is.null(watch$end)) {
    # Rows that share an identifier may lie far apart, so each gets twins with other values.
    twins <- window
    turned <- function(x, by) rows_of(x, (seq_len(n) + by - 2L) %% n + 1L)
    twins$columns[] <- Map(turned, window$columns, seq_along(window$columns))
    among <- bind_batches(list(twins, window, twins), schema)
    watch <- compare_batch(watch, model, schema, among, TRUE, n + seq_len(n))
  }
  watch$end <- batch_part(window, seq(to = n, length.out = ceiling(n / 64)))
  watch
}

# Checks each whole window that has gathered, or with `to_end` every row.
check_windows <- function(watch, model, schema, to_end = FALSE) {
  n <- sum(vapply(watch$batches, batch_rows, 1))
  if (n == 0 || (n < watch_limits$rows && !to_end)) {
    return(watch)
  }
  rows <- bind_batches(watch$batches, schema)
  watch$batches <- list()
  for (start in seq(1, n, by = watch_limits$rows)) {
    window <- batch_part(rows, start:min(n, start + watch_limits$rows - 1))
    if (to_end || batch_rows(window) == watch_limits$rows) {
      watch <- check_window(watch, model, schema, window)
    } else {
      watch$batches <- list(window)
    }
  }
  watch
}

watch_chunk <- function(watch, model, schema, columns, values) {
  names <- intersect(model$watched, names(values))
  watch$chunks <- watch$chunks + 1
  if (!length(names)) {
    return(watch)
  }
  used <- intersect(names(columns), free_names(model$expressions[names]))
  batch <- list(columns = columns[used], values = lapply(values[names], comparable))
  watch$batches[[length(watch$batches) + 1L]] <- batch
  check_windows(watch, model, schema)
}

# Checks what the shares' watches have left, together. Returns the orders of the factors' levels.
finish_watches <- function(watches, model, schema) {
  watch <- new_watch()
  for (one in watches) {
    watch$batches <- c(watch$batches, if (!is.null(one$end)) list(one$end), one$batches)
    watch$chunks <- watch$chunks + one$chunks
    watch$orders[names(one$orders)] <- Map(
      join_level_orders,
      watch$orders[names(one$orders)],
      one$orders
    )
  }
  watch <- check_windows(watch, model, schema, TRUE)
  is_whole <- all(vapply(watches, function(one) is.null(one$end), NA))
  (if (is_whole) watch$whole_orders) %or% watch$orders
}
