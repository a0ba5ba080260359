# Loops that call a function: lapply() and its kin. R's own loop runs, and looks the function up at
# each iteration. For a while that variable is an active binding, which gives either the function
# or one that returns a fork's result.

# The table's description of such a loop: its variables that hold the function `f` and the `count`
# of iterations, the `elements` that it goes over, and the variables that it sets besides `i`.
calling_loop <- function(f, elements, count, sets = NULL) mget(names(formals()))

# What begins each call of the function `name`.
loop_gate_code <- function(name, loop) {
  part <- function(name) call("attr", hook_code, name)
  asking <- call(".Call", part("gate"), as.name(loop$f), loop$elements)
  bquote(if (is.function(.(hook_code)) && .(asking)) .(part("watch"))(.(name)))
}

loop_gate <- function() {
  speculation$gate <- speculation$gate %or% native_loop_gate(list(pairlist(1:9), 2))
}

# Called by a stub whose loop may be long.
watch_calls <- function(name) {
  frame <- parent.frame()
  about <- replacements[[name]]$loop
  f <- frame[[about$f]]
  if (may_share_loops() && !identical(topenv(environment(f), NULL), topenv())) {
    loop <- new_loop(frame, c(about$f, "i", about$sets))
    list2env(list(name = name, about = about, f = f, at = 0L), loop)
    rm(list = about$f, envir = frame)
    makeActiveBinding(about$f, function_binding(loop), frame)
  }
}

function_binding <- function(loop) {
  force(loop)
  function(value) {
    if (!missing(value)) {
      return(loop$f <- value)
    }
    k <- loop$frame$i
    if (is.null(k) || k <= loop$at) {
      return(loop$f)
    }
    # purrr changes its counter in place.
    loop$at <- k + 0L
    if (k < loop$next_look) loop$next_function else function_after_look(loop, loop$at)
  }
}

function_after_look <- function(loop, k) {
  if (k == 1L) {
    loop$count <- eval(loop$about$count, loop$frame)
    loop$code <- body(loop$f)
  }
  step <- look(loop, k)
  f <- if (is.null(step)) {
    loop$f
  } else if (is.null(step$values)) {
    function(...) first_of_round(loop, step, sys.call())
  } else {
    function(...) step$values[[loop$at - k + 1L]]
  }
  loop$next_function <- if (is.null(step$values)) loop$f else f
  if (is.null(step) && is.null(loop$round) && loop$next_look > loop$count) {
    unwatch_calls(loop)
  }
  f
}

# R copies an argument at its next change if anything still holds the frame.
unwatch_calls <- function(loop) {
  rm(list = loop$about$f, envir = loop$frame)
  assign(loop$about$f, loop$f, loop$frame)
  loop$frame <- NULL
}

# Begins a round with the `call` that R's loop makes, and then makes it.
first_of_round <- function(loop, plan, call) {
  frame <- loop$frame
  # R's loops evaluate the arguments that they pass, but for their dots.
  forced <- sum(!vapply(as.list(call)[-1L], identical, NA, quote(...)))
  arguments <- c(forced, as.list(call))
  loop$prepare_fork <- function() unwatch_calls(loop)
  loop$iterate <- function(k) {
    frame$i <- k
    do.call(forceAndCall, arguments, envir = frame)
  }
  begin_round(loop, plan)
  do.call(forceAndCall, arguments, envir = frame)
}

loop_replacements <- function() {
  looping <- function(functions, ..., package = NULL) {
    replacement(
      functions,
      "iterations side by side, as under \"Loops\"",
      is_large = FALSE,
      loop = calling_loop(...),
      role = "step",
      package = package
    )
  }
  first_column <- quote(if (is.list(.l) && length(.l)) .subset2(.l, 1L))
  list(
    looping(c("lapply", "vapply"), "FUN", quote(X), quote(length(unclass(X)))),
    looping(c("map_", "map2_"), ".f", quote(.x), quote(n), package = "purrr"),
    looping("pmap_", ".f", first_column, quote(n), package = "purrr")
  )
}
