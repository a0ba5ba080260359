# A site is an expression of arithmetic in byte code that gpurs has had compiled.
#
# R's compiler writes its usual code for it, and at the end we add a detour to the native driver. While
# a site is armed, its first instruction is a jump to that. One that meets only small operands is
# disarmed, and is then R's own code again, at R's own speed.

fusion <- list2env(
  parent = emptyenv(),
  list(
    # What arm() takes, for each site whose code may still exist.
    switches = list(),
    # About how many nanoseconds passes have saved.
    saved = 0,
    # The call that a run has just asked for as an operand: see receiver_of().
    awaited = NULL,
    # Whether the compiler is within a site, whose usual code needs no others.
    is_within = FALSE,
    # The code and functions that have been looked at since useGpu() began.
    seen = NULL,
    # Tells what was compiled in this process from a copy that was saved.
    stamp = new.env(parent = emptyenv())
  )
)

# Arms or disarms some sites, and gives those that were not so already.
arm <- function(switches, is_armed) switches[which(native_arm(switches, is_armed))]

arm_all <- function(is_armed) {
  fusion$switches <- fusion$switches[!is.na(native_arm(fusion$switches, is_armed))]
}

# A site has credit for so many more runs that gain nothing. Gives whether it is this process's.
enter_site <- function(site) {
  is_ours <- identical(site$stamp, fusion$stamp)
  site$credit <- max(-1, site$credit - 1)
  if (is_ours && site$credit <= 0) {
    arm(list(site$switch), FALSE)
  }
  is_ours
}

leave_site <- function(site, saved) {
  if (saved > 0) {
    site$credit <- min(50, site$credit + saved / (4e4 * length(site$nodes)))
    arm(list(site$switch), site$credit > 0 && acceleration$state != "off")
  }
}

# What R serialises meanwhile has only its usual code.
prepare_saving <- function(frame) {
  on_exit_of(frame, arm, arm(fusion$switches, FALSE), TRUE)
  keeping_exits(frame)
}

# Has R's compiler make sites, until the function that owns `frame` ends.
compile_with_sites <- function(frame) {
  stand_in <- function(name, ours) {
    f <- compiler_part(name)
    if (is_compiled(f)) {
      own <- as.function(c(formals(f), list(NULL)), environment(f))
      native_set_contents(own, native_contents(f))
      on_exit_of(frame, function() native_set_contents(f, native_contents(own)))
      native_set_contents(f, as.call(c(ours, own, lapply(names(formals(f)), as.name))))
    }
  }
  suspendInterrupts({
    stand_in("cmpCall", compile_call)
    stand_in("codeBufCode", finish_code)
  })
  NULL
}

# `buffer` and `context` are the compiler's, and `own` is its function.
compile_call <- function(own, call, buffer, context, may_inline) {
  nodes <- if (may_inline && !fusion$is_within) site_nodes(call, context)
  if (is.null(nodes)) {
    return(own(call, buffer, context, may_inline))
  }
  state <- environment(buffer$putcode)
  first <- state$codeCount
  on.exit(fusion$is_within <- FALSE)
  fusion$is_within <- TRUE
  own(call, buffer, context, may_inline)
  fusion$is_within <- FALSE
  width <- 1L + compiler_part("Opcodes.argc")[[state$codeBuf[[first + 1L]] + 1L]]
  # A jump takes two words.
  if (width >= 2L) {
    end <- if (!context$tailcall) state$codeCount
    detour <- list(first = first, width = width, end = end, place = buffer$savecurloc())
    state$detours <- c(
      state$detours,
      list(c(detour, site = new_site(call, nodes, context, detour$place)))
    )
  }
}

new_site <- function(call, nodes, context, place) {
  promising <- compiler_part("make.promiseContext")(context)
  for (k in seq_along(nodes)) {
    nodes[[k]]$srcref <- place$srcref
    if (nodes[[k]]$kind == "operand" && mentions(nodes[[k]]$expr, c("function", fused_names))) {
      nodes[[k]]$code <- compiler_part("genCode")(nodes[[k]]$expr, promising, loc = place)
    }
  }
  part <- function(name) unique(unlist(lapply(nodes, `[[`, name)))
  functions <- c(part("name"), if (mentions(call, "(")) "(")
  site <- list(expr = call, nodes = nodes, functions = functions, passed = part("passed"))
  site$is_result <- context$tailcall && context$toplevel
  list2env(c(site, credit = 2, stamp = fusion$stamp), parent = emptyenv())
}

finish_code <- function(own, buffer, context) {
  detours <- environment(buffer$putcode)$detours
  jumps <- lapply(detours, emit_detour, buffer)
  buffer$putconst(fusion$stamp)
  code <- own(buffer, context)
  for (k in seq_along(detours)) {
    places <- as.integer(c(detours[[k]]$first, detours[[k]]$width, jumps[[k]]))
    switch <- detours[[k]]$site$switch <- list(native_weak_reference(code), places)
    fusion$switches[[length(fusion$switches) + 1L]] <- switch
    arm(list(switch), TRUE)
  }
  code
}

# Gives the place of a jump that is there for comparison. After it comes a second, which changes
# places with the site's first instruction. Without gpurs, the detour leads to that instruction.
emit_detour <- function(detour, buffer) {
  put <- function(name, ...) buffer$putcode(opcode(name), ...)
  expr <- detour$site$expr
  buffer$restorecurloc(detour$place)
  jump <- environment(buffer$putcode)$codeCount
  start <- jump + detour$width + 4L
  put("GOTO", start)
  put("GOTO", start)
  replicate(detour$width - 2L, put("RETURN"))
  put("GOTO", detour$first + detour$width)
  put("CALLSPECIAL", buffer$putconst(hook_code))
  put("ISNULL")
  put("NOT", buffer$putconst(expr))
  put("BRIFNOT", buffer$putconst(expr), jump + 2L)
  instructions <- driving(expr, as.call(list(attr, hook_code, "driver")), detour$site)
  for (k in seq_along(instructions)) {
    do.call(put, c(names(instructions)[k], lapply(instructions[[k]], buffer$putconst)))
  }
  if (is.null(detour$end)) {
    put("RETURN")
  } else {
    put("GOTO", detour$end)
  }
  jump
}

