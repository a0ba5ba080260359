# Where a partition keeps its chunks between iterations: on the GPU while there is room, then in
# memory up to a quarter of what was free, then in temporary files.

# Tests set `host` to a number of bytes.
store_limits <- new.env(parent = emptyenv())

# A partition that hands its chunks over leaves them in files, if it can see the folder for them.
# Any other keeps at `most` so many bytes in memory.
new_store <- function(partition, most = Inf) {
  free <- checked(native_settings())$free
  hands_over <- isTRUE(partition$hands_over)
  room <- if (hands_over) {
    if (dir.exists(dirname(partition$folder))) 0 else Inf
  } else {
    store_limits$host %or% min(most, if (is.na(free)) 2e9 else free / 4)
  }
  device <- list(device_has_room = !hands_over, device_bytes = 0)
  list2env(c(device, room = room, folder = partition$folder))
}

# A vector or design as a matrix on the GPU, or else `otherwise`.
on_device <- function(store, x, otherwise) {
  cells <- as.double(NROW(x)) * NCOL(x)
  # An iteration needs room for its columns, and for a weighted copy of the design.
  moved <- if (store$device_has_room) checked(native_upload_if_roomy(x, 5 * cells + 16 * NROW(x)))
  if (is.null(moved)) {
    # A small chunk may have been left to the CPU for its size alone.
    store$device_has_room <- store$device_has_room && cells < 2^16
    return(otherwise)
  }
  store$device_bytes <- store$device_bytes + 8 * cells
  moved
}

# Puts a named list of columns away, apart from those that are on the GPU. Each becomes a piece: its
# `value`, or else its `file`, `offset` and `length`. Numbers lie there as they are, and have an
# `example` without rows. Anything else is serialised.
store_values <- function(store, values) {
  is_held <- vapply(values, function(x) is.null(x) || native_is_resident(x), NA)
  bytes <- if (!is.null(store)) as.double(utils::object.size(values[!is_held]))
  pieces <- lapply(values, function(x) list(value = x))
  if (is.null(store) || bytes <= store$room) {
    if (!is.null(store)) {
      store$room <- store$room - bytes
    }
    return(structure(pieces, bytes = bytes))
  }
  dir.create(store$folder, showWarnings = FALSE, recursive = TRUE)
  file <- file.path(store$folder, "columns")
  is_bare <- vapply(values[!is_held], \(x) is_coded(x) && nlevels(x) <= 1000L, NA)
  written <- values[!is_held]
  written[!is_bare] <- lapply(written[!is_bare], serialize, NULL, xdr = FALSE)
  piece <- function(x, offset) {
    list(file = file, offset = offset, length = length(x), example = if (!is.raw(x)) rows_of(x, 0L))
  }
  replace(pieces, !is_held, Map(piece, written, checked(native_append(charToRaw(file), written))))
}

# The columns with the rows of a list of what store_values() gave.
load_values <- function(stored) {
  lapply(stats::setNames(nm = names(stored[[1]])), \(name) joined_pieces(pieces_of(stored, name)))
}

pieces_of <- function(stored, name) lapply(lapply(stored, `[[`, name), unserialised)

example_of <- function(piece) piece$example %or% rows_of(piece$value, 0L)

# One `column` of some pieces of numbers, as the native code takes it. A factor gets these `levels`.
native_pieces <- function(pieces, column, levels) {
  lapply(pieces, function(piece) {
    own <- example_of(piece)
    rows <- (piece$length %or% length(piece$value)) / NCOL(own)
    numbers <- c((min(column, NCOL(own)) - 1) * rows, rows, piece$offset %or% 0, is.double(own))
    codes <- if (is.factor(own) && !identical(levels(own), levels)) match(levels(own), levels)
    list(piece$value %or% charToRaw(piece$file), codes, numbers)
  })
}

unserialised <- function(piece) {
  if (is.null(piece$file) || !is.null(piece$example)) {
    return(piece)
  }
  connection <- file(piece$file, "rb", raw = TRUE)
  on.exit(close(connection))
  seek(connection, piece$offset)
  list(value = unserialize(connection))
}

# Factors get the levels of all. A piece may be of whole numbers among doubles, or may be blank.
joined_pieces <- function(pieces) {
  if (length(pieces) == 1L && is.null(pieces[[1]]$file)) {
    return(pieces[[1]]$value)
  }
  examples <- lapply(pieces, example_of)
  if (!all(vapply(examples, is_coded, NA))) {
    return(bind_rows(lapply(pieces, function(piece) joined_pieces(list(piece)))))
  }
  ranks <- vapply(examples, function(x) 4 * is.factor(x) + 2 * is.double(x) + is.integer(x), 1)
  example <- unname(examples[[which.max(ranks)]])
  levels <- attr(example, "levels") <- unique(unlist(lapply(examples, levels)))
  width <- NCOL(example)
  all <- unlist(lapply(seq_len(width), native_pieces, pieces = pieces, levels = levels), FALSE)
  x <- checked(native_join(all, if (is.matrix(example)) c(example) else example))$values
  if (is.matrix(example)) {
    matrix(x, ncol = width, dimnames = list(NULL, colnames(examples[[1]])))
  } else {
    x
  }
}

close_store <- function(partition) {
  store <- partition$store
  partition$parts <- partition$store <- NULL
  unlink(store$folder, recursive = TRUE)
  # The collector is slow, and can be left to find a little memory in its own time.
  if (isTRUE(store$device_bytes > 1e8)) {
    collect_garbage(TRUE)
  }
  NULL
}
