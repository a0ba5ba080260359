#' Parquet files and Arrow datasets as the data of a model
#'
#' Describes Parquet files that need not fit in memory, for the `data` of [gpuLm()], [gpuGlm()]
#' and [gpuBoost()] or the `newdata` of `predict()`. The arrow package reads them, a few row groups
#' at a time. See [gpuChunkedFit] for the rules of such fits.
#'
#' Columns have the types that arrow gives them in R. Dictionaries are factors, whose levels stand
#' in order of appearance. A folder such as `year=2024` gives its files that column. Without a
#' `transform`, a fit reads only the columns that it needs.
#'
#' An Arrow dataset, table or dplyr query may be `data` as it is. The main process reads it, and
#' arrow reads ahead as far as it likes. Files that exceed memory are better given here. After a
#' join or a summary, use `arrange()` to fix the order of the rows for `predict()`.
#'
#' @param files Paths of files, or of folders of them. In a folder, names that begin with `.` or `_`
#'   are passed over.
#' @param ... Must be empty.
#' @param col_select The names of the columns to read, or `NULL` for all. It spares reading those
#'   that a `transform` does not need.
#' @param chunkBytes About how much to convert at once, at 8 bytes a value.
#' @inheritParams gpuCsv
#' @return An object of class `gpuParquet`. Nothing is read until it is used.
#' @examplesIf requireNamespace("arrow", quietly = TRUE)
#' folder <- tempfile()
#' arrow::write_dataset(mtcars, folder, partitioning = "cyl")
#' gpuLm(mpg ~ wt + factor(cyl), gpuParquet(folder))
#' gpuLm(mpg ~ wt + factor(cyl), arrow::open_dataset(folder))
#' unlink(folder, recursive = TRUE)
#' @export
gpuParquet <- function(files, transform = NULL, ..., col_select = NULL, chunkBytes = 2^26) {
  entry_point({
    if (...length()) {
      abort_input("`...` must be empty. The other arguments are `col_select` and `chunkBytes`")
    }
    if (!is.null(col_select) && !is.character(col_select)) {
      abort_argument("col_select", "must be the names of columns")
    }
    source <- new_source("gpuParquet", "arrow", transform, chunkBytes, select = col_select)
    found <- bind_columns(unname(Map(parquet_files, checked_paths(files, file.exists), files)))
    keys <- folder_columns(found$folders)
    replace(source, c("files", "keys"), list(found$files, keys))
  })
}

# The `files` at a path, and the `folders` of each that may name columns.
parquet_files <- function(path, given) {
  if (!dir.exists(path)) {
    return(list(files = path, folders = dirname(given)))
  }
  inner <- grep("(^|/)_", dir(path, recursive = TRUE), value = TRUE, invert = TRUE)
  if (!length(inner)) {
    abort_input("the folder ", dQuote(path, FALSE), " has no files")
  }
  inner <- sort(inner, method = "radix")
  list(files = file.path(path, inner), folders = dirname(inner))
}

# The columns that folders such as `year=2024` give, with a value for each file. As in arrow, they
# are integers or text.
folder_columns <- function(folders) {
  decode <- function(text) `Encoding<-`(vapply(text, utils::URLdecode, ""), "UTF-8")
  pairs <- lapply(strsplit(folders, "/", fixed = TRUE), function(parts) {
    parts <- grep("^[^=]+=", parts, value = TRUE)
    stats::setNames(decode(sub("^[^=]+=", "", parts)), decode(sub("=.*", "", parts)))
  })
  sapply(unique(unlist(lapply(pairs, names))), simplify = FALSE, function(name) {
    text <- unname(vapply(pairs, `[`, "", name))
    text[text %in% "__HIVE_DEFAULT_PARTITION__"] <- NA
    numbers <- suppressWarnings(as.integer(text))
    if (all(is.na(text) | (grepl("^-?[0-9]+$", text) & !is.na(numbers)))) numbers else text
  })
}


#' @rawNamespace S3method(describe_source, gpuParquet, describe_parquet)
describe_parquet <- function(source) list(is_text = FALSE, size = 4 * sum(file.size(source$files)))

