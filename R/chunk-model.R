# A model's expressions, and their values in one chunk.
#
# A model has a `formula`, its `env`, and the `extras`: other expressions with a value for each row.
# Those named as `carried` go along with the fitted rows, and may be missing there. It may have the
# `types` that are settled, and the names of expressions that an earlier fit has `checked`.
# One that `takes_missing` carries all its predictors, and so needs no column that is not among its
# terms. One that `is_whole` has a single chunk, so its terms may depend on all the rows.

# The arguments of gpuLm() and gpuGlm() that need the rows. `methods` are those that mean our own.
check_chunk_arguments <- function(call, frame, methods) {
  method <- get("method", frame)
  if (!identical(method, gpuGlm.fit) && !isTRUE(is.character(method) && method %in% methods)) {
    abort_input("for data in chunks, `method` must be \"", methods[1], "\"")
  }
  allows_single(get("useSingle", frame))
  asked <- Filter(
    function(name) check_flag(get(name, frame), name),
    intersect(c("model", "x", "y", "qr"), names(call))
  )
  warn_disregarded(asked, "a fit in chunks keeps no rows")
}

# The formula of a call, and its other expressions that have a value for each row.
chunk_model <- function(call, frame, caller, keeps_na = fails_on_missing(call, frame)) {
  formula <- as_input_error(stats::as.formula(get("formula", frame), caller))
  check_has_response(formula)
  extras <- as.list(call)[intersect(
    c("subset", "weights", "offset", "etastart", "mustart"),
    names(call)
  )]
  names(extras) <- sprintf("(%s)", names(extras))
  list(formula = formula, extras = extras, keeps_na = keeps_na, env = environment(formula))
}

fails_on_missing <- function(call, frame) {
  action <- if ("na.action" %in% names(call)) {
    get("na.action", frame)
  } else {
    getOption("na.action", "na.fail")
  }
  actions <- mget(c("na.fail", "na.omit", "na.exclude"), asNamespace("stats"))
  action <- if (is.character(action)) {
    match(action[1], names(actions))
  } else {
    Position(function(f) identical(f, action), actions)
  }
  if (is.na(action)) {
    abort_input("for data in chunks, `na.action` must be na.omit, na.exclude or na.fail")
  }
  action == 1L
}

# The columns that are `wanted`, or NULL for all, and those that are `computed` with.
column_uses <- function(model) {
  expressions <- unbound_expressions(model)
  names <- free_names(expressions)
  list(
    wanted = if (!"." %in% names) names,
    computed = free_names(Filter(is.call, expressions)),
    is_again = !is.null(model$checked)
  )
}

unbound_expressions <- function(model) {
  terms <- as_input_error(stats::terms(model$formula, allowDotAsName = TRUE))
  c(term_expressions(terms), model$extras)
}

# The variables of some terms by name, with any constants that were found for them.
term_expressions <- function(terms) {
  variables <- as.list(attr(terms, "variables"))[-1]
  name_of <- function(x) if (is.symbol(x)) as.character(x) else deparse1(x, backtick = TRUE)
  expressions <- as.list(attr(terms, "predvars") %or% attr(terms, "variables"))[-1]
  stats::setNames(expressions, vapply(variables, name_of, ""))
}

# The terms, with these expressions for the variables that they name.
with_expressions <- function(terms, expressions) {
  own <- term_expressions(terms)
  known <- intersect(names(own), names(expressions))
  own[known] <- expressions[known]
  `attr<-`(terms, "predvars", as.call(c(quote(list), unname(own))))
}

