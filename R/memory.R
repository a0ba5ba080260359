# Lets large vectors reuse the memory of earlier ones. What the C library has returned to the system
# comes back a page at a time, which can double the time of arithmetic on them.

freed <- new.env(parent = emptyenv())

# Has so many bytes of freed memory kept for one `purpose`, until it asks for zero.
keep_freed <- function(purpose, bytes) {
  if (bytes != (freed[[purpose]] %or% 0)) {
    freed[[purpose]] <- bytes
    native_keep_freed(max(unlist(as.list(freed))))
  }
}

# Makes room for a source's next chunk, of so many `bytes`, and for what is computed from it. The
# last is freed by the quickest kind of collection. One that is in use during a collection waits for
# a full one, which takes half as long as its parsing. So does one that is put in a frame that has
# outlived a collection: call this before any function that will hold the chunk.
make_room <- function(bytes, request) {
  bytes <- bytes * if (is.null(request$computed)) 5 else 3
  # What is kept is used again, so it adds nothing to the peak.
  keep_freed("chunks", Inf)
  # R's own collections do as well for small chunks.
  if (bytes >= 2^25) {
    grow_heap(bytes)
  }
}

grow_heap <- function(bytes) {
  if (heap_bytes()[["free"]] < bytes) {
    free_in_heap(bytes + min(bytes / 2, 2^27))
  }
}

# R's heap of vectors after the quickest kind of collection, and the room for `others`.
heap_bytes <- function() {
  cells <- collect_garbage(FALSE)[, c("used", "gc trigger", "max used")] * c(56, 8)
  list(
    used = cells[2L, 1L],
    free = cells[2L, 2L] - cells[2L, 1L],
    others = cells[1L, 2L],
    peak = cells[2L, 3L]
  )
}

# R's heap grows for a vector that is never written, and by a fifth more. It then needs no
# collection for a while.
free_in_heap <- function(bytes) {
  tryCatch(readBin(raw(), "raw", bytes), error = function(error) NULL)
  collect_garbage(FALSE)
}

# `own` is the most that the heap would have held without our help.
collections <- list2env(list(seconds = c(0, 0), own = NULL), parent = emptyenv())

# Comes before an array of so many `bytes` is made. A loop that makes such arrays in a small heap
# pays for a collection at each, so it gets room for several if they have lately taken a tenth of
# the time. The room is a share of what R has needed by itself, and mostly of that for its other
# objects, with which the time of a collection grows.
ease_collections <- function(bytes) {
  now <- c(proc.time()[[3L]], gc.time()[[3L]])
  spent <- now - collections$seconds
  if (spent[1L] > 0.25 && bytes >= 2^21 && bytes <= 2^27) {
    if (spent[2L] > 0.1 * spent[1L]) {
      heap <- heap_bytes()
      collections$own <- max(collections$own %or% heap$peak, heap$used / 0.7)
      most <- (1.05 * collections$own + 0.35 * heap$others) / 1.2 - heap$used
      room <- min(max(9 * bytes, 3 * 2^26), 3 * 2^27, most)
      if (room > 1.1 * heap$free) {
        free_in_heap(room)
      }
    }
    collections$seconds <- c(proc.time()[[3L]], gc.time()[[3L]])
  }
}
