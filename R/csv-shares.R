# Divides the files of a gpuCsv among workers.
#
# Only a reading from the start can tell where a record begins, since a line break may be quoted.
# So workers that share a file all go through it, and take turns at parsing its excerpts: excerpt
# `i` belongs to slot `i` modulo the number of slots. The slots of all files are laid end to end,
# and each worker gets an equal length of them.

# A file has this many slots for each worker, unless it is very small.
slots_per_worker <- 4L

# A gpuCsv for each worker that has something to read, with the `numbers` of its files among all
# and the `turns` of those that it shares.
divide_files <- function(csv, workers) {
  sizes <- pmax(file.size(csv$files), 1, na.rm = TRUE)
  workers <- if (is.finite(workers)) workers else length(sizes)
  slots <- ifelse(sizes > min(csv$bytes, 2^16), slots_per_worker * workers, 1L)
  file <- rep(seq_along(sizes), slots)
  lengths <- (sizes / slots)[file]
  owners <- split(floor((cumsum(lengths) - lengths / 2) / sum(sizes) * workers), file)
  turns_of <- function(k, worker) {
    is_own <- owners[[k]] == worker
    if (!all(is_own)) {
      # Neighbouring excerpts go to different workers, and all slots get as many.
      rounds <- ceiling(sizes[k] / slots[k] / csv$bytes)
      list(
        slots = c(matrix(is_own, ncol = slots_per_worker, byrow = TRUE)),
        bytes = ceiling(sizes[k] / slots[k] / rounds)
      )
    }
  }
  lapply(unique(unlist(owners)), function(worker) {
    own <- which(vapply(owners, function(owner) worker %in% owner, NA))
    csv$files <- csv$files[own]
    csv$numbers <- own
    csv$turns <- lapply(own, turns_of, worker)
    csv
  })
}