# The model with its terms, which the names of the first chunk settle. The `members` of a term are
# its variables, in an order that does not depend on the formula.
bind_model <- function(model, names) {
  heading <- stats::setNames(rep(list(NA), length(names)), names)
  model$terms <- as_input_error(stats::terms(model$formula, data = list2DF(heading)))
  if (isTRUE(model$takes_missing)) {
    model$terms <- without_idle_columns(model$terms, names)
    model$carried <- names(term_expressions(model$terms))[-c(1L, attr(model$terms, "offset"))]
  }
  variables <- term_expressions(model$terms)
  model$expressions <- c(variables, model$extras)
  cells <- which(attr(model$terms, "factors") > 0L) - 1L
  members <- names(variables)[cells %% length(variables) + 1L]
  ranked <- order(enc2utf8(members), method = "radix")
  model$members <- unname(split(members[ranked], cells[ranked] %/% length(variables)))
  used <- free_names(model$expressions)
  others <- setdiff(used, c(names, names(variables)))
  # A function's name stands for a column that is missing, unless it is handed to another function.
  handed <- setdiff(others, free_names(model$expressions, c("sapply", "vapply", "apply", "C")))
  is_constant <- function(name) {
    exists(name, model$env) && (name %in% handed || !is.function(get(name, model$env)))
  }
  model$columns <- setdiff(used, Filter(is_constant, others))
  model$computed <- free_names(Filter(is.call, model$expressions))
  model$is_bare_factor <- holds_for(model, is_row_wise_factor, FALSE)
  is_sound <- model$is_bare_factor | holds_for(model, is_row_wise, TRUE)
  model$watched <- setdiff(names(which(!is_sound & !isTRUE(model$is_whole))), model$checked)
  model
}

# The terms, with NULL for the columns that the formula takes out again.
without_idle_columns <- function(terms, columns) {
  factors <- attr(terms, "factors")
  is_idle <- if (length(factors)) rowSums(factors)[-1] == 0
  idle <- intersect(names(term_expressions(terms))[-1][is_idle], columns)
  with_expressions(terms, sapply(idle, function(name) NULL, simplify = FALSE))
}

check_columns <- function(columns, chunk) {
  absent <- setdiff(columns, names(chunk))
  if (length(absent)) {
    names <- attr(chunk, "all_names") %or% names(chunk)
    abort_input(
      "there is no column ",
      toString(paste0("`", absent, "`"), 200),
      " among ",
      toString(encodeString(names), 200),
      if (!all(validEnc(names))) ". Give the file's `encoding`",
      fields = list(columns = absent)
    )
  }
}

# The model's columns of a chunk, in the types of the schema.
chunk_columns <- function(model, schema, chunk, is_from_function) {
  check_columns(model$columns, chunk)
  columns <- as.list(chunk)[model$columns]
  if (any(vapply(columns, is_encoded, NA))) {
    columns <- decoded_columns(columns, names_to_decode(model$expressions))
  }
  if (!is.null(schema$fixed)) {
    return(in_fitted_types(columns, schema, "data"))
  }
  # The function may make its next chunk by changing this one in place.
  if (is_from_function && !isTRUE(model$is_whole)) {
    columns <- checked(native_copy_columns(columns))$copy
  }
  settled <- settle(schema, "data", columns, !model$columns %in% model$computed)
  for (name in if (is_from_function) names(Filter(is.character, columns))) {
    if (isTRUE(schema$types$data[[name]]$is_mixed)) check_spelling(columns[[name]], name)
  }
  settled
}

# A column that a function gives now as text and now as numbers has lost how those were written.
check_spelling <- function(text, name) {
  text <- unique(text)
  for (read in list(as.logical, as.double)) {
    lost <- text[which(as.character(suppressWarnings(read(text))) != text)]
    if (length(lost)) {
      abort_input(
        sprintf("`%s` has the text %s, ", name, encodeString(lost[1], quote = "\"")),
        "but is not text in other chunks, where that cannot be told from ",
        read(lost[1]),
        ". Make it text in all of them"
      )
    }
  }
}

in_data_types <- function(columns, schema) {
  types <- (schema$fixed %or% schema$types)$data[names(columns)]
  recast <- function(x, type) {
    is_due <- is.null(schema$fixed) && !identical(type_of(x)$form, type$form)
    if (is_due) cast(x, type) else x
  }
  Map(recast, columns, types)
}

# Raises an error of the user's own code. Unless it is a name that does not exist, it `may_pass`
# once later rows have settled a type or a level.
abort_user_code <- function(error, ...) {
  unknown <- c("could not find function \"%s\"", "object '%s' not found")
  may_pass <- !has_r_message(error, unknown)
  abort("input", ..., conditionMessage(error), fields = list(may_pass = may_pass))
}

