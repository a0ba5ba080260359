# Refuses what fread may have misread: numbers and dates that it takes for text, or for others.
#
# Text among numbers is nearly always damage. That is judged on all of a column's values, from its
# tally: how many are `known` and how many are `numbers`, some of its distinct `numerals` and
# `words`, and its first `offence`.

most_tallied <- 100L

number_kinds <- function(text, mark = ".") checked(native_number_kinds(text, charToRaw(mark)))

has_number <- function(text) any(number_kinds(text) > 0L)

tally_numbers <- function(x, reader, place) {
  if (!is.character(x)) {
    known <- checked(native_count_known(decoded(x)))
    return(list(known = known, numbers = known * is.numeric(x)))
  }
  codes <- code_text(x)
  labels <- levels(codes)
  counts <- tabulate(codes, length(labels)) * (!is.na(labels) & nzchar(labels))
  mark <- reader$layout$settings$dec
  kinds <- number_kinds(labels, mark)
  first <- which(counts > 0 & kinds < 2L)[1]
  line <- if (!is.na(first)) record_line(reader, which.max(unclass(codes) == first))
  numerals <- utils::head(labels[kinds > 0L], 10L * most_tallied)
  list(
    known = sum(counts, 0),
    numbers = sum(counts[kinds > 0L], 0),
    # Those with a leading zero are codes.
    numerals = utils::head(numerals[!grepl("^0[0-9]", numerals)], most_tallied),
    words = utils::head(labels[counts > 0 & kinds == 0L], most_tallied),
    offence = if (length(line)) list(place = place, text = labels[first], line = line, dec = mark)
  )
}

merge_tallies <- function(a, b) {
  merge_named(a, b, function(a, b) {
    some <- function(name) utils::head(union(a[[name]], b[[name]]), most_tallied)
    counts <- list(known = a$known + b$known, numbers = a$numbers + b$numbers)
    distinct <- list(numerals = some("numerals"), words = some("words"))
    c(counts, distinct, list(offence = a$offence %or% b$offence))
  })
}

# Whether most of a column's values or labels are numbers. A `partial` tally needs just one.
is_numeric_tally <- function(tally, partial = FALSE) {
  tally$numbers > tally$known / 2 || length(tally$numerals) > length(tally$words) * !partial
}

doubtful_tallies <- function(tallies) Filter(\(x) length(x$offence) && is_numeric_tally(x), tallies)

comment_advice <- function(records) {
  if (any(grepl("^ *#", records, useBytes = TRUE))) ". For comments, give `comment.char = \"#\"`"
}

conversion_advice <- "Declare it \"character\" in `colClasses`, and convert it in `transform`"

abort_offence <- function(name, offence) {
  other_mark <- if (offence$dec == ".") "," else "."
  abort_input(
    sprintf("in %s: the numeric column `%s` has the text ", offence$place, name),
    sprintf("%s on line %.0f. ", quote_text(offence$text), offence$line),
    if (number_kinds(offence$text, other_mark) == 2L) {
      sprintf("If that is a decimal mark, give `dec = \"%s\"`. ", other_mark)
    },
    if (grepl("^[^[:alpha:]]*[0-9][^[:alpha:]]*$", offence$text, useBytes = TRUE)) {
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

# Whether some numbers of a file with semicolons, as they are `written`, have a decimal point. If
# every point may as well stand between thousands, the user must say.
shows_decimal_point <- function(written) {
  pointed <- Filter(length, lapply(written, grep, pattern = ".", fixed = TRUE, value = TRUE))
  if (length(pointed) && all(grepl("^-?[1-9][0-9]{0,2}[.][0-9]{3}$", unlist(pointed)))) {
    abort_input(
      sprintf("`%s` has the value %s. ", names(pointed)[1], pointed[[1]][1]),
      "For a fraction, give `dec = \".\"`. If the point marks thousands, give `dec = \",\"`. ",
      conversion_advice,
      fields = list(column = names(pointed)[1], text = pointed[[1]][1])
    )
  }
  length(pointed) > 0L
}

check_years <- function(text, name, reader) {
  for (row in which(!is.na(text) & !grepl("^[0-9]{4}|^$", text, useBytes = TRUE))) {
    line <- record_line(reader, row)
    abort_input(
      sprintf("`%s` has the date %s on line %.0f, ", name, quote_text(text[row]), line),
      "which does not begin with a year of four digits. ",
      conversion_advice,
      fields = list(column = name, line = line, text = text[row])
    )
  }
}

# Refuses the `labels` of a column that would be categories only because fread cannot read them.
check_categories <- function(name, labels) {
  date <- "\\d{1,4}([-/.])\\d\\d?\\2\\d{1,4}|\\d\\d?[- .]+\\pL{3,9}[- .]+\\d{2,4}"
  signs <- "[-+(\\p{Sc}\\pZ\\x{2212}]*"
  patterns <- c(
    dates = sprintf("^(%s|\\pL{3,9}[.]? \\d\\d?,? \\d{4})(,?[ T].*)?$", date),
    numbers = sprintf("^%s\\d+([,.'\\pZ\\x{2019}]\\d{3})*([.,]\\d+)?[-)%%\\p{Sc}\\pZ]*$", signs)
  )
  # Plain numbers among text are codes, or have been judged by their tally.
  odd <- enc2utf8(iconv(labels[number_kinds(labels) < 2L], "UTF-8", "UTF-8", " "))
  for (kind in if (length(labels) > 2L) names(patterns)) {
    is_like <- grepl(paste0("(*UTF)", patterns[[kind]]), odd, perl = TRUE, useBytes = TRUE)
    if (sum(is_like) > 0.6 * length(odd)) {
      abort_input(
        sprintf("`%s` would be fitted as %d categories, but looks like ", name, length(labels)),
        sprintf("%s that fread() does not read, such as %s. ", kind, quote_text(odd[is_like][1])),
        conversion_advice,
        ". For categories, declaring it is enough",
        fields = list(column = name, text = odd[is_like][1])
      )
    }
  }
}
