#' CSV files as the data of a model
#'
#' Describes files that need not fit in memory, for the `data` of [gpuLm()],
#' [gpuGlm()] and [gpuBoost()] or the `newdata` of `predict()`. They are read in chunks,
#' by [data.table::fread()]. See [gpuChunkedFit] for the result of the first two.
#'
#' Files may differ in separator, line endings and column order, and may have a
#' title line, blank lines, quoted line breaks, row names or gzip compression.
#' Semicolon files may have decimal commas. An empty field is missing, even in a
#' column of text.
#'
#' Each column gets the type that `fread()` would give it in all the files at once.
#' A file may spell logicals in its own way, as `TRUE`, `True` or `true`.
#'
#' A line with the wrong number of fields is an error, and so is text in a column
#' that is mostly numbers: name it in `na.strings`, or declare the column in
#' `colClasses`. A file that is cut off within its very last field cannot be told
#' from a whole one.
#'
#' @param files Paths of files.
#' @param transform `NULL`, or a function that takes each chunk as a data frame and
#'   returns it cleaned: with columns renamed or added, or rows dropped. It must
#'   treat each row by itself, since it never sees all the data, and it may be
#'   given a chunk more than once. [gpuChunkedFit] says how it makes factors and
#'   time differences.
#' @param ... Named arguments for [data.table::fread()], such as `na.strings`,
#'   `colClasses`, `select`, `sep`, `dec`, `encoding` or `skip`. `comment.char`
#'   works with every version of data.table.
#' @param chunkBytes About how much text to parse at once. Twice this is kept in
#'   [tempdir()], and a fit takes a few times as much memory.
#' @return An object of class `gpuCsv`. Nothing is read until it is used.
#' @examplesIf requireNamespace("data.table", quietly = TRUE)
#' file <- tempfile(fileext = ".csv")
#' write.csv(mtcars, file)
#' cars <- gpuCsv(file, transform = function(d) d[d$hp < 300, ])
#' summary(gpuLm(mpg ~ wt + factor(cyl), cars))
#' unlink(file)
#' @export
gpuCsv <- function(files, transform = NULL, ..., chunkBytes = 2^27) {
  if (!is.character(files) || !length(files) || anyNA(files)) {
    abort_argument("files", "must be the paths of one or more files")
  }
  absent <- !utils::file_test("-f", files)
  if (any(absent)) {
    abort_input("there is no file ", toString(dQuote(files[absent], FALSE), 300))
  }
  if (!is.null(transform) && !is.function(transform)) {
    abort_argument("transform", "must be a function or NULL")
  }
  if (!requireNamespace("data.table", quietly = TRUE)) {
    abort_input("reading CSV files needs the data.table package")
  }
  settings <- list(...)
  ours <- c(
    "input",
    "file",
    "text",
    "cmd",
    "nrows",
    "data.table",
    "blank.lines.skip",
    "stringsAsFactors",
    "yaml"
  )
  allowed <- c(setdiff(names(formals(data.table::fread)), ours), "comment.char")
  if (sum(unique(names(settings)) %in% allowed) < length(settings)) {
    abort_input("`...` must be named arguments of fread(), other than ", toString(ours))
  }
  settings <- checked_csv_settings(settings)
  structure(
    class = "gpuCsv",
    list(
      files = normalizePath(files),
      transform = transform,
      settings = settings,
      bytes = check_count(chunkBytes, "chunkBytes")
    )
  )
}

# Checks those that are used before fread() can judge them.
checked_csv_settings <- function(settings) {
  for (name in intersect(c("sep", "dec", "quote", "comment.char"), names(settings))) {
    mark <- settings[[name]] %or% ""
    if (
      !is.character(mark) ||
        length(mark) != 1L ||
        !(mark %in% c("", "auto") || isTRUE(nchar(mark, "bytes") == 1L))
    ) {
      abort_input("`", name, "` must be one character")
    }
  }
  if (!is.null(settings$skip) && !(is.character(settings$skip) && length(settings$skip) == 1L)) {
    check_count(settings$skip, "skip", 0L)
  }
  if (!is.null(settings$nThread)) {
    check_count(settings$nThread, "nThread")
  }
  idle <- intersect(c("key", "index", "sep2"), names(settings))
  warn_disregarded(idle, "no fit depends on that")
  settings[setdiff(names(settings), idle)]
}

