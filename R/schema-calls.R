# Functions of base R that choose levels or a unit from the rows that they are given.
#
# `transform` and the terms run among replacements for them. Each call has its own type in the
# schema, and so chooses as it would among all the rows: factor(g) has every level of the source,
# and `end - start` has one unit.

most_levels <- 65535L

# The type of a call that makes a factor: the distinct `values` that it has met, and their `levels`.
# It has neither once there are too many, or once their order is lost.
new_distinct <- function(values) {
  values <- if (length(values) <= most_levels) values
  levels <- if (!is.null(values)) levels(factor(values))
  list(kind = "distinct", form = list(levels), values = values, levels = levels)
}

value_keys <- function(x) {
  if (is.factor(x) || is_encoded(x)) as.character(x) else as.vector(unclass(x))
}

distinct_values <- function(x) unname(x[which(!duplicated(value_keys(x)))])

join_distinct <- function(a, b) {
  if (is.null(a$values) || is.null(b$values)) {
    return(new_distinct(NULL))
  }
  is_known <- value_keys(b$values) %in% value_keys(a$values)
  if (all(is_known) && identical(levels(a$values), levels(b$values))) {
    return(a)
  }
  values <- bind_rows(list(a$values, b$values[!is_known]))
  if (is.factor(values)) {
    widest <- Find(function(x) nlevels(x) == nlevels(values), list(b$values, a$values))
    values <- if (!is.null(widest)) cast(values, type_of(widest))
  }
  new_distinct(values)
}

# `make(x)`, which is a factor, with the levels that it has for all the values of this call. Only
# the labels count of one that `is_bare`.
among_all_values <- function(schema, run, name, x, make, is_bare) {
  if (!kind_of(x) %in% c(plain_kinds, "date", "time", "factor")) {
    return(make(x))
  }
  own <- stats::setNames(list(new_distinct(distinct_values(x))), name)
  fixed <- schema$fixed[[run$stage]][[name]]
  type <- if (is.null(fixed)) {
    widen(schema, run$stage, own, is_bare)
  } else {
    lapply(own, join_distinct, a = fixed)
  }
  type <- type[[1]]
  if (is.null(type$values)) {
    return(make(x))
  }
  all <- make(type$values)
  if (!is.null(fixed) && !identical(type$levels, fixed$levels)) {
    # In a prediction, levels that the fit has not seen must leave the codes of the others alone.
    all <- factor(all, union(levels(make(fixed$values)), levels(all)), exclude = NULL)
    run$unseen <- setdiff(type$levels, fixed$levels)
  }
  `names<-`(all[match(value_keys(x), value_keys(type$values))], names(x))
}

# The replacements. `run` says what is running: its `stage`, its `owner` and any `term`. It gathers
# the calls that are `met`, and in a prediction the levels that are `unseen`.
call_replacements <- function(schema, run) {
  # A call is known by its term, its text, and by how often that has run before.
  name_of <- function(call, x) {
    name <- paste(run$owner, deparse1(call, nlines = 5L), class(x)[1])
    run$met <- c(run$met, name)
    paste(name, sum(run$met == name))
  }
  leveled <- function(call, x, make) {
    is_bare <- length(call) == 2L && identical(as.list(call), as.list(run$term))
    if (length(run$met) > 1000L) {
      make(x)
    } else {
      among_all_values(schema, run, name_of(call, x), x, make, is_bare)
    }
  }
  unless_given <- function(make) {
    function(x = character(), levels, ...) {
      if (missing(levels)) leveled(sys.call(), x, \(x) make(x, ...)) else make(x, levels, ...)
    }
  }
  always <- function(make) function(x, ...) leveled(sys.call(), x, function(x) make(x, ...))
  timed <- function(call, difference, again) {
    if (!inherits(difference, "difftime") || length(run$met) > 1000L) {
      return(difference)
    }
    name <- name_of(call, difference)
    type <- schema$fixed[[run$stage]][[name]] %or%
      widen(schema, run$stage, stats::setNames(list(type_of(difference)), name), FALSE)[[1]]
    if (units(type$example) == units(difference)) difference else again(units(type$example))
  }
  list(
    factor = unless_given(factor),
    ordered = unless_given(ordered),
    as.factor = function(x) if (is.factor(x)) x else leveled(sys.call(), x, as.factor),
    as.ordered = always(as.ordered),
    addNA = always(addNA),
    droplevels = function(x, ...) {
      call <- sys.call()
      if (!is.data.frame(x) || ...length()) {
        return(leveled(call, x, function(x) droplevels(x, ...)))
      }
      x[] <- lapply(x, function(x) if (is.factor(x)) leveled(call, x, droplevels) else x)
      x
    },
    interaction = function(..., drop = FALSE, sep = ".", lex.order = FALSE) {
      call <- sys.call()
      parts <- if (...length() == 1L && is.list(..1)) ..1 else list(...)
      parts <- lapply(parts, function(x) if (is.factor(x)) x else leveled(call, x, as.factor))
      all <- interaction(parts, drop = FALSE, sep = sep, lex.order = lex.order)
      if (drop) leveled(call, all, droplevels) else all
    },
    difftime = function(time1, time2, tz, units = "auto") {
      times <- c(list(time1, time2), if (!missing(tz)) list(tz))
      again <- function(units) do.call("difftime", c(times, units = units))
      if (identical(units, "auto")) timed(sys.call(), again(units), again) else again(units[1])
    },
    `-.POSIXt` = function(e1, e2) {
      difference <- if (missing(e2)) -e1 else e1 - e2
      timed(sys.call(), difference, function(units) difftime(e1, e2, units = units))
    }
  )
}
