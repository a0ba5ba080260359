# Reads the body of a `for` loop, to tell what passes from one iteration to the next.
#
# A result is a variable that the body only updates, as in `x[i] <- v` or `x <- c(x, v)`, and of
# which it reads at most what the same iteration has put in. A fork notes the operands, and its
# parent makes the updates in their turn. Any other variable that the body sets is a temporary, and
# must be set before it is read. Forks enforce all of this, so the reading need only spare them the
# loops that would fail.

# NULL unless the iterations of the loop `call` may be independent. Otherwise its `results`, their
# `updates`, those that are `read_back`, and its `temporaries`, of which some are `carried` through
# iterations that do not set them. Its `body` has `note(number, operands)` in place of each update,
# and `recall(number)` where it reads what one has put in.
loop_variables <- function(call, note = c, recall = c) {
  body <- call[[4L]]
  if (leaves_loop(body) || mentions(body, c("<<-", "browser", "eval", "evalq", "on.exit", "rm"))) {
    return(NULL)
  }
  variable <- as.character(call[[2L]])
  assigned <- variables_in_order(body)
  assigned <- union(variable, assigned[names(assigned) == "set"])
  trial <- with_updates_noted(body, setdiff(assigned, variable), note, recall)
  results <- setdiff(names(trial$updates), variables_in_order(trial$body))
  noted <- with_updates_noted(body, results, note, recall)
  uses <- c(set = variable, variables_in_order(noted$body))
  first <- uses[!duplicated(uses)]
  temporaries <- setdiff(assigned, results)
  if (any(names(first)[first %in% temporaries] == "read")) {
    return(NULL)
  }
  statements <- if (is.call(body) && called_name(body) == "{") as.list(body)[-1L] else list(body)
  statements <- statements[!cumsum(vapply(statements, mentions, NA, "next"))]
  always_set <- vapply(Filter(is_assignment, statements), \(x) as.character(x[[2L]]), "")
  carried <- setdiff(temporaries, c(variable, always_set))
  c(noted, list(results = results, temporaries = temporaries, carried = carried))
}

# What an assignment to `target` sets, if it gets there through functions that `may_pass`.
target_root <- function(target, may_pass = function(name) TRUE) {
  while (is.call(target) && length(target) > 1L && may_pass(called_name(target))) {
    target <- target[[2L]]
  }
  target
}

leaves_loop <- function(code) {
  is.call(code) &&
    mentions(code, "break") &&
    !called_name(code) %in% c("for", "while", "repeat", "function") &&
    (called_name(code) == "break" || any(vapply(as.vector(code, "list"), leaves_loop, NA)))
}

# The variables that some code uses at once, named "read" or "set".
variables_in_order <- function(code) {
  if (!is.call(code)) {
    return(if (is.symbol(code)) c(read = as.character(code)))
  }
  parts <- unname(as.vector(code, "list"))
  within <- function(places) unlist(lapply(parts[places], variables_in_order))
  setting <- function() {
    target <- target_root(code[[2L]])
    c(if (is.call(code[[2L]])) within(2L), set = if (is.symbol(target)) as.character(target))
  }
  switch(
    called_name(code),
    `<-` = ,
    `=` = c(within(3L), setting()),
    `for` = c(within(3L), setting(), within(4L)),
    `$` = ,
    `@` = within(2L),
    `~` = ,
    `function` = ,
    quote = NULL,
    within(-1L)
  )
}