# The value of one expression in `n` rows.
expression_value <- function(model, schema, name, columns, n) {
  expr <- model$expressions[[name]]
  value <- if (is.call(expr)) {
    replacements <- steady_functions(schema, "calls", model$is_bare_factor[[name]], name)
    eval(expr, columns, enclosure(expr, model$env, replacements))
  } else {
    eval(expr, columns, model$env)
  }
  if (inherits(value, "POSIXlt")) {
    value <- as.POSIXct(value)
  }
  if (!is.null(value) && (!is.atomic(value) || NROW(value) != n)) {
    stop("it must have a value for each row")
  }
  decoded(value)
}

# The same, for a chunk. Some functions fail on rows that are all missing, or on one row, so a
# failure is tried again after the rows of the example.
chunk_value <- function(model, schema, name, columns, n) {
  unless_failing(expression_value(model, schema, name, columns, n), function(error) {
    example <- kept_rows(schema$types, "terms", " example")
    refuse <- function(again) abort_user_code(error, "cannot compute `", name, "`: ")
    if (!length(example)) {
      refuse()
    }
    count <- NROW(example[[1]])
    example <- in_data_types(example, schema)
    both <- bind_columns(list(example, columns))
    value <- unless_failing(expression_value(model, schema, name, both, count + n), refuse)
    rows_of(value, count + seq_len(n))
  })
}

# The values of all the expressions in the `n` rows of a chunk, in the types of the schema.
chunk_values <- function(model, schema, columns, n) {
  names <- names(model$expressions)
  is_column <- vapply(model$expressions, is.symbol, NA) & names %in% names(columns)
  is_column[is_column] <- vapply(columns[names[is_column]], is.atomic, NA)
  values <- stats::setNames(columns[match(names, names(columns))], names)
  values[!is_column] <- lapply(
    names[!is_column],
    chunk_value,
    model = model,
    schema = schema,
    columns,
    n
  )
  values <- lapply(values[!vapply(values, is.null, NA)], with_declared_na)
  if (!reaches(schema, "terms")) {
    return(values)
  }
  if (is.null(kept_rows(schema$types, "terms", " example")) && length(values)) {
    needed <- values[names(values) == names(values)[1] | !names(values) %in% model$carried]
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

# As anyNA(), but on all threads for a long column of numbers.
has_missing <- function(x) {
  if (is_plain(x) && length(x) > 1e5) checked(native_count_known(x)) < length(x) else anyNA(x)
}

# The `values` in the rows to be fitted, the number of rows `dropped` for missing values, and the
# names of those that are `gapped` in a row that has a response.
fitted_rows <- function(model, values) {
  keep <- values[["(subset)"]]
  values[["(subset)"]] <- NULL
  if (!is.null(keep)) {
    if (!is.logical(keep)) {
      abort_input("for data in chunks, `subset` must be TRUE or FALSE for each row")
    }
    values <- lapply(values, rows_of, seq_along(keep)[keep])
  }
  gapped <- Filter(has_missing, values[!names(values) %in% model$carried])
  if (!length(gapped)) {
    return(list(values = values, dropped = 0))
  }
  if (model$keeps_na) {
    abort_input("`", names(gapped)[1], "` has missing values")
  }
  complete <- do.call(stats::complete.cases, unname(gapped))
  lost <- which(!complete)
  lost <- lost[stats::complete.cases(rows_of(values[[1]], lost))]
  list(
    values = lapply(values, rows_of, which(complete)),
    dropped = sum(!complete),
    gapped = names(Filter(function(x) anyNA(rows_of(x, lost)), gapped))
  )
}

# The sum of a chunk's offsets, or NULL.
chunk_offset <- function(model, values) {
  names <- c(
    names(model$expressions)[attr(model$terms, "offset")],
    intersect("(offset)", names(values))
  )
  offsets <- lapply(values[names], as.vector)
  if (!all(vapply(offsets, is_number_storage, NA))) {
    abort_input("`offset` must be numeric")
  }
  Reduce(`+`, offsets)
}
