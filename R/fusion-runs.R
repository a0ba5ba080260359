# Evaluates the expression of a site, operand by operand and in R's order.
#
# Calls on large, ordinary operands become pending terms, and any other is made at once by R itself.
# So that warnings keep their order, terms that may warn are computed before anything else that the
# user could notice. See also fusion-reads.R.

fusion_driver <- function() fusion$driver <- fusion$driver %or% native_driver(begin_drive)

# Called by the native driver with a site, or with a list of a statement, its number and its place
# in a file. Gives a function that the driver calls until it is done, with a holder of the value
# that was last asked for.
#
# That gives a list of some code to evaluate, and NULL. Its last answer has the code or a holder of
# the result, and all the holders that are to be emptied.
begin_drive <- function(subject) {
  if (is.list(subject)) {
    return(function(holder) {
      list(handed(subject[[1L]], parent.frame(), subject[[2L]], subject[[3L]]), list())
    })
  }
  is_ours <- enter_site(subject)
  depth <- sys.nframe() - 1L
  caller <- if (depth) `attr<-`(sys.call(depth), "srcref", NULL)
  if (!is.null(subject$sequence)) {
    return(loop_driver(subject, parent.frame(), caller))
  }
  if (!is_ours || !runs_own_functions(subject, parent.frame())) {
    return(function(holder) list(subject$expr, list()))
  }
  run <- list2env(list(site = subject, at = 0L, stack = list(), lent = list(), caller = caller))
  run$saved_before <- fusion$saved
  run$receiver <- if (subject$is_result && depth > 1L) receiver_of(run, depth)
  function(holder) advance(run, holder, parent.frame())
}

# The run that has called the function at that `depth` for an operand, if nothing else can see the
# result.
receiver_of <- function(run, depth) {
  outer <- if (identical(sys.function(depth - 1L), awaiting)) sys.frame(depth - 1L)$run
  is_direct <- !is.null(outer) && identical(outer$site$nodes[[outer$at]]$expr, run$caller)
  if (is_direct && is.null(call_from(sys.frame(depth), sys.on.exit))) outer
}

# Whether each function of the site is R's own where it runs, and has all its arguments.
runs_own_functions <- function(site, frame) {
  for (name in site$functions) {
    if (!is_own_function(get0(name, frame, mode = "function"), name)) {
      return(FALSE)
    }
  }
  for (name in site$passed) {
    if (do.call(is_absent, list(name), envir = frame)) {
      return(FALSE)
    }
  }
  TRUE
}

is_absent <- function(argument) missing(argument)

# An S4 generic counts if it was made from R's function. See goes_to_default().
is_own_function <- function(f, name) {
  identical(f, own_function(name)) ||
    (isS4(f) && identical(attr(attr(f, "generic"), "package"), "base") && f@generic == name)
}

# Whether R's own method is the one for a term, which has only its implicit class.
goes_to_default <- function(name, term, frame) {
  rank <- length(term$attributes[["dim"]])
  classes <- c(if (rank == 2L) "matrix", if (rank) "array", term$type, "numeric")
  f <- get0(name, frame, mode = "function")
  if (isS4(f)) {
    class <- if (rank || term$type != "double") classes[1L] else "numeric"
    method <- environment(f)$.AllMTable[[class]] %or%
      methods::selectMethod(f, class, optional = TRUE, doCache = TRUE)
    if (!inherits(method, "derivedDefaultMethod")) {
      return(FALSE)
    }
  }
  !name %in% s3_generics ||
    identical(s3_methods(name, classes, frame), list(own_function(paste0(name, ".default"))))
}

# The methods of R's generic `name` for those `classes`, and its default, as `frame` sees them.
s3_methods <- function(name, classes, frame) {
  home <- environment(own_function(name)) %or% .BaseNamespaceEnv
  unlist(lapply(paste(name, c(classes, "default"), sep = "."), function(method) {
    get0(method, frame, mode = "function") %or% home$.__S3MethodsTable__.[[method]]
  }))
}

s3_generics <- c("mean", "median", "rowsum", "chol", "solve")

advance <- function(run, holder, frame) {
  if (!is.null(holder)) {
    describe_again(run)
    push(run, run$received %or% lent_term(run, holder))
    run$received <- NULL
  }
  nodes <- run$site$nodes
  while (run$at < length(nodes)) {
    run$at <- run$at + 1L
    node <- nodes[[run$at]]
    code <- switch(
      node$kind,
      constant = push(run, constant_term(node$expr)),
      operand = operand_code(run, node, frame),
      gate = pass_gate(run, nodes[[node$to]], node$to, frame),
      call = combine(run, node, frame)
    )
    if (!is.null(code) && run$at < length(nodes)) {
      read_ahead(run, nodes[[run$at]], frame)
      return(list(code, NULL))
    }
    if (!is.null(code)) {
      return(finish_run(run, code))
    }
  }
  term <- run$stack[[1L]]
  if (is_pending(term) && !is.null(run$receiver)) {
    return(pass_on(run, term))
  }
  compute_due(run, 1L)
  finish_run(run, run$stack[[1L]]$holder)
}