mentions <- function(code, names) any(match(all.names(code), names, 0L))

# The operands and calls of a site in the order of their evaluation, or NULL if `call` is none.
site_nodes <- function(call, context) {
  root <- call_node(call, context)
  if (is.null(root) || has_jumps(call)) {
    return(NULL)
  }
  nodes <- list()
  add <- function(node) nodes[[length(nodes) + 1L]] <<- node
  visit <- function(expr, within, node = call_node(expr, context)) {
    if (!is.language(expr)) {
      return(add(list(kind = "constant", expr = expr)))
    }
    if (is_bracketed(expr, context)) {
      return(visit(expr[[2L]], within))
    }
    if (is.null(node)) {
      return(add(list(kind = "operand", expr = expr, code = expr, within = within)))
    }
    node$within <- within
    within <- if (node$is_closure) expr else within
    visit(expr[[2L]], within)
    gate <- if (!is.null(fusion_rules[[node$name]]$gate)) length(nodes) + 1L
    lapply(gate, function(place) add(list(kind = "gate")))
    if (!node$name %in% factoring_functions) {
      lapply(arguments_of(expr)[-1L], visit, within)
    }
    add(node)
    lapply(gate, function(place) nodes[[place]]$to <<- length(nodes))
  }
  visit(call, NULL, root)
  nodes
}

# Whether code may leave its place other than by ending, or begin with a label.
has_jumps <- function(code) {
  is.call(code) &&
    mentions(code, c("break", "next", "return", "repeat", "while")) &&
    !identical(code[[1L]], quote(`function`)) &&
    (mentions(code[[1L]], c("break", "next", "return", "repeat", "while")) ||
      any(vapply(
        as.vector(code, "list")[-1L],
        function(part) !missing(part) && has_jumps(part),
        NA
      )))
}

is_r_s_function <- function(name, context) {
  is_own_function(compiler_part("findFunDef")(name, context), name)
}

is_bracketed <- function(expr, context) {
  is.call(expr) &&
    identical(expr[[1L]], quote(`(`)) &&
    length(expr) == 2L &&
    !identical(expr[[2L]], quote(...)) &&
    is_r_s_function("(", context)
}

# A node for a call that has a rule, or NULL.
call_node <- function(expr, context) {
  name <- if (is.call(expr) && is.symbol(expr[[1L]])) as.character(expr[[1L]])
  row <- if (!is.null(name)) fusion_rules[[name]]
  if (is.null(row) || length(expr) < 2L || !is_r_s_function(name, context)) {
    return(NULL)
  }
  arguments <- arguments_of(expr)
  symbols <- arguments[vapply(arguments, is.symbol, NA)]
  if (any(as.character(symbols) %in% c("", "..."))) {
    return(NULL)
  }
  parameters <- matched_parameters(name, arguments)
  first <- arguments[[1L]]
  while (is_bracketed(first, context)) {
    first <- first[[2L]]
  }
  if (is.null(parameters) || (row$wraps && is.null(call_node(first, context)))) {
    return(NULL)
  }
  node <- list(kind = "call", expr = expr, name = name, count = length(arguments))
  is_closure <- !is.primitive(own_function(name))
  c(
    node,
    list(
      parameters = parameters,
      is_closure = is_closure,
      passed = if (is_closure || name == "[") symbols
    )
  )
}

# The names by which a rule takes the `arguments`, if it covers them all and R would evaluate them
# in the order in which they are written.
matched_parameters <- function(name, arguments) {
  covered <- formals(fusion_rules[[name]]$term)
  covered$frame <- NULL
  needed <- sum(as.character(covered) == "") - ("..." %in% names(covered))
  tags <- names(arguments) %or% character(length(arguments))
  if (name == "[") {
    is_of_matrix <- identical(tags, character(3L)) || identical(tags, c(character(3L), "drop"))
    return(if (is_of_matrix && is.symbol(arguments[[1L]])) tags)
  }
  if (name %in% factoring_functions) {
    return(if (!nzchar(tags[1L])) tags)
  }
  if (is.primitive(own_function(name)) || "..." %in% names(covered)) {
    is_covered <- tags == "" | (name == "sum" & tags == "na.rm" & seq_along(tags) == 2L)
    most <- if ("..." %in% names(covered)) {
      Inf
    } else {
      length(covered) - (name == "sum" && all(tags == ""))
    }
    return(if (all(is_covered) && length(tags) >= needed && length(tags) <= most) tags)
  }
  definition <- if (name == "mean") mean.default else own_function(name)
  numbered <- as.call(c(quote(f), stats::setNames(seq_along(arguments), tags)))
  matched <- tryCatch(unlist(as.list(match.call(definition, numbered))[-1L]), error = \(e) NULL)
  is_in_order <- !is.unsorted(matched[vapply(arguments[matched], is.language, NA)])
  is_covered <- all(names(matched) %in% names(covered)) &&
    all(names(covered)[seq_len(needed)] %in% names(matched)) &&
    matched[[1L]] == 1L &&
    !is.call(arguments[matched[names(matched) == "FUN"]][1L][[1L]])
  if (is_covered && is_in_order) names(sort(matched))
}
