#' CSV files as the data of a model
#'
#' Describes files that need not fit in memory, for the `data` of [gpuLm()], [gpuGlm()] and
#' [gpuBoost()] or the `newdata` of `predict()`. [data.table::fread()] parses them in chunks, and
#' its warnings reach you. See [gpuChunkedFit] for the rules of such fits.
#'
#' Files may differ in separator, line endings and column order, and may have a title line, blank
#' lines, quoted line breaks, row names or gzip compression. Semicolon files may have decimal
#' commas. An empty field is missing, even among text. Each column gets the type that `fread()`
#' would give it in all the files at once, and logicals may be spelt in any of its ways. A time
#' without a zone is a reading of the clock, which `predict()` matches with that of other data.
#'
#' What may have been misread is an error, which names the argument that mends it: a line with the
#' wrong number of fields, text among numbers, and dates or numbers that would be fitted as
#' categories. A file that is cut off within its very last field cannot be told from a whole one.
#'
#' @param files Paths of files.
#' @param transform `NULL`, or a function that takes each chunk as a data frame and returns it
#'   cleaned: with columns renamed or added, or rows dropped. It must treat each row by itself,
#'   and is given each row more than once to check that.
#' @param ... Named arguments for [data.table::fread()], such as `na.strings`, `colClasses`,
#'   `select`, `sep`, `dec`, `encoding` or `skip`. `comment.char` works with every version.
#' @param chunkBytes About how much text to parse at once. Twice this is kept in [tempdir()], and a
#'   fit takes up to about ten times as much memory.
#' @return An object of class `gpuCsv`. Nothing is read until it is used.
#' @examplesIf requireNamespace("data.table", quietly = TRUE)
#' file <- tempfile(fileext = ".csv")
#' write.csv(mtcars, file)
#' cars <- gpuCsv(file, transform = function(d) d[d$hp < 300, ])
#' summary(gpuLm(mpg ~ wt + factor(cyl), cars))
#' unlink(file)
#' @export
gpuCsv <- function(files, transform = NULL, ..., chunkBytes = 2^26) {
  entry_point({
    files <- checked_paths(files, function(files) utils::file_test("-f", files))
    source <- new_source("gpuCsv", "data.table", transform, chunkBytes, files = files)
    replace(source, "settings", list(checked_csv_settings(list(...))))
  })
}

# Checks those that are used before fread() can judge them.
checked_csv_settings <- function(settings) {
  ours <- c("input", "file", "text", "cmd", "nrows", "data.table", "blank.lines.skip", "yaml")
  ours <- c(ours, "stringsAsFactors")
  allowed <- c(setdiff(names(formals(data.table::fread)), ours), "comment.char")
  if (sum(unique(names(settings)) %in% allowed) < length(settings)) {
    abort_input("`...` must be named arguments of fread(), other than ", toString(ours))
  }
  is_text <- function(x) is.character(x) && length(x) == 1L && !is.na(x)
  for (name in c("sep", "dec", "quote", "comment.char")) {
    mark <- settings[[name]] %or% ""
    if (!is_text(mark) || (mark != "auto" && nchar(mark, "bytes") > 1L)) {
      abort_input("`", name, "` must be one character")
    }
  }
  if (!is_text(settings$skip)) {
    check_count(settings$skip %or% 0L, "skip", 0L)
  }
  check_count(settings$nThread %or% 1L, "nThread")
  idle <- intersect(c("key", "index", "sep2"), names(settings))
  warn_disregarded(idle, "no fit depends on that")
  settings[setdiff(names(settings), idle)]
}


#' @rawNamespace S3method(describe_source, gpuCsv, describe_csv)
describe_csv <- function(source) {
  list(is_text = TRUE, size = sum(file.size(source$files)), threads = source$settings$nThread)
}

# The next excerpt is cut while one is parsed, even if it is of the next file.
#' @rawNamespace S3method(each_chunk, gpuCsv, each_csv_chunk)
each_csv_chunk <- function(source, request, visit) {
  need_package("data.table", "gpuCsv()")
  dir.create(folder <- tempfile("gpurs", source$folder %or% tempdir()))
  space <- list2env(list(scratch = file.path(folder, 0), buffers = file.path(folder, 1:2)))
  reader <- following <- NULL
  on.exit({
    lapply(c(reader, following), close_records)
    unlink(folder, recursive = TRUE)
  })
  sizes <- file.size(source$files)
  sizes <- sizes * vapply(seq_along(sizes), \(k) mean(source$turns[[k]]$slots %or% TRUE), 1)
  following <- open_csv_file(source, 1L, request, space)
  for (k in seq_along(source$files)) {
    reader <- following
    read <- 0
    repeat {
      excerpt <- finish_own_excerpt(reader)
      if (!excerpt$is_last) {
        start_own_excerpt(reader)
      } else if (k < length(source$files)) {
        following <- open_csv_file(source, k + 1L, request, space)
      }
      if (excerpt$records > 0) {
        read <- min(read + excerpt$bytes, sizes[k])
        done <- list(fraction = (sum(sizes[seq_len(k - 1L)]) + read) / sum(sizes))
        make_room(excerpt$bytes, request)
        if (!visit(c(at_place(excerpt$place, csv_chunk(reader, excerpt, request)), done))) return()
      }
      if (excerpt$is_last) break
    }
    close_records(reader)
  }
}

# A file has this many slots for each worker, unless it is very small.
slots_per_worker <- 4L

# Only a reading from the start can tell where a record begins, since a line break may be quoted.
# So workers that share a file all go through it, and take `turns` at parsing its excerpts: excerpt
# `i` belongs to slot `i` modulo the number of slots. The slots of all files are laid end to end,
# and each worker gets an equal length of them, with the `numbers` of its files among all.
#' @rawNamespace S3method(divide_source, gpuCsv, divide_csv)
divide_csv <- function(source, count) {
  sizes <- pmax(file.size(source$files), 1, na.rm = TRUE)
  slots <- ifelse(sizes > min(source$bytes, 2^16), slots_per_worker * count, 1L)
  file <- rep(seq_along(sizes), slots)
  lengths <- (sizes / slots)[file]
  owners <- split(floor((cumsum(lengths) - lengths / 2) / sum(sizes) * count), file)
  turns_of <- function(k, worker) {
    # Neighbouring excerpts go to different workers, and all slots get as many.
    is_own <- owners[[k]] == worker
    bytes <- ceiling(sizes[k] / slots[k] / ceiling(sizes[k] / slots[k] / source$bytes))
    if (!all(is_own)) list(slots = c(t(matrix(is_own, slots_per_worker))), bytes = bytes)
  }
  lapply(unique(unlist(owners)), function(worker) {
    own <- which(vapply(owners, function(owner) worker %in% owner, NA))
    parts <- list(source$files[own], own, lapply(own, turns_of, worker))
    replace(source, c("files", "numbers", "turns"), parts)
  })
}
