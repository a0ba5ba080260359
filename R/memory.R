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

# R's heap of vectors after the quickest kind of collection, which R may make a full one. Then its
# small `objects`, and the room for them and `others`.
heap_bytes <- function() {
  cells <- collect_garbage(FALSE)[, c("used", "gc trigger", "max used")] * c(56, 8)
  list(
    used = cells[2L, 1L],
    free = cells[2L, 2L] - cells[2L, 1L],
    peak = cells[2L, 3L],
    objects = cells[1L, 1L],
    others = cells[1L, 2L]
  )
}

# R's heap grows for a vector that is never written, and by a fifth more. It then needs no
# collection for a while.
free_in_heap <- function(bytes) {
  tryCatch(readBin(raw(), "raw", bytes), error = function(error) NULL)
  collect_garbage(FALSE)
}

# `own` is the most that the heap has held without our help, and `granted` the most with it.
collections <- list2env(list(seconds = c(0, 0), own = 0, granted = 0), parent = emptyenv())

# Comes before an array of so many `bytes` is made. A loop that makes such arrays in a small heap
# pays for a collection at each, so the heap grows if they have lately taken a tenth of the time.
ease_collections <- function(bytes) {
  spent <- c(proc.time()[[3L]], gc.time()[[3L]]) - collections$seconds
  if (spent[1L] > 0.25 && bytes >= 2^21 && bytes <= 2^27) {
    if (spent[2L] > 0.1 * spent[1L]) {
      widen_heap(heap_bytes())
    }
    collections$seconds <- c(proc.time()[[3L]], gc.time()[[3L]])
  }
}

# It grows by a share of what R has needed by itself, and mostly of the room for other objects,
# with which the time of a collection grows. gpurs's own objects count against that.
widen_heap <- function(heap) {
  # A wider heap fills up, so only a far greater peak shows a greater need.
  if (heap$peak > 1.5 * collections$granted) {
    collections$own <- heap$peak
  }
  size <- 1.05 * collections$own + 0.45 * heap$others - 4e7
  room <- min(size / 1.2 - heap$used, 3 * 2^27)
  if (room > 1.1 * heap$free) {
    collections$granted <- max(8 * free_in_heap(room)["Vcells", "gc trigger"], collections$granted)
  }
}