# A function's result stays pending for the run that awaits it, and the function returns NULL.
pass_on <- function(run, term) {
  receiver <- run$receiver
  receiver$received <- term
  receiver$lent <- c(receiver$lent, run$lent)
  leave_site(run$site, fusion$saved - run$saved_before + term$length * term$work)
  list(list(NULL), list())
}

finish_run <- function(run, result) {
  leave_site(run$site, fusion$saved - run$saved_before)
  list(result, run$lent)
}

lent_term <- function(run, holder) {
  run$lent <- c(run$lent, list(holder))
  held_term(holder)
}

push <- function(run, term) {
  run$stack <- c(run$stack, list(term))
  NULL
}

pop <- function(run, count) {
  kept <- length(run$stack) - count
  operands <- run$stack[kept + seq_len(count)]
  run$stack <- run$stack[seq_len(kept)]
  operands
}

# Computes the terms at some `places` of the stack, and those up to the `last` that may warn.
compute_due <- function(run, places = integer(), last = length(run$stack)) {
  for (k in seq_len(last)) {
    term <- run$stack[[k]]
    if (is_pending(term) && (term$may_warn || k %in% places)) {
      run$stack[[k]] <- computed(term, run)
    }
  }
}

computed <- function(term, run) {
  if (!is_pending(term)) {
    return(term)
  }
  holder <- entry_point(in_one_pass(term))
  if (is.null(holder)) {
    code <- call_code(term$node, lapply(term$operands, computed, run))
    code <- within_call(code, term$node$within %or% run$caller, NULL)
    return(lent_term(run, list(unreplaced(eval(code, asNamespace("stats"))), FALSE)))
  }
  fusion$saved <- fusion$saved + term$length * term$work
  lent_term(run, holder)
}

operand_code <- function(run, node, frame) {
  if (is.symbol(node$expr) && !is.null(native_peek(node$expr, frame))) {
    return(node$expr)
  }
  compute_due(run)
  # The user's function may leave its result pending, unless it would notice one more frame.
  f <- if (is.call(node$expr) && is.symbol(node$expr[[1L]])) native_peek(node$expr[[1L]], frame)
  is_awaited <- is_user_function(f) && !any(startsWith(all.names(body(f)), "sys."))
  within_call(
    node$code,
    node$within %or% if (is_awaited) run$caller,
    node$srcref,
    if (is_awaited) run
  )
}

# After the first operand of the call in `node`: NULL to go on, or else code that makes the call.
pass_gate <- function(run, node, place, frame) {
  top <- length(run$stack)
  gate <- fusion_rules[[node$name]]$gate
  if (gate(run$stack[[top]])) {
    return(NULL)
  }
  if (node$name %in% factoring_functions) {
    compute_due(run, last = top - 1L)
    run$stack[[top]] <- on_card(run$stack[[top]], node$name, run, frame)
  }
  compute_due(run, top)
  if (gate(run$stack[[top]])) {
    return(NULL)
  }
  run$at <- place
  call_code(node, pop(run, 1L), frame)
}

# NULL once the call in `node` has become a term, or else code that makes it.
combine <- function(run, node, frame) {
  row <- fusion_rules[[node$name]]
  places <- length(run$stack) - node$count + seq_len(node$count)
  sizes <- numeric(node$count)
  for (k in seq_along(places)) {
    sizes[k] <- max(0, run$stack[[places[k]]]$length)
  }
  # One that is recycled would be computed again and again.
  early <- places[seq_along(places) > row$fuses | sizes < max(sizes)]
  if (length(early) && any(vapply(run$stack[early], is_pending, NA))) {
    compute_due(run, early, max(early))
  }
  arguments <- `names<-`(run$stack[places], node$parameters)
  if (row$has_frame) {
    arguments$frame <- frame
  }
  term <- do.call(row$term, arguments)
  if (is.null(term) || (node$is_closure && !goes_to_default(node$name, arguments[[1L]], frame))) {
    compute_due(run, places)
    return(within_call(call_code(node, pop(run, node$count), frame), node$within, node$srcref))
  }
  if (!is_pending(term)) {
    pop(run, node$count)
    return(push(run, lent_term(run, term$holder)))
  }
  last <- length(term$steps)
  if (!node$is_closure && is.null(term$totals)) {
    # These two warn in the name of whatever function is running.
    is_nameless <- node$name %in% c("log2", "log10")
    term$steps[[last]][5L] <- list(if (is_nameless) node$within %or% run$caller else node$expr)
  }
  term[c("node", "operands")] <- list(node, pop(run, node$count))
  push(run, term)
  if (!is.null(term$totals)) {
    compute_due(run, length(run$stack))
  }
  NULL
}