# Each worker gets the same `span` of all the files' bytes, as two places in a line of the files.
#' @rawNamespace S3method(divide_source, gpuParquet, divide_parquet)
divide_parquet <- function(source, count) {
  ends <- cumsum(c(0, pmax(file.size(source$files), 1, na.rm = TRUE)))
  places <- stats::approx(ends, seq_along(ends) - 1, seq(0, max(ends), length.out = count + 1))$y
  lapply(seq_len(count), function(k) replace(source, "span", list(places[k + 0:1])))
}

#' @rawNamespace S3method(each_chunk, gpuParquet, each_parquet_chunk)
each_parquet_chunk <- function(source, request, visit) {
  need_package("arrow", "gpuParquet()")

  span <- source$span %or% c(0, length(source$files))
  for (k in setdiff(floor(span[1]):ceiling(span[2]), floor(span[1]))) {
    if (!each_row_group(source, k, span - k + 1, request, visit)) break
  }
}

# Visits the row groups of file `k` whose middles are within a `span` of it. Says whether to go on.
each_row_group <- function(source, k, span, request, visit) {
  name <- dQuote(source$files[k], FALSE)
  reading <- function(expr) at_place(name, as_arrow_error(expr))
  input <- reading(arrow::ReadableFile$create(source$files[k]))
  on.exit(input$close())
  file <- reading(open_parquet(input, source, request))
  count <- file$reader$num_row_groups
  middles <- (seq_len(count) - 0.5) / count
  groups <- which(middles > span[1] & middles <= span[2])
  rows <- chunk_rows(source, request, length(file$needed))
  group <- max(file$reader$num_rows, 1) / max(count, 1)
  at_once <- max(1, floor(rows / group))
  for (picks in split(groups, (seq_along(groups) - 1) %/% at_once)) {
    describe <- function(done) {
      list(
        names = file$names,
        place = sprintf("%s, row groups %d to %d", name, picks[1], max(picks)),
        position = c(k + middles[picks[1]], done),
        fraction = (max(picks) / count - span[1]) / diff(span)
      )
    }
    with_keys <- function(chunk) {
      keys <- lapply(source$keys[setdiff(file$needed, names(chunk$data))], `[`, k)
      chunk$data <- c(chunk$data, lapply(keys, rep, count_rows(chunk$data)))[file$needed]
      visit(chunk)
    }
    make_room(8 * min(rows, group * length(picks)) * length(file$needed), request)
    table <- function() reading(file$reader$ReadRowGroups(picks - 1L, file$places))
    if (!each_slice(table(), rows, file$coded, with_keys, describe)) {
      return(FALSE)
    }
  }
  TRUE
}

# A `reader`, the `names` of the columns and those that are `needed`, the `places` to read and the
# names of those that are `coded`.
open_parquet <- function(input, source, request) {
  schema <- arrow::ParquetFileReader$create(input)$GetSchema()
  names <- union(names(schema), names(source$keys))
  absent <- setdiff(source$select, names)
  if (length(absent)) {
    abort_input("`col_select` names `", absent[1], "`, which is not among ", toString(names, 200))
  }
  names <- source$select %or% names
  needed <- names[needed_columns(names, request)]
  # The reader counts a nested column as its leaves.
  leaves <- function(type) {
    if (type$num_fields) sum(vapply(type$fields(), \(f) leaves(f$type), 1)) else 1
  }
  owners <- rep(names(schema), vapply(schema$fields, function(field) leaves(field$type), 1))
  places <- needed_columns(owners, list(columns = needed)) - 1L
  # As a dictionary, each distinct text is converted once.
  is_text <- vapply(schema$fields, function(field) grepl("utf8", field$type$name), NA)
  coded <- intersect(names(schema)[is_text], needed)
  settings <- arrow::ParquetArrowReaderProperties$create()
  lapply(match(coded, owners) - 1L, settings$set_read_dictionary, TRUE)
  reader <- arrow::ParquetFileReader$create(input, settings)
  list(reader = reader, names = names, needed = needed, places = places, coded = coded)
}
