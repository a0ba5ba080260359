# Gives each piece of a file the types that fread would give the whole source.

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
  joined %or%
    Find(function(type) type$kind == "text", pair) %or%
    c(new_type(character()), a["place"])
}

# What fread calls logical may hide its spelling, or a quoted NA, which is text among numbers. For
# such columns, this gives the words that they may hold, beside missing values that are not quoted.
hidden_words <- function(reader, piece, columns, which, known) {
  settings <- reader$settings
  missing <- if (nzchar(settings$quote)) union("", settings$na.strings)
  words <- c(unlist(logical_spellings[1:3]), missing)
  written <- c(words[1:6], sprintf("%s%s%s", settings$quote, missing, settings$quote))
  words <- words[checked(native_pieces_have(charToRaw(piece$path), lapply(written, charToRaw)))]
  # The piece as a whole mostly settles that, which spares reading the columns as text.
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
    text <- parse_columns(reader, piece, which[unclear], rep("character", sum(unclear)))
    found[unclear] <- lapply(text, function(text) setdiff(levels(code_text(text)), NA))
  }
  found
}

spelling_of <- function(words) Find(function(spelling) all(words %in% spelling), logical_spellings)

# The type of a column that fread calls logical, or NULL if its file has spelt it otherwise before.
logical_type <- function(reader, name, words) {
  quoted <- intersect(words, c("", reader$settings$na.strings))
  words <- setdiff(words, quoted)
  reader$words[[name]] <- union(reader$words[[name]], words)
  if (!is.null(spelling_of(reader$words[[name]]))) {
    c(new_type(logical(), !length(words)), list(quoted = quoted))
  }
}

# The `columns` of a piece, and for those whose values do not tell all, their `types` and how
# they were `written`.
parse_piece <- function(reader, piece, known) {
  declared <- reader$columns$class
  is_text <- vapply(known, function(type) identical(type$kind, "text"), NA)
  as_text <- ifelse(is.na(declared), is_text, declared == "factor")
  columns <- parse_columns(reader, piece, TRUE, replace(declared, as_text, "character"))
  names(columns) <- names(known)
  logical <- which(is.na(declared) & vapply(columns, is.logical, NA))
  words <- if (length(logical)) hidden_words(reader, piece, columns, logical, known)
  types <- Map(logical_type, name = names(words), words, MoreArgs = list(reader = reader))
  is_mixed <- lengths(types) == 0L
  wordy <- logical[is_mixed | vapply(types, function(type) any(nzchar(type$quoted)), NA)]
  written <- columns
  if (length(wordy)) {
    written[wordy] <- parse_columns(reader, piece, wordy, rep("character", length(wordy)))
  }
  columns[logical[is_mixed]] <- written[logical[is_mixed]]
  list(columns = columns, written = written, types = types)
}

