# `for` loops in code that gpurs has had compiled. Such a loop is a site, whose usual code is one
# piece of its own. While the site is armed, that piece is run for one slice of the sequence after
# another, with a look in between.

# Functions so quick that a loop of nothing else gains nothing.
quick_functions <- function() {
  syntax <- c("{", "<-", "=", "if", "for", "while", "next", "&&", "||", "$", "%%", "%/%", "seq_len")
  c(inert_functions(), syntax)
}

# The site for a loop, or NULL if `call` is none whose iterations may be long and independent.
loop_site <- function(call, context, place) {
  is_loop <- identical(call[[1L]], quote(`for`)) && length(call) == 4L && is.symbol(call[[2L]])
  if (!is_loop || inherits(call, "gpurs_sliced") || has_jumps(call[[3L]])) {
    return(NULL)
  }
  calls <- setdiff(all.names(call[[4L]]), c(all.vars(call[[4L]]), quick_functions()))
  if (!length(calls) || !compiles_as_own("for", context) || is.null(loop_variables(call, c))) {
    return(NULL)
  }
  site <- list(expr = call, is_loop = TRUE, srcref = place$srcref, stamp = fusion$stamp)
  site <- list2env(c(site, credit = 20), parent = fusion$stamp)
  sliced <- call
  sliced[[3L]] <- bquote(if (is.null(.(site)$slice)) .(call[[3L]]) else .(site)$slice())
  promising <- compiler_part("make.promiseContext")(context)
  site$code <- compiler_part("genCode")(`class<-`(sliced, "gpurs_sliced"), promising, loc = place)
  # Errors are to show the loop as it was written.
  constants <- native_contents(site$code)
  constants[vapply(constants, inherits, NA, "gpurs_sliced")] <- list(call)
  native_set_contents(site$code, constants)
  site
}

# What begin_drive() gives for such a site. Errors name the function that the loop is in.
drive_loop <- function(site, frame, caller) {
  running <- calling(caller, run_loop, list(site, frame))
  function(holder) list(assembled(site$expr, running, site$srcref), list())
}

# Evaluates `code` in `frame`, with no call between it and the function that has called this.
delayed <- function(code, frame) {
  holder <- new.env(parent = emptyenv())
  do.call(delayedAssign, list("value", as.call(list(`{`, code)), frame, holder))
  holder
}

run_loop <- function(site, frame) {
  sequence <- delayed(site$expr[[3L]], frame)$value
  # R's loop must see any other as it is.
  is_sliced <- (is.list(sequence) || is.atomic(sequence)) && !is.pairlist(sequence) &&
    !is.factor(sequence) && length(unclass(sequence)) >= 4L
  if (!is_sliced || !may_share_loops()) {
    give_slice(site, sequence)
    delayed(site$code, frame)$value
    return(invisible())
  }
  count <- length(unclass(sequence))
  # The last iteration is never a fork's, so the temporaries end as they would.
  loop <- new_loop(frame, "for", frame, environment())
  list2env(list(count = count - 1L, code = site$expr), loop)
  began <- clock()
  k <- 1L
  while (k <= count) {
    step <- look(loop, k)
    if (!is.null(step$starts)) {
      begin_round(as_shared_loop(loop, sequence), step)
    }
    last <- min(loop$next_look - 1L, count)
    if (is.null(step$values)) {
      for (first in seq.int(k, last, by = 1e5)) {
        give_slice(site, .subset(sequence, first:min(first + 99999, last)))
        delayed(site$code, frame)$value
      }
    } else {
      accept_variables(loop, step)
    }
    k <- loop$next_look
  }
  if (clock() - began > 0.05) {
    site$credit <- 20
    arm(list(site$switch), acceleration$state != "off")
  }
  invisible()
}

# For the next run of the site's code, which takes it before anything else can.
give_slice <- function(site, slice) {
  force(slice)
  site$slice <- function() {
    site$slice <- NULL
    slice
  }
}

# Gives the loop what its rounds need.
as_shared_loop <- function(loop, sequence) {
  frame <- loop$frame
  noted <- list()
  # A fork makes the updates too, so that one that fails or warns is left to its parent.
  own <- new.env(parent = frame)
  note <- function(number, operands) {
    noted[[length(noted) + 1L]] <<- list(number, operands)
    withCallingHandlers(
      eval(variables$updates[[number]], operands, own),
      condition = function(condition) native_give_up("condition")
    )
    # The parent would take as long over the updates as over the iteration.
    if (length(noted) > 20 + 2e4 * loop$rate && !loop$is_eager) {
      native_give_up("change")
    }
  }
  variables <- loop$variables <- loop_variables(loop$code, note)
  loop$exempt <- c(variables$results, variables$temporaries)
  site <- new.env(parent = emptyenv())
  loop$prepare_fork <- function() {
    for (name in variables$results) {
      own[[name]] <- get(name, frame, inherits = FALSE)
      # Its subscripts are not evaluated where they are written.
      if (inherits(own[[name]], "data.table")) {
        native_give_up("change")
      }
    }
    call <- call("for", loop$code[[2L]], bquote(.(site)$slice), variables$body)
    site$code <- compiled_statement(`class<-`(call, "gpurs_sliced"), frame, NULL)
    loop$open_batch()
  }
  loop$open_batch <- function() lapply(loop$exempt, withhold_variable, frame)
  loop$iterate <- function(k) {
    noted <<- list()
    site$slice <- .subset(sequence, k)
    delayed(site$code, frame)$value
    noted
  }
  loop$close_batch <- function() {
    is_set <- function(name) !bindingIsActive(name, frame)
    if (any(vapply(variables$results, is_set, NA))) {
      native_give_up("change")
    }
    list(variables = mget(Filter(is_set, variables$carried), frame))
  }
  loop
}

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

accept_variables <- function(loop, batch) {
  for (update in unlist(batch$values, recursive = FALSE)) {
    eval(loop$variables$updates[[update[[1L]]]], update[[2L]], loop$frame)
  }
  list2env(batch$variables, loop$frame)
}
