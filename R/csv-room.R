# Lets each large chunk reuse the memory of the one before.
#
# Between chunks, the quickest kind of collection frees the last one. A chunk that is in use during
# a collection waits for a full one, which takes half as long as its parsing. And memory that the C
# library has returned to the system comes back a page at a time, which can double the time of a
# `transform`.

make_room <- function(space, bytes) {
  space$room <- max(space$room, bytes)
  native_keep_freed(space$room)
  cells <- collect_garbage(FALSE)["Vcells", ]
  if (8 * (cells[["gc trigger"]] - cells[["used"]]) < bytes) {
    # R's heap grows for a vector that is never written, and then needs no collection for a while.
    tryCatch(readBin(raw(), "raw", bytes), error = function(error) NULL)
    collect_garbage(FALSE)
  }
}

give_back_room <- function(space) if (!is.null(space$room)) native_keep_freed(0)
