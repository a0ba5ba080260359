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

# R's loop must see any other sequence as it is.
can_slice <- function(x) {
  (is.list(x) || is.atomic(x)) && !is.pairlist(x) && !is.factor(x) && length(unclass(x)) >= 4L
}

# Runs all iterations but the last, and gives what is left of the sequence.
run_loop <- function(site, frame) {
  sequence <- delayed(site$sequence, frame)$value
  if (is_packages_site(site)) {
    rm(list = "*tmp*", envir = frame)
  }
  if (!can_slice(sequence) || !identical(site$stamp, fusion$stamp) || !may_share_loops()) {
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
