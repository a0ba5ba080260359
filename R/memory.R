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
  cells <- collect_garbage(FALSE)["Vcells", ]
  if (8 * (cells[["gc trigger"]] - cells[["used"]]) < bytes) {
    # R's heap grows for a vector that is never written, and then needs no collection for a while.
    tryCatch(readBin(raw(), "raw", bytes + min(bytes / 2, 2^27)), error = function(error) NULL)
    collect_garbage(FALSE)
  }
}

collections <- list2env(list(seconds = c(0, 0)), parent = emptyenv())

# Comes before an array of so many `bytes` is made. A loop that makes such arrays in a small heap
# pays for a collection at each, so it gets room for several if they have lately taken a tenth of
# the time.
ease_collections <- function(bytes) {
  now <- c(proc.time()[[3L]], gc.time()[[3L]])
  spent <- now - collections$seconds
  if (spent[1L] > 0.25 && bytes >= 2^21 && bytes <= 2^27) {
    if (spent[2L] > 0.1 * spent[1L]) {
      grow_heap(min(max(6 * bytes, 2^27), 2^28))
    }
    collections$seconds <- c(proc.time()[[3L]], gc.time()[[3L]])
  }
}
