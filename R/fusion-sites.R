# A site is an expression of arithmetic, or a loop, in byte code that gpurs has had compiled.
#
# R's compiler writes its usual code for it, and at the end we add a detour to the native driver.
# While a site is armed, its first instruction is a jump to that. One that meets only small operands
# is disarmed, and is then R's own code again, at R's own speed.

fusion <- list2env(
  parent = emptyenv(),
  list(
    # What arm() takes, for each site whose code may still exist.
    switches = list(),
    # About how many nanoseconds passes have saved.
    saved = 0,
    # Whether the compiler is within a site, whose usual code needs no others.
    is_within = FALSE,
    # The code and functions that have been looked at since useGpu() began.
    seen = NULL,
    # Each function of a package that has been given sites, with its own code.
    borrowed = NULL,
    # What has_own_bits() has found.
    bits = list(),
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
  place <- buffer$savecurloc()
  site <- if (may_inline && !fusion$is_within) {
    new_site(call, context, place) %or% loop_site(call, context, place)
  }
  if (is.null(site)) {
    return(own(call, buffer, context, may_inline))
  }
  state <- environment(buffer$putcode)
  first <- state$codeCount
  if (is.null(site$sequence)) {
    on.exit(fusion$is_within <- FALSE)
    fusion$is_within <- TRUE
    own(call, buffer, context, may_inline)
    fusion$is_within <- FALSE
  } else {
    buffer$putcode(opcode("CALLSPECIAL"), buffer$putconst(as.call(list(quote(`{`), site$code))))
    if (context$tailcall) buffer$putcode(opcode("INVISIBLE"), opcode("RETURN"))
  }
  width <- 1L + compiler_part("Opcodes.argc")[[state$codeBuf[[first + 1L]] + 1L]]
  # A jump takes two words.
  if (width >= 2L) {
    end <- if (!context$tailcall) state$codeCount
    detour <- list(first = first, width = width, end = end, place = place, site = site)
    state$detours <- c(state$detours, list(detour))
  }
}

# NULL unless `call` is arithmetic.
new_site <- function(call, context, place) {
  nodes <- site_nodes(call, context)
  if (is.null(nodes)) {
    return(NULL)
  }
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
  list2env(c(site, credit = 2, stamp = fusion$stamp), parent = fusion$stamp)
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
  driver <- as.call(list(attr, hook_code, "driver"))
  instructions <- c(detour$before, driving(expr, driver, detour$site))
  for (k in seq_along(instructions)) {
    do.call(put, c(names(instructions)[k], lapply(instructions[[k]], buffer$putconst)))
  }
  if (!is.null(detour$after)) {
    buffer$putcode(detour$after)
  } else if (is.null(detour$end)) {
    lapply(c(if (!is.null(detour$site$sequence)) "INVISIBLE", "RETURN"), put)
  } else {
    put("GOTO", detour$end)
  }
  jump
}