#' @export
print.gpuCsv <- function(x, ...) {
  chkDots(...)
  size <- format(structure(sum(file.size(x$files)), class = "object_size"), "auto", "SI")
  cat("<gpuCsv of ", size, ": ", toString(basename(x$files), 200), ">\n", sep = "")
  invisible(x)
}

# Calls `visit(chunk, fraction)` on each chunk while that gives TRUE. `uses` is from column_uses().
# The next excerpt is cut meanwhile, even if it is of the next file.
each_csv_chunk <- function(csv, schema, uses, visit) {
  folder <- tempfile("gpurs")
  dir.create(folder)
  space <- list2env(list(scratch = file.path(folder, 0), buffers = file.path(folder, 1:2)))
  reader <- following <- NULL
  on.exit({
    lapply(c(reader, following), close_records)
    unlink(folder, recursive = TRUE)
    keep_freed("chunks", 0)
  })
  sizes <- file.size(csv$files)
  if (length(csv$turns)) {
    sizes <- sizes * vapply(csv$turns, function(turns) mean(turns$slots %or% TRUE), 1)
  }
  uses <- csv_uses(csv$transform, uses)
  following <- open_csv_file(csv, 1L, uses, space)
  for (k in seq_along(csv$files)) {
    reader <- following
    read <- 0
    repeat {
      excerpt <- finish_own_excerpt(reader)
      if (!excerpt$is_last) {
        start_own_excerpt(reader)
      } else if (k < length(csv$files)) {
        following <- open_csv_file(csv, k + 1L, uses, space)
      }
      read <- read + (excerpt$bytes %or% 0)
      fraction <- (sum(sizes[seq_len(k - 1L)]) + min(read, sizes[k])) / sum(sizes)
      if (excerpt$records > 0 && !visit_excerpt(reader, excerpt, schema, uses, visit, fraction)) {
        return()
      }
      if (excerpt$is_last) break
    }
    close_records(reader)
  }
}

visit_excerpt <- function(reader, excerpt, schema, uses, visit, fraction) {
  if (excerpt$bytes > 2^23) {
    make_room(3 * excerpt$bytes)
  }
  schema$place <- excerpt$place
  schema$position <- c(reader$number, excerpt$line)
  visit(at_place(schema$place, typed_chunk(reader, excerpt, schema, uses)), fraction)
}

# Adds whether columns of these names are `judged`, for text among numbers. A transform gets every
# column. One that neither it nor the model names is of no concern, unless the transform sets names.
csv_uses <- function(transform, uses) {
  if (is.null(transform)) {
    return(c(uses, judged = function(names) !uses$is_again))
  }
  code_of <- function(f) {
    helpers <- if (typeof(f) == "closure") as.list(environment(f), all.names = TRUE)
    c(deparse(f), unlist(lapply(helpers, code_of)))
  }
  code <- paste(c(code_of(enclosed(transform, list())), uses$wanted), collapse = " ")
  is_any <- is.null(uses$wanted) || grepl("name", code, ignore.case = TRUE, useBytes = TRUE)
  judged <- function(names) {
    !uses$is_again & (is_any | vapply(names, grepl, NA, code, fixed = TRUE, useBytes = TRUE))
  }
  list(judged = judged)
}

# A transform may fail on a chunk of which it keeps no row. It is then tried again after a chunk on
# which it has worked, and the rows that came from that are taken off.
transformed <- function(csv, schema, chunk) {
  if (is.null(csv$transform)) {
    return(chunk)
  }
  run <- function(chunk) {
    enclosed(csv$transform, steady_functions(schema, "transform", FALSE))(chunk)
  }
  name <- paste(c(" rows", names(chunk)), collapse = " ")
  result <- unless_failing(run(chunk), function(error) {
    before <- kept_rows(schema$types, "transform", name)
    rest <- function() {
      own <- run(before)
      both <- run(rbind(before, chunk))
      is_own <- seq_len(nrow(both)) <= nrow(own)
      stopifnot(all.equal(both[is_own, , drop = FALSE], own, check.attributes = FALSE))
      both[!is_own, , drop = FALSE]
    }
    refuse <- function(again) abort_user_code(error, "`transform` failed: ")
    if (is.null(before)) refuse() else unless_failing(suppressWarnings(rest()), refuse)
  })
  if (!is.data.frame(result)) {
    abort_argument("transform", "must return a data frame, not ", class(result)[1])
  }
  if (nrow(result)) {
    keep_rows(schema, "transform", name, chunk)
  }
  result
}
