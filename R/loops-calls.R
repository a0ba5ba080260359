# Loops that call a function: lapply() and its kin. R's own loop runs, and looks the function up at
# each iteration. For a while that variable is an active binding, which gives either the function
# or one that returns a fork's result.

# The table's description of such a loop: its variables that hold the function `f` and the `count`
# of iterations, the `elements` that it goes over, and the variables that it sets besides `i`. A
# loop that `looks_up_once` has no `i`, and keeps the function that it first found.
calling_loop <- function(f, elements, count, sets = NULL, looks_up_once = FALSE) {
  mget(names(formals()))
}

# What begins each call of the function `name`.
loop_gate_code <- function(name, loop) {
  part <- function(name) call("attr", hook_code, name)
  asking <- call(".Call", part("gate"), as.name(loop$f), loop$elements)
  bquote(if (is.function(.(hook_code)) && .(asking)) .(part("watch"))(.(name)))
}

loop_gate <- function() native_loop_gate(list(pairlist(1:9), 2))

# Called by a stub whose loop may be long.
watch_calls <- function(name) {
  frame <- parent.frame()
  about <- replacements[[name]]$loop
  f <- frame[[about$f]]
  # Only purrr takes a formula.
  is_callable <- is.function(f) || about$f == ".f"
  if (may_share_loops() && is_callable && !identical(topenv(environment(f), NULL), topenv())) {
    loop <- new_loop(frame, name, environment(f))
    list2env(list(about = about, exempt = c(about$f, "i", about$sets), f = f, at = 0L), loop)
    on_exit_of(frame, unwatch_calls, loop)
    rm(list = about$f, envir = frame)
    if (about$looks_up_once) {
      assign(about$f, loop$stand_in <- counting_function(loop), frame)
    } else {
      makeActiveBinding(about$f, function_binding(loop), frame)
    }
  }
}

# Stands in for a function that is looked up only once, until it becomes that function.
counting_function <- function(loop) {
  force(loop)
  function(...) {
    k <- loop$at <- loop$at + 1L
    frame <- loop$frame
    f <- if (k < loop$next_look) loop$next_function else function_after_look(loop, k)
    do.call(forceAndCall, forcing(`[[<-`(sys.call(), 1L, f), frame), envir = frame)
  }
}

# The arguments by which forceAndCall() makes a `call` as the loop in `frame` does.
forcing <- function(call, frame) {
  is_dots <- vapply(as.list(call)[-1L], identical, NA, quote(...))
  c(if (is.null(frame$dots)) sum(!is_dots) else length(frame$dots), as.list(call))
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

# A result may keep the frame. And R copies an argument at its next change if we still hold that.
unwatch_calls <- function(loop) {
  if (is.null(loop$frame)) {
    return()
  }
  rm(list = loop$about$f, envir = loop$frame)
  assign(loop$about$f, loop$f, loop$frame)
  if (loop$about$looks_up_once) {
    native_become(loop$stand_in, loop$f)
  }
  loop$frame <- loop$owner <- NULL
}

# Begins a round with the `call` that R's loop makes, and then makes it.
first_of_round <- function(loop, plan, call) {
  frame <- loop$frame
  if (loop$about$looks_up_once) {
    call[[1L]] <- loop$f
  }
  arguments <- forcing(call, frame)
  loop$prepare_fork <- function() unwatch_calls(loop)
  loop$iterate <- function(k) {
    if (!loop$about$looks_up_once) {
      frame$i <- k
    }
    for (j in seq_along(frame$dots)) {
      arguments[[j + 2L]][[3L]] <- (k - 1L) %% length(frame$dots[[j]]) + 1L
    }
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
    looping(
      "mapply",
      "FUN",
      quote(if (...length()) ..1),
      quote(max(lengths(dots))),
      looks_up_once = TRUE
    ),
    looping(c("map_", "map2_"), ".f", quote(.x), quote(n), package = "purrr"),
    looping("pmap_", ".f", first_column, quote(n), package = "purrr")
  )
}
