# One schema for a whole source: the types that hold for every chunk, worker and prediction.
#
# A chunk passes through these stages, and each has its own list of types: the columns of the file,
# the calls within `transform` (see chunk-calls.R), the columns of the data, the calls within the
# terms, and the terms. A chunk that contradicts a type widens it. If that makes earlier results
# wrong, the schema is `outdated` from that stage on, and the source must be read again.
stages <- c("file", "transform", "data", "calls", "terms")

new_schema <- function(types = NULL) {
  none <- stats::setNames(rep(list(list()), length(stages)), stages)
  list2env(list(types = types %or% none, outdated = Inf))
}

# Whether a stage's input can still be trusted.
reaches <- function(schema, stage) match(stage, stages) <= schema$outdated

# The types to start again with. Those after the outdated stage came from wrong input.
trusted_types <- function(schema) {
  replace(schema$types, seq_along(stages) > schema$outdated, list(list()))
}

# The types, and those that an earlier reading has `settled` for good where they have none.
with_settled <- function(types, settled) {
  if (is.null(types) || is.null(settled)) {
    return(types %or% settled)
  }
  Map(function(own, settled) c(own, settled[!names(settled) %in% names(own)]), types, settled)
}

join_in_stage <- function(stage, name, a, b) {
  joined <- if (a$kind == "rows") {
    a
  } else if (a$kind == "distinct") {
    join_distinct(a, b)
  } else if (stage == "file") {
    join_file_types(a, b)
  } else {
    join_types(a, b)
  }
  if (is.null(joined)) {
    abort_input(
      sprintf("`%s` is of the kind %s in %s, ", name, describe_type(a), a$place),
      sprintf("but %s in %s. ", describe_type(b), b$place),
      "Give it one type",
      fields = list(column = name)
    )
  }
  joined
}

# Widens the types of a stage to hold those `found`, and returns them. `is_bare` has a value for
# each.
widen <- function(schema, stage, found, is_bare) {
  types <- schema$types[[stage]][names(found)]
  for (k in seq_along(found)) {
    old <- types[[k]]
    new <- found[[k]]
    new$place <- schema$place
    if (!is.null(old)) {
      new <- join_in_stage(stage, names(found)[k], old, new)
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
  known <- schema$types[[stage]][names(values)]
  unusual <- which(!vapply(seq_along(values), function(k) is_usual(values[[k]], known[[k]]), NA))
  found <- Map(find_type, values[unusual], names(values)[unusual])
  types <- widen(schema, stage, found, rep_len(is_bare, length(values))[unusual])
  for (k in seq_along(unusual)) {
    if (!identical(found[[k]]$form, types[[k]]$form)) {
      values[[unusual[k]]] <- cast(values[[unusual[k]]], types[[k]])
    }
  }
  values
}

# Keeps some rows on which the user's code has worked, unless some are kept already.
keep_rows <- function(schema, stage, name, rows) {
  if (is.null(schema$types[[stage]][[name]])) {
    schema$types[[stage]][[name]] <- list(kind = "rows", rows = rows, is_bare = TRUE)
  }
}

kept_rows <- function(types, stage, name) types[[stage]][[name]][["rows"]]

# The first stage in which `own` types gave results that are wrong under `all`, or Inf.
first_outdated <- function(own, all, among = stages) {
  is_outdated <- function(stage) {
    is_wrong <- function(old, new) is.null(new) || invalidates(old, new, old$is_bare)
    any(unlist(Map(is_wrong, own[[stage]], all[[stage]][names(own[[stage]])])))
  }
  min(match(Find(is_outdated, among), stages), Inf)
}

# The types that hold for several shares. A share's later stages count only if its earlier ones
# hold.
merge_types <- function(each) {
  all <- each[[1]]
  for (stage in stages) {
    types <- list()
    for (own in lapply(each, `[[`, stage)) {
      shared <- intersect(names(own), names(types))
      own[shared] <- Map(join_in_stage, stage, shared, types[shared], own[shared])
      types[names(own)] <- own
    }
    all[[stage]] <- types
    each <- Filter(function(own) is.infinite(first_outdated(own, all, stage)), each)
  }
  all
}

# Types for another reading of the same rows, or of others: without what they hold of single files.
lasting_types <- function(types) {
  types$file <- lapply(types$file, `[[<-`, "words", NULL)
  lapply(types, Filter, f = function(type) type$kind != "rows")
}

# Those that hold for another model of the same source, which must judge its own columns.
source_types <- function(types) {
  types$file <- lapply(types$file, `[[<-`, "is_vetted", NULL)
  replace(lasting_types(types), setdiff(stages, c("file", "transform")), list(list()))
}
