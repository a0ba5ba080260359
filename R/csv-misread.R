# Columns that fread takes for text, though they were not meant so.
#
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
  of_column <- function(x, before) {
    has_offence <- !is.null(before$offence)
    count <- if (is.character(x)) {
      count_numbers(x, reader$layout$settings$dec)
    } else {
      known <- if (inherits(x, "integer64")) sum(!is.na(x)) else checked(native_count_known(x))
      list(
        known = known,
        numbers = known * is.numeric(x),
        first = if (is.numeric(x) || has_offence || known == 0) 0 else which.min(is.na(x))
      )
    }
    if (count$first > 0 && !has_offence) {
      count$offence <- list(
        place = schema$place,
        text = as.character(x[count$first]),
        line = record_line(reader, count$first),
        dec = reader$layout$settings$dec
      )
    }
    count
  }
  before <- schema$tallies %or% list()
  schema$tallies <- merge_tallies(before, Map(of_column, columns, before[names(columns)]))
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
  counted <- names(types) %in% unlist(lapply(tallies, names))
  types[counted] <- lapply(types[counted], `[[<-`, "is_guessed", TRUE)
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
    ". To read the column as text, declare it in `colClasses`",
    fields = list(place = offence$place, column = name, line = offence$line, text = offence$text)
  )
}

# Warns of a column that is fitted as categories only because fread cannot read how it is spelt.
warn_if_misread <- function(name, labels) {
  dates <- c(
    "\\d{1,4}([-/.])\\d\\d?\\2\\d{1,4}",
    "\\d\\d?[- ][A-Za-z]{3,9}[- ]\\d{2,4}",
    "[A-Za-z]{3,9}[.]? \\d\\d?, \\d{4}"
  )
  patterns <- c(
    dates = paste0("^(", paste(dates, collapse = "|"), ")([ T].*)?$"),
    # With the signs of the dollar, the euro and the pound.
    numbers = "^-?([$]|\\xe2\\x82\\xac|\\xc2\\xa3)?-?\\d+([,. ']\\d{3})*([.,]\\d+)? ?%?$",
    logicals = "^(?i)(true|false)$"
  )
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
