# Where a partition keeps its chunks between iterations: on the GPU while there is room, then in memory
# up to a quarter of what was free, then in temporary files.

# Tests set `host` to a number of bytes.
store_limits <- new.env(parent = emptyenv())

# A partition that hands its chunks over leaves them in files, if it can see the folder for them. Any
# other keeps at `most` so many bytes in memory.
new_store <- function(partition, most = Inf) {
  free <- checked(native_settings())$free
  hands_over <- isTRUE(partition$hands_over)
  room <- if (hands_over) {
    if (dir.exists(dirname(partition$folder))) 0 else Inf
  } else {
    store_limits$host %or% min(most, if (is.na(free)) 2e9 else free / 4)
  }
  list2env(list(
    room = room,
    folder = partition$folder,
    device_has_room = !hands_over,
    device_bytes = 0
  ))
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

# Puts a list of values away, apart from those that are on the GPU.
store_values <- function(store, values) {
  resident <- vapply(values, native_is_resident, NA)
  bytes <- as.double(utils::object.size(values[!resident]))
  if (bytes <= store$room) {
    store$room <- store$room - bytes
    return(list(values = values, bytes = bytes))
  }
  file <- tempfile("chunk", store$folder)
  write <- function() {
    dir.create(store$folder, showWarnings = FALSE, recursive = TRUE)
    connection <- file(file, "wb")
    on.exit(close(connection))
    serialize(values[!resident], connection, xdr = FALSE)
  }
  unless_failing(suppressWarnings(write()), function(error) {
    where <- sprintf("the data fits neither in memory nor in %s: ", tempdir())
    abort("memory", where, conditionMessage(error), ". Start R with TMPDIR set to a larger folder")
  })
  list(values = values[resident], bytes = 0, file = file)
}

load_values <- function(stored) {
  if (is.null(stored$file)) {
    return(stored$values)
  }
  # readRDS() would pass the bytes through zlib, which takes twice as long.
  connection <- file(stored$file, "rb", raw = TRUE)
  on.exit(close(connection))
  c(stored$values, unserialize(connection))
}

discard <- function(store, stored) {
  store$room <- store$room + stored$bytes
  unlink(stored$file)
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
