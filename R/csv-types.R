# Gives each excerpt of a file the types that fread would give the whole source.

# fread takes a column as logical if it keeps to one of these.
logical_spellings <- list(c("FALSE", "TRUE"), c("False", "True"), c("false", "true"), c("N", "Y"))

# In a file, whatever is not all of one kind is text.
join_file_types <- function(a, b) {
  pair <- list(a, b)
  is_number <- vapply(
    pair,
    function(type) type$kind %in% plain_kinds[2:4] || isTRUE(type$is_01),
    NA
  )
  is_logical <- c(a$kind, b$kind) == "logical" & !is_number
  is_blank <- c(a$blank, b$blank)
  quoted <- union(a$quoted, b$quoted)
  # A quoted NA is missing among logicals, but text among numbers and dates.
  has_text <- any(is_logical & !is_blank) || any(nzchar(quoted))
  joined <- if (!has_text || all(is_logical | c(a$kind, b$kind) == "text")) join_types(a, b)
  if (isTRUE(joined$blank)) {
    joined$quoted <- quoted
  }
  if (all(is_logical)) {
    joined$words <- a$words
    joined$words[names(b$words)] <- Map(union, b$words, c(a$words, list())[names(b$words)])
    is_spelt <- function(words) !is.null(spelling_of(words))
    joined <- if (all(vapply(joined$words[names(b$words)], is_spelt, NA))) joined
  }
  joined %or%
    Find(function(type) type$kind == "text", pair) %or%
    c(new_type(character()), a["place"])
}

# What fread calls logical may hide its spelling, or a quoted NA, which is text among numbers. For
# such columns, this gives the words that they may hold, beside missing values that are not quoted.
hidden_words <- function(reader, excerpt, columns, which, known) {
  settings <- reader$settings
  missing <- if (nzchar(settings$quote)) union("", settings$na.strings)
  words <- c(unlist(logical_spellings[1:3]), missing)
  written <- c(words[1:6], sprintf("%s%s%s", settings$quote, missing, settings$quote))
  words <- words[checked(native_csv_has_words(charToRaw(excerpt$path), lapply(written, charToRaw)))]
  # The excerpt as a whole mostly settles that, which spares reading the columns as text.
  in_column <- function(x, type) {
    if (!is_blank(x)) {
      spelt <- setdiff(words, missing)
      if (!isTRUE(settings$logicalYN) && !is.null(spelling_of(spelt))) spelt
    } else {
      quoted <- intersect(words, missing)
      if (all(quoted %in% intersect("", type$quoted))) quoted
    }
  }
  found <- Map(in_column, columns[which], known[which])
  unclear <- vapply(found, is.null, NA)
  if (any(unclear)) {
    text <- parse_columns(reader, excerpt, which[unclear], rep("character", sum(unclear)))
    found[unclear] <- lapply(text, function(text) setdiff(levels(code_text(text)), NA))
  }
  found
}

spelling_of <- function(words) Find(function(spelling) all(words %in% spelling), logical_spellings)

# The type of a column that fread calls logical, or NULL if it mixes spellings. Each file may have
# its own, so the type has the `words` of each.
logical_type <- function(words, reader) {
  quoted <- intersect(words, c("", reader$settings$na.strings))
  words <- setdiff(words, quoted)
  if (!is.null(spelling_of(words))) {
    words <- stats::setNames(list(words), reader$file)
    c(new_type(logical(), !length(words[[1]])), list(quoted = quoted, words = words))
  }
}

# The `columns` of an excerpt, and for those whose values do not tell all, their `types` and how
# they were `written`.
parse_excerpt <- function(reader, excerpt, known) {
  declared <- reader$columns$class
  is_text <- vapply(known, function(type) identical(type$kind, "text"), NA)
  as_text <- ifelse(is.na(declared), is_text, declared == "factor")
  columns <- parse_columns(reader, excerpt, TRUE, replace(declared, as_text, "character"))
  names(columns) <- names(known)
  logical <- which(is.na(declared) & vapply(columns, is.logical, NA))
  words <- if (length(logical)) hidden_words(reader, excerpt, columns, logical, known)
  types <- lapply(words, logical_type, reader)
  is_mixed <- lengths(types) == 0L
  wordy <- logical[is_mixed | vapply(types, function(type) any(nzchar(type$quoted)), NA)]
  written <- columns
  if (length(wordy)) {
    written[wordy] <- parse_columns(reader, excerpt, wordy, rep("character", length(wordy)))
  }
  columns[logical[is_mixed]] <- written[logical[is_mixed]]
  list(columns = columns, written = written, types = types)
}

# An excerpt as a data frame in the types of the schema, which is first widened to hold it.
typed_chunk <- function(reader, excerpt, schema, uses) {
  names <- reader$columns$name
  keys <- make.unique(names)
  declared <- reader$columns$class
  parsed <- parse_excerpt(reader, excerpt, stats::setNames(schema$types$file[keys], keys))
  columns <- parsed$columns
  types <- parsed$types
  check_declared(reader, columns)
  tally_numbers(reader, schema, parsed$written[is.na(declared) & uses$judged(names)])
  for (name in if (isTRUE(reader$settings$logical01)) keys[is.na(declared)]) {
    if (
      is.integer(columns[[name]]) &&
        !is.object(columns[[name]]) &&
        all(columns[[name]] %in% c(0:1, NA))
    ) {
      columns[[name]] <- as.logical(columns[[name]])
      types[[name]] <- c(type_of(columns[[name]]), is_01 = TRUE)
    }
  }
  for (name in keys[which(declared == "factor")]) {
    columns[[name]] <- factor(columns[[name]], sort(unique(columns[[name]]), method = "radix"))
    types[[name]] <- type_of(columns[[name]])
    types[[name]]$order$is_bytewise <- TRUE
  }
  is_bare <- !is.null(uses$computed) & !names %in% uses$computed & !declared %in% "factor"
  # A column of numbers is that even if they are all NaN.
  find_type <- function(x, name) types[[name]] %or% `[[<-`(type_of(x), "blank", FALSE)
  columns <- settle(schema, "file", columns, is_bare, find_type)
  schema$is_doubtful <- isTRUE(schema$is_doubtful) ||
    length(doubtful_text(schema$types$file, schema$tallies)) > 0L
  # The names are a copy, since data.table's functions change them in place.
  chunk <- list2DF(stats::setNames(columns, names[seq_along(names)]))
  if (is.null(uses$wanted)) chunk else structure(chunk, all_names = reader$layout$columns$name)
}

# Late in an excerpt, fread gives up a declared class without a word.
check_declared <- function(reader, columns) {
  kinds <- c(logical = "logical", integer = "integer", numeric = "double", double = "double")
  expected <- kinds[reader$columns$class]
  for (k in which(!is.na(expected))) {
    if (kind_of(columns[[k]]) != expected[[k]]) {
      abort_input(
        "`",
        names(columns)[k],
        "` is declared ",
        names(expected)[k],
        ", but has other values"
      )
    }
  }
}
