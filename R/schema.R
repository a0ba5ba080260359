# One schema for a whole source: the types that hold for every chunk, worker and prediction.
#
# A chunk passes through these stages, and each has its own list of types: the columns as they are
# read, the calls within `transform` (see schema-calls.R), the columns of the data, the calls within
# the terms, and the terms. A chunk that contradicts a type widens it. If that makes earlier results
# wrong, the schema is `outdated` from that stage on, and the source must be read again.
stages <- c("file", "transform", "data", "calls", "terms")

# For new data, `fixed` has the types of a fit.
new_schema <- function(types = NULL, fixed = NULL) {
  none <- stats::setNames(rep(list(list()), length(stages)), stages)
  list2env(list(types = types %or% none, fixed = fixed, outdated = Inf))
}

# Whether a stage's input can still be trusted.
is_trusted <- function(schema, stage) match(stage, stages) <= schema$outdated

# The types to start again with. Those after the outdated stage came from wrong input.
trusted_types <- function(schema) {
  replace(schema$types, seq_along(stages) > schema$outdated, list(list()))
}

# The types, and those that an earlier reading has `settled` for good where they have none.
with_settled <- function(types, settled) {
  merge_either(types, settled, \(types, settled) Map(merge_named, types, settled, c(\(a, b) a)))
}

join_named_types <- function(name, a, b) {
  joined <- if (a$kind == "rows") {
    a
  } else if (a$kind == "distinct") {
    join_distinct(a, b)
  } else if (isTRUE(b$is_parsed)) {
    join_parsed_types(a, b)
  } else {
    join_types(a, b)
  }
  if (is.null(joined)) {
    kinds <- sprintf("%s in %s", c(describe_type(a), describe_type(b)), c(a$place, b$place))
    text <- sprintf("`%s` is of the kind %s, but %s. Give it one type", name, kinds[1], kinds[2])
    abort_input(text, fields = list(column = name))
  }
  joined
}

# Widens the types of a stage to hold those `found`, and returns them. `is_bare` has a value for
# each.
widen <- function(schema, stage, found, is_bare) {
  types <- schema$types[[stage]][names(found)]
  for (k in seq_along(found)) {
    old <- types[[k]]
    new <- c(found[[k]], place = schema$place)
    if (!is.null(old)) {
      new <- join_named_types(names(found)[k], old, new)
      if (invalidates(old, new, is_bare[k])) {
        schema$outdated <- min(schema$outdated, match(stage, stages))
      }
    }
    new$is_bare <- is_bare[k]
    types[[k]] <- new
  }
  schema$types[[stage]][names(found)] <- types
  types
}

# The named `values` in the types of their stage, which are first widened to hold them.
settle <- function(schema, stage, values, is_bare, find_type = function(x, name) type_of(x)) {
  is_usual <- function(x, type) {
    is.null(attributes(x)) && identical(x[0], type$example) && !type$blank && !is.logical(x)
  }
  unusual <- which(!as.logical(Map(is_usual, values, schema$types[[stage]][names(values)])))
  found <- Map(find_type, values[unusual], names(values)[unusual])
  types <- widen(schema, stage, found, rep_len(is_bare, length(values))[unusual])
  for (k in seq_along(unusual)) {
    if (!identical(found[[k]]$form, types[[k]]$form)) {
      values[[unusual[k]]] <- cast(values[[unusual[k]]], types[[k]])
    }
  }
  values
}

# A source's chunk as a data frame, in the types of the first stage. A source may note of a column:
#
# - that it `is_parsed` from text, and then whether its type `is_guessed`, whether it is `blank`,
#   its `quoted` missing values, whether it `is_01`, and whether it `is_clock`, a time without zone
# - the `rule` by which its levels are in order: by their "bytes" or their "appearance".
#
# Only the columns that are `computed` with must be read again when their type widens a little.
typed_frame <- function(schema, chunk, computed) {
  columns <- stats::setNames(chunk$data, make.unique(as.character(names(chunk$data))))
  if (!is.null(chunk$notes) || is.null(computed)) {
    find_type <- function(x, name) {
      type <- type_of(x)
      type[names(chunk$notes[[name]])] <- chunk$notes[[name]]
      if (is.factor(x)) `[[<-`(type, "order", c(type$order, rule = type$rule)) else type
    }
    is_bare <- !is.null(computed) & !names(columns) %in% computed & !vapply(columns, is.factor, NA)
    columns <- settle(schema, "file", columns, is_bare, find_type)
  }
  new_frame(stats::setNames(columns, names(chunk$data)), chunk$rows %or% count_rows(columns))
}

# Keeps some rows on which the user's code has worked, unless some are kept already.
keep_rows <- function(schema, stage, name, rows) {
  if (is.null(schema$types[[stage]][[name]])) {
    schema$types[[stage]][[name]] <- list(kind = "rows", rows = rows, is_bare = TRUE)
  }
}

kept_rows <- function(schema, stage, name) schema$types[[stage]][[name]][["rows"]]

# The value of `expr`, which leaves the schema as it was. NULL if it has made the schema outdated.
tentatively <- function(schema, expr) {
  before <- mget(c("types", "outdated"), schema)
  on.exit(list2env(before, schema))
  schema$outdated <- Inf
  value <- expr
  if (is.infinite(schema$outdated)) value
}

# Whether `own` types gave results in some of these stages that are wrong under `all`.
is_outdated <- function(own, all, among = stages) {
  is_wrong <- function(old, new) is.null(new) || invalidates(old, new, old$is_bare)
  any(unlist(lapply(among, \(stage) {
    Map(is_wrong, own[[stage]], all[[stage]][names(own[[stage]])])
  })))
}

# The types that hold for several partitions. The later stages of one count only if its earlier
# ones hold.
merge_types <- function(each) {
  merge_stage <- function(a, b) {
    shared <- intersect(names(a), names(b))
    b[shared] <- Map(join_named_types, shared, a[shared], b[shared])
    replace(a, names(b), b)
  }
  all <- each[[1]]
  for (stage in stages) {
    all[[stage]] <- Reduce(merge_stage, lapply(each, `[[`, stage), list())
    each <- Filter(function(own) !is_outdated(own, all, stage), each)
  }
  all
}

# Types to keep, without any rows.
lasting_types <- function(types) lapply(types, Filter, f = function(type) type$kind != "rows")

# Those that hold for another model of the same source.
source_types <- function(types) replace(lasting_types(types), stages[-(1:2)], list(list()))
