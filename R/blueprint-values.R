# Takes a chunk through the user's code: the transform, and then a blueprint's expressions.

# Raises an error of the user's own code. Unless it is a name that does not exist, it `may_pass`
# once later rows have settled a type or a level.
abort_user_code <- function(error, ...) {
  unknown <- c("could not find function \"%s\"", "object '%s' not found")
  may_pass <- !has_r_message(error, unknown)
  abort_input(..., conditionMessage(error), fields = list(may_pass = may_pass))
}

# A transform may fail on a chunk of which it keeps no row. It is then tried again after a chunk on
# which it has worked, and the rows that came from that are taken off.
transformed <- function(scope, frame) {
  if (is.null(scope$roots$transform)) {
    return(frame)
  }
  run <- function(frame) {
    begin_run(scope, "transform")
    enclosed(scope, scope$roots$transform, "transform")(frame)
  }
  name <- paste(c(" rows", names(frame)), collapse = " ")
  before <- kept_rows(scope$schema, "transform", name)
  own <- if (is.null(before)) copied(frame)
  result <- unless_failing(run(frame), function(error) {
    rest <- function() {
      first <- run(copied(before))
      both <- run(rbind(before, own %or% frame))
      is_first <- seq_len(nrow(both)) <= nrow(first)
      stopifnot(all.equal(both[is_first, , drop = FALSE], first, check.attributes = FALSE))
      both[!is_first, , drop = FALSE]
    }
    refuse <- function(again) abort_user_code(error, "`transform` failed: ")
    if (is.null(before)) refuse() else unless_failing(suppressWarnings(rest()), refuse)
  })
  if (!is.data.frame(result)) {
    abort_argument("transform", "must return a data frame, not ", class(result)[1])
  }
  if (nrow(result)) {
    keep_rows(scope$schema, "transform", name, own)
  }
  result
}

# `chunk` is what the source gave, if no transform has come between.
check_columns <- function(columns, frame, chunk = NULL) {
  absent <- setdiff(columns, names(frame))
  if (length(absent)) {
    names <- chunk$names %or% names(frame)
    abort_input(
      paste("there is no column", quote_names(absent), "among", toString(encodeString(names), 200)),
      if (!all(validEnc(names))) ". Give the file's `encoding`",
      if (any(tolower(absent) %in% tolower(iconv(names, sub = "")))) ". Case matters in names",
      if (!is.null(chunk$tallies)) ". If these are from a title, give `skip`",
      fields = list(columns = absent)
    )
  }
}

# The blueprint's columns of a data frame, in the types of the schema.
chunk_columns <- function(blueprint, schema, frame) {
  check_columns(blueprint$columns, frame)
  columns <- as.list(frame)[blueprint$columns]
  if (has_encoded(columns)) {
    columns <- decoded_columns(columns, names_to_decode(blueprint$expressions))
  }
  if (!is.null(schema$fixed)) {
    return(in_fitted_types(columns, schema, "data"))
  }
  settled <- settle(schema, "data", columns, !blueprint$columns %in% blueprint$computed)
  for (name in names(Filter(is.character, columns))) {
    stage <- if (is.null(schema$types$file[[name]])) "data" else "file"
    if (isTRUE(schema$types[[stage]][[name]]$is_mixed)) check_spelling(columns[[name]], name)
  }
  settled
}

# A few rows on which the expressions have worked, in the types that the data now has.
example_rows <- function(schema) {
  columns <- kept_rows(schema, "terms", " example")
  if (is.null(schema$fixed)) in_types(columns, schema$types$data) else columns
}

# The value of one expression in `n` rows.
expression_value <- function(name, blueprint, scope, columns, n) {
  run <- begin_run(scope, "calls", name, blueprint$expressions[[name]])
  value <- eval(run$term, columns, enclosure(scope, blueprint$env, "terms"))
  if (inherits(value, "POSIXlt")) {
    value <- as.POSIXct(value)
  }
  if (!is.null(value) && (!is.atomic(value) || NROW(value) != n)) {
    stop("it must have a value for each row")
  }
  if (length(run$unseen) && !is.factor(value) && !is.character(value)) {
    stop("it ", describe_unseen(run$unseen))
  }
  decoded(value)
}

describe_unseen <- function(levels) {
  paste("has new levels that the fit has not seen:", toString(quote_text(levels), 200))
}

# As expression_value(), for a chunk. Some functions fail on rows that are all missing, or on one
# row, so a failure is tried again after the rows of the example.
chunk_value <- function(name, blueprint, scope, columns, n) {
  unless_failing(expression_value(name, blueprint, scope, columns, n), function(error) {
    refuse <- function(again) abort_user_code(error, "cannot compute `", name, "`: ")
    example <- example_rows(scope$schema)
    count <- count_rows(example)
    both <- if (count) bind_columns(list(example[names(columns)], columns)) else refuse()
    value <- unless_failing(expression_value(name, blueprint, scope, both, count + n), refuse)
    rows_of(value, count + seq_len(n))
  })
}

# The values of all the expressions in the `n` rows of a chunk, in the types of the schema.
chunk_values <- function(blueprint, scope, columns, n) {
  schema <- scope$schema
  names <- names(blueprint$expressions)
  values <- stats::setNames(columns[match(names, names(columns))], names)
  is_open <- !is_column(blueprint) | !vapply(values, is.atomic, NA)
  values[is_open] <- lapply(names[is_open], chunk_value, blueprint, scope, columns, n)
  values <- lapply(values[!vapply(values, is.null, NA)], with_declared_na)
  if (!is_trusted(schema, "terms")) {
    return(values)
  }
  if (is.null(kept_rows(schema, "terms", " example")) && length(values)) {
    needed <- values[names(values) == names(values)[1] | !names(values) %in% blueprint$carried]
    complete <- first_complete(needed, n)
    if (length(complete)) keep_rows(schema, "terms", " example", lapply(columns, rows_of, complete))
  }
  if (!is.null(schema$fixed)) {
    return(in_fitted_types(values, schema, "terms"))
  }
  # A term's levels are gathered apart, and only its labels count until then.
  settle(schema, "terms", values, TRUE, function(x, name) {
    type_of(if (is.factor(x)) factor("", ordered = is.ordered(x)) else x)
  })
}

# A few of the first rows without a missing value. As a rule they are among the very first.
first_complete <- function(values, n) {
  among <- function(values) utils::head(which(do.call(stats::complete.cases, unname(values))), 8L)
  found <- among(lapply(values, rows_of, seq_len(min(n, 1000L))))
  if (length(found) == 8L || n <= 1000L) found else among(values)
}

# The `columns` and `values` of a transformed data frame, if it has rows and its input can be
# trusted.
forged <- function(blueprint, scope, frame) {
  if (nrow(frame) && is_trusted(scope$schema, "data")) {
    columns <- chunk_columns(blueprint, scope$schema, frame)
    if (is_trusted(scope$schema, "calls")) {
      list(columns = columns, values = chunk_values(blueprint, scope, columns, nrow(frame)))
    }
  }
}
