# `for` loops in code that gpurs has had compiled. Such a loop is a site, whose usual code is one
# piece of its own. While the site is armed, that piece is run for one slice of the sequence after
# another, with a look in between.

# Whether a loop calls anything but syntax and R's quickest functions.
may_be_long <- function(call) {
  syntax <- c("{", "<-", "=", "if", "for", "while", "next", "&&", "||", "$", "%%", "%/%", "seq_len")
  body <- call[[4L]]
  !all(all.names(body) %in% c(all.vars(body), inert_functions(), syntax))
}

# The driver evaluates the code of its `sequence`. The site's own `code` runs a slice.
new_loop_site <- function(call, sequence, srcref) {
  site <- list(expr = call, sequence = sequence, srcref = srcref, stamp = fusion$stamp)
  list2env(c(site, credit = 20), parent = fusion$stamp)
}

# The site for a loop, or NULL if `call` is none whose iterations may be long and independent.
loop_site <- function(call, context, place) {
  is_loop <- identical(call[[1L]], quote(`for`)) && length(call) == 4L && is.symbol(call[[2L]])
  if (!is_loop || inherits(call, "gpurs_sliced") || has_jumps(call[[3L]]) || !may_be_long(call)) {
    return(NULL)
  }
  if (!compiles_as_own("for", context) || is.null(loop_variables(call))) {
    return(NULL)
  }
  site <- new_loop_site(call, call[[3L]], place$srcref)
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

# What begin_drive() gives for such a site. Errors are to name the `caller`, which the loop is in. A
# package's own loop runs what is left of the sequence, and otherwise the site's code does.
loop_driver <- function(site, frame, caller) {
  running <- assembled(site$expr, calling(caller, run_loop, list(site, frame)), site$srcref)
  function(holder) {
    if (is.null(holder)) {
      return(list(running, if (is_packages_site(site)) list()))
    }
    give_slice(site, holder[[1L]])
    list(site$code, list(holder))
  }
}

is_packages_site <- function(site) identical(site$sequence, quote(`*tmp*`))

# Evaluates `code` in `frame`, with no call between it and the function that has called this.
delayed <- function(code, frame) {
  holder <- new.env(parent = emptyenv())
  do.call(delayedAssign, list("value", as.call(list(`{`, code)), frame, holder))
  holder
}

# Runs all iterations but the last, and gives what is left of the sequence.
run_loop <- function(site, frame) {
  sequence <- delayed(site$sequence, frame)$value
  if (is_packages_site(site)) {
    rm(list = "*tmp*", envir = frame)
  }
  # R's loop must see any other as it is.
  is_sliced <- (is.list(sequence) || is.atomic(sequence)) &&
    !is.pairlist(sequence) &&
    !is.factor(sequence) &&
    length(unclass(sequence)) >= 4L
  if (!is_sliced || !identical(site$stamp, fusion$stamp) || !may_share_loops()) {
    return(sequence)
  }
  count <- length(unclass(sequence))
  # The last iteration is never a fork's, so the temporaries end as they would.
  loop <- new_loop(frame, "for", frame, environment())
  list2env(list(count = count - 1L, code = site$expr), loop)
  began <- clock()
  k <- 1L
  while (k < count) {
    step <- look(loop, k)
    if (!is.null(step$starts)) {
      if (is_independent(loop, sequence)) begin_round(loop, step) else loop$next_look <- count
    }
    last <- min(loop$next_look, count) - 1L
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
  .subset(sequence, count)
}

# For the next run of the site's code, which takes it before anything else can.
give_slice <- function(site, slice) {
  force(slice)
  site$slice <- function() {
    site$slice <- NULL
    slice
  }
}

# Whether the iterations may be independent. If so, the loop is given what its rounds need.
is_independent <- function(loop, sequence) {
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
  recall <- function(number) {
    part <- variables$updates[[number]][[2L]]
    subscripts <- mget(all.vars(part)[-1L], frame, inherits = TRUE)
    has_set <- function(one) {
      identical(variables$updates[[one[[1L]]]][[2L]], part) &&
        identical(one[[2L]][names(subscripts)], subscripts)
    }
    if (!all(vapply(subscripts, is_place, NA)) || is.null(Find(has_set, noted))) {
      native_give_up("change")
    }
    eval(part, own)
  }
  variables <- loop$variables <- loop_variables(loop$code, note, recall)
  # What is read back has the type of the whole.
  loop$state <- function() {
    lapply(variables$read_back, function(name) {
      x <- get0(name, own)
      list(typeof(x), is.null(names(x)), if (is.object(x) || !is.atomic(x)) x)
    })
  }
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
    # The next iteration sets the others again, so only those that cost nothing are sent.
    set <- mget(Filter(is_set, variables$temporaries), frame)
    is_slight <- vapply(set, function(x) is.atomic(x) && !is.object(x) && length(x) <= 1e4, NA)
    list(variables = set[is_slight | names(set) %in% variables$carried])
  }
  !is.null(variables)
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

accept_variables <- function(loop, batch) {
  for (update in unlist(batch$values, recursive = FALSE)) {
    eval(loop$variables$updates[[update[[1L]]]], update[[2L]], loop$frame)
  }
  list2env(batch$variables, loop$frame)
}
