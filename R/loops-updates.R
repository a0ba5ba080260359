# How a fork runs the body of a `for` loop, and how its parent takes over the variables. See
# loops-variables.R.

# Whether the iterations may be independent. If so, the loop is given what its rounds need.
is_independent <- function(loop, sequence) {
  frame <- loop$frame
  # `own` has a fork's copies of the results, and `noted` the updates of its current iteration.
  fork <- list2env(list(own = new.env(parent = frame), noted = list(), loop = loop))
  variables <- loop$variables <- loop_variables(
    loop$code,
    note = function(number, operands) note_update(fork, number, operands),
    recall = function(number) recall_update(fork, number)
  )
  loop$exempt <- c(variables$results, variables$temporaries)
  # What is read back has the type of the whole.
  loop$state <- function() {
    lapply(mget(as.character(variables$read_back), fork$own, inherits = TRUE), function(x) {
      list(typeof(x), is.null(names(x)), if (is.object(x) || !is.atomic(x)) x)
    })
  }
  loop$open_batch <- function() lapply(loop$exempt, withhold_variable, frame)
  loop$close_batch <- function() list(variables = variables_to_send(variables, frame))
  loop$prepare_fork <- function() {
    keep_results(variables$results, frame, fork$own)
    call <- call("for", loop$code[[2L]], bquote(.(fork)$slice), variables$body)
    fork$code <- compiled_statement(`class<-`(call, "gpurs_sliced"), frame, NULL)
    loop$open_batch()
  }
  loop$iterate <- function(k) {
    fork$noted <- list()
    fork$slice <- .subset(sequence, k)
    delayed(fork$code, frame)$value
    fork$noted
  }
  !is.null(variables) && all(vapply(variables$results, exists, NA, frame, inherits = FALSE))
}

keep_results <- function(names, frame, own) {
  for (name in names) {
    own[[name]] <- frame[[name]]
    # Its subscripts are not evaluated where they are written.
    if (inherits(own[[name]], "data.table")) {
      native_give_up("change")
    }
  }
}

# A fork makes the update too, so that one that fails or warns is left to its parent.
note_update <- function(fork, number, operands) {
  noted <- list(number, operands)
  fork$noted[[length(fork$noted) + 1L]] <- noted
  withCallingHandlers(
    eval(fork$loop$variables$updates[[number]], operands, fork$own),
    condition = function(condition) native_give_up("condition")
  )
  # The parent would take as long over the updates as over the iteration.
  if (length(fork$noted) > 20 + 2e4 * fork$loop$rate && !fork$loop$is_eager) {
    native_give_up("change")
  }
}

# The part of a result that an update sets, if this iteration has set just that part.
recall_update <- function(fork, number) {
  updates <- fork$loop$variables$updates
  part <- updates[[number]][[2L]]
  subscripts <- mget(all.vars(part)[-1L], fork$loop$frame, inherits = TRUE)
  has_set <- function(one) {
    identical(updates[[one[[1L]]]][[2L]], part) &&
      identical(one[[2L]][names(subscripts)], subscripts)
  }
  if (!all(vapply(subscripts, is_place, NA)) || is.null(Find(has_set, fork$noted))) {
    native_give_up("change")
  }
  eval(part, fork$own)
}

# Whether a subscript picks the same elements however long its vector has grown.
is_place <- function(x) !anyNA(x) && (is.character(x) || (is.numeric(x) && all(x >= 1)))

# Has a fork end if it reads the variable before setting it.
withhold_variable <- function(name, frame) {
  binding <- function(value) {
    if (missing(value)) {
      native_give_up("change")
    }
    rm(list = name, envir = frame)
    assign(name, value, frame)
  }
  if (exists(name, frame, inherits = FALSE)) {
    rm(list = name, envir = frame)
  }
  makeActiveBinding(name, binding, frame)
}

# Of the temporaries that the next iteration will set again, only those that cost nothing are sent.
variables_to_send <- function(variables, frame) {
  is_set <- function(name) !bindingIsActive(name, frame)
  if (any(vapply(variables$results, is_set, NA))) {
    native_give_up("change")
  }
  set <- mget(Filter(is_set, variables$temporaries), frame)
  is_slight <- vapply(set, function(x) is.atomic(x) && !is.object(x) && length(x) <= 1e4, NA)
  set[is_slight | names(set) %in% variables$carried]
}

accept_variables <- function(loop, batch) {
  for (update in unlist(batch$values, recursive = FALSE)) {
    eval(loop$variables$updates[[update[[1L]]]], update[[2L]], loop$frame)
  }
  list2env(batch$variables, loop$frame)
}