# The `body` with a call of `note` for each statement that updates one of the `candidates`, the code
# of those `updates`, named by their variables, and those that are `read_back`.
with_updates_noted <- function(body, candidates, note, recall) {
  updates <- list()
  read_back <- NULL
  # Only functions that cannot see how their arguments are written are looked into.
  recalling <- function(code) {
    number <- Position(function(update) identical(update[[2L]], code), updates, right = TRUE)
    if (is.call(code) && !is.na(number)) {
      read_back <<- union(read_back, names(updates)[number])
      as.call(list(recall, number))
    } else if (is.call(code) && called_name(code) %in% c(inert_functions(), "&&", "||", "is.na")) {
      as.call(c(code[[1L]], lapply(as.list(code)[-1L], recalling)))
    } else {
      code
    }
  }
  visit <- function(code) {
    name <- if (is.call(code)) called_name(code) else ""
    if (name %in% c("<-", "=", "if")) {
      place <- if (name == "if") 2L else 3L
      code[place] <- list(recalling(code[[place]]))
    }
    update <- if (name %in% c("<-", "=")) update_of(code[[2L]], code[[3L]])
    if (isTRUE(update$name %in% candidates)) {
      updates <<- c(updates, `names<-`(list(update$code), update$name))
      return(as.call(list(note, length(updates), as.call(c(list, update$operands)))))
    }
    # The parts that are statements, whose values nothing uses.
    places <- switch(
      name,
      `{` = seq_along(code)[-1L],
      `if` = seq_along(code)[-(1:2)],
      `for` = ,
      `while` = ,
      `repeat` = length(code),
      try = ,
      tryCatch = ,
      suppressMessages = ,
      suppressWarnings = if (length(code) > 1L && !isTRUE(nzchar(names(code)[2L]))) 2L
    )
    for (place in places) {
      code[place] <- list(visit(code[[place]]))
    }
    code
  }
  list(body = visit(body), updates = updates, read_back = read_back)
}

accumulating <- c("+", "-", "*", "c", "append", "rbind", "cbind", "min", "max")

# For `target <- value`: the `name` of its variable, its `operands` in R's order, and `code` that
# makes the update from variables named as those are. NULL if it is no update.
update_of <- function(target, value) {
  root <- target_root(target, function(name) name %in% c("[", "[[", "$"))
  if (!is.symbol(root)) {
    return(NULL)
  }
  update <- list2env(list(name = as.character(root), operands = list(), is_plain = TRUE))
  value <- if (is.symbol(target)) accumulation(value, update) else as_operand(value, update)
  update$code <- call("<<-", updated_part(target, update, TRUE), value)
  if (update$is_plain && (is.call(target) || mentions(value, update$name))) as.list(update)
}

# Adds some code to the operands of an `update`, and gives what stands for it. rbind() and cbind()
# take names from their arguments, but only from bare ones.
as_operand <- function(code, update) {
  if (!is.language(code) || (is.symbol(code) && !nzchar(code))) {
    return(code)
  }
  label <- if (is.symbol(code)) as.character(code) else paste0(".", length(update$operands))
  update$is_plain <- update$is_plain && !startsWith(label, "..")
  update$operands[[label]] <- code
  if (is.symbol(code)) code else call("(", as.name(label))
}

accumulation <- function(code, update) {
  if (is.call(code) && called_name(code) %in% accumulating && mentions(code, update$name)) {
    as.call(c(code[[1L]], lapply(as.list(code)[-1L], accumulation, update)))
  } else if (identical(code, as.name(update$name))) {
    code
  } else {
    as_operand(code, update)
  }
}

updated_part <- function(code, update, is_outer = FALSE) {
  if (is.symbol(code)) {
    return(code)
  }
  subscript <- function(code) {
    calls <- setdiff(all.names(code), all.vars(code))
    # R evaluates an inner subscript twice.
    update$is_plain <- update$is_plain && (is_outer || all(calls %in% c("+", "-", "*", "(", ":")))
    is_count <- identical(all.vars(code), update$name) && all(calls %in% c("+", "length", "nrow"))
    if (is_count && is.call(code)) code else as_operand(code, update)
  }
  whole <- updated_part(code[[2L]], update)
  subscripts <- as.list(code)[-(1:2)]
  is_named <- called_name(code) == "$"
  as.call(c(code[[1L]], whole, if (is_named) subscripts else lapply(subscripts, subscript)))
}