# A piece as a data frame in the types of the schema, which is first widened to hold it.
typed_chunk <- function(reader, piece, schema, uses) {
  names <- reader$columns$name
  keys <- make.unique(names)
  declared <- reader$columns$class
  parsed <- parse_piece(reader, piece, stats::setNames(schema$types$file[keys], keys))
  columns <- parsed$columns
  types <- parsed$types
  check_declared(reader, columns)
  tally_numbers(reader, schema, parsed$written[is.na(declared) & uses$may_use(names)])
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

# Late in a piece, fread gives up a declared class without a word.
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

# Text in a column that is mostly numbers is nearly always damage, and is refused. That is judged on
# all the values of the source. Once the count so far says so, the reading `is_doubtful`, and goes
# on only to count. A tally has the number of `known` values, of `numbers`, and the first `offence`.

count_numbers <- function(text, mark = ".") {
  stats::setNames(
    as.list(checked(native_count_numbers(text, charToRaw(mark)))),
    c("known", "numbers", "first")
  )
}

tally_numbers <- function(reader, schema, columns) {
  of_column <- function(x, name) {
    count <- if (is.character(x)) {
      count_numbers(x, reader$layout$settings$dec)
    } else {
      known <- if (anyNA(x)) sum(!is.na(x)) else length(x)
      list(
        known = known,
        numbers = known * is.numeric(x),
        first = if (is.numeric(x)) 0 else which.min(is.na(x))
      )
    }
    if (count$first > 0 && count$known > 0 && is.null(schema$tallies[[name]]$offence)) {
      count$offence <- list(
        file = reader$file,
        place = schema$place,
        text = as.character(x[count$first]),
        line = record_line(reader, count$first),
        dec = reader$layout$settings$dec
      )
    }
    count
  }
  schema$tallies <- merge_tallies(schema$tallies, Map(of_column, columns, names(columns)))
}

merge_tallies <- function(a, b) {
  add <- function(b, a) {
    counts <- list(known = sum(a$known, b$known, 0), numbers = sum(a$numbers, b$numbers, 0))
    c(counts, list(offence = a$offence %or% b$offence))
  }
  a <- a %or% list()
  a[names(b)] <- Map(add, b, a[names(b)])
  a
}

doubtful_text <- function(types, tallies) {
  is_open <- vapply(types, function(type) type$kind == "text" && !isTRUE(type$is_vetted), NA)
  Filter(function(tally) isTRUE(tally$numbers > tally$known / 2), tallies[names(types)[is_open]])
}

# The file's types once every share has been counted, with the text that is not damage marked.
vetted_types <- function(types, tallies) {
  doubtful <- doubtful_text(types, Reduce(merge_tallies, tallies, NULL))
  for (name in names(Filter(function(tally) !is.null(tally$offence), doubtful))) {
    abort_offence(name, doubtful[[name]]$offence)
  }
  # No class was declared for these, so text was fread's last resort.
  for (name in intersect(names(types), unlist(lapply(tallies, names)))) {
    types[[name]]$is_guessed <- TRUE
  }
  lapply(types, function(type) if (type$kind == "text") `[[<-`(type, "is_vetted", TRUE) else type)
}

abort_offence <- function(name, offence) {
  other_mark <- if (offence$dec == ".") "," else "."
  abort_input(
    sprintf("in %s: the numeric column `%s` has the text ", offence$place, name),
    sprintf("%s on line %.0f. ", encodeString(offence$text, quote = "\""), offence$line),
    if (count_numbers(offence$text, other_mark)$first == 0) {
      sprintf("If that is a decimal mark, give `dec = \"%s\"`", other_mark)
    } else if (grepl("^[-(]?[0-9][0-9,. ']*[-)]?$", offence$text, useBytes = TRUE)) {
      "For marks between thousands or other signs, read it as text and convert it in `transform`"
    } else if (offence$text == "NA") {
      "If it is quoted and means a missing value, give `na.strings = c(\"NA\", \"\", '\"NA\"')`"
    } else {
      "If it means a missing value, list it in `na.strings`"
    },
    comment_advice(offence$text),
    ". To read the column as text, declare it in `colClasses`"
  )
}

# Warns of a column that is fitted as categories only because fread cannot read how it is spelt.
warn_if_misread <- function(name, labels) {
  patterns <- c(
    dates = "^(\\d{1,4}([-/.])\\d\\d?\\2\\d{1,4}|\\d\\d?[- ][A-Za-z]{3,9}[- ]\\d{2,4}|%s)([ T].*)?$",
    numbers = "^-?([$]|\\xe2\\x82\\xac|\\xc2\\xa3)?-?\\d+([,. ']\\d{3})*([.,]\\d+)? ?%?$",
    logicals = "^(?i)(true|false)$"
  )
  patterns[1] <- sprintf(patterns[1], "[A-Za-z]{3,9}[.]? \\d\\d?, \\d{4}")
  # Plain numbers among text are codes, or have been judged as damage already.
  odd <- labels[!grepl("^[0-9]*[.]?[0-9]*$", labels, useBytes = TRUE)]
  for (kind in if (length(labels) > 2L) names(patterns)) {
    is_like <- grepl(patterns[[kind]], odd, perl = TRUE, useBytes = TRUE)
    if (sum(is_like) > 0.75 * length(odd)) {
      warn(
        sprintf("`%s` is fitted as %d categories, but looks like %s ", name, length(labels), kind),
        sprintf("in a form that fread() does not read, such as \"%s\". ", odd[is_like][1]),
        "Convert it in `transform`, or declare it \"character\" in `colClasses`"
      )
    }
  }
}
