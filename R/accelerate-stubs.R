# A function is replaced in place: its byte code is exchanged for a stub. So every namespace, table
# of methods and variable that holds the function has the replacement, and has the original again
# once the code is put back.
#
# A stub tests whether the call is large, and otherwise runs the original code. Byte code carries
# the expression that it was made from, and a stub carries the original's. So body(), identical()
# and printing see R's own function. A stub that is saved or copied finds no hook to call, and is
# just that.

# What a stub calls, from a place that every R has and that is not saved with a function.
hook_name <- ".useGpu"
hook_code <- call("$", quote(.AutoloadEnv), as.name(hook_name))

set_hook <- function(hook) {
  if (!is.null(hook)) {
    assign(hook_name, hook, .AutoloadEnv)
  } else if (exists(hook_name, .AutoloadEnv, inherits = FALSE)) {
    rm(list = hook_name, envir = .AutoloadEnv)
  }
}

# The parameters of `f`, in the order in which its code first mentions them. That is the order in
# which R evaluates the arguments, and it matters where they draw random numbers.
forcing_order <- function(f) {
  parameters <- setdiff(names(formals(f)), "...")
  union(intersect(all.names(body(f)), parameters), parameters)
}

# The test `is_large`, after the arguments that R would have evaluated before those that it uses.
in_forcing_order <- function(is_large, f) {
  order <- forcing_order(f)
  guarded <- function(code) {
    if (!is.call(code)) {
      NULL
    } else if (identical(code[[1L]], quote(missing))) {
      all.vars(code)
    } else {
      unlist(lapply(as.list(code)[-1L], guarded))
    }
  }
  used <- order %in% setdiff(all.vars(is_large), guarded(is_large))
  earlier <- setdiff(order[seq_len(max(0L, which(used)))], guarded(is_large))
  earlier <- earlier[!vapply(formals(f)[earlier], is.call, NA)]
  if (length(earlier) < 2L) is_large else as.call(c(quote(`{`), lapply(earlier, as.name), is_large))
}

# The compiler keeps a call of substitute() whole among the constants, where it is then exchanged.
places <- list(quote(substitute(.large)), quote(substitute(.small)))

stub_code <- function(f, name, row, otherwise = places[[2L]]) {
  test <- row$is_large %or% FALSE
  if (!is.null(row$loop)) {
    test <- call("{", loop_gate_code(name, row$loop), test)
  }
  call("if", in_forcing_order(test, f), places[[1L]], otherwise)
}

# A serialised function with that code, in which the `parameters` are local variables.
compile_stub <- function(code, parameters = formals(function(...) NULL)) {
  shape <- as.function(c(parameters, code), baseenv())
  serialize(compiler::cmpfun(shape, list(optimize = 3L, suppressAll = TRUE)), NULL)
}

# Those of the functions named that a namespace defines, and that are not being traced.
own_functions <- function(home, names) {
  found <- mget(names, home, ifnotfound = list(NULL))
  Filter(function(f) typeof(f) == "closure" && !isS4(f) && identical(environment(f), home), found)
}

# The stubs of the packages that come with R, by their functions' names. See `compiled_stubs`.
compile_stubs <- function() {
  homes <- lapply(Filter(\(x) nzchar(system.file(package = x)), bundled_packages), asNamespace)
  codes <- lapply(replacement_table(), function(row) {
    found <- unlist(lapply(homes, own_functions, row$functions))
    Map(function(name, f) stub_code(f, name, row), names(found), found)
  })
  lapply(do.call(c, codes), compile_stub)
}

# Byte code for the function `f`, which goes by `name` and has the `original` code. If it
# `is_eager`, it hands small calls over too.
new_stub <- function(f, name, original, row, is_eager) {
  hand_over <- function(is_large) {
    asking <- as.call(list(hook_code, name, is_large))
    choice <- bquote(if (is.function(.(hook_code))) .(asking) else "original")
    # Functions that the compiler inlines can be replaced only in the source.
    as.call(list(quote(switch), choice, result = quote(.result()), source = body(f), original))
  }
  branches <- list(
    hand_over(TRUE),
    if (is_eager) hand_over(FALSE) else as.call(list(quote(`{`), original))
  )
  # A short body is compiled again, since entering other byte code would slow it down.
  is_inlined <- !is_eager && length(all.names(body(f))) < 50L
  code <- stub_code(f, name, row, if (is_inlined) body(f) else places[[2L]])
  known <- if (!is.null(compiled_stubs[[name]])) unserialize(compiled_stubs[[name]])
  is_known <- !is.null(known) && identical(body(known), code)
  stub <- native_contents(if (is_known) known else unserialize(compile_stub(code, formals(f))))
  constants <- if (typeof(stub) == "bytecode") native_contents(stub)
  if (!is.list(constants) || !identical(constants[[1L]], code)) {
    abort("internal", "gpurs cannot replace functions in this version of R")
  }
  for (k in seq_along(places)) {
    constants[vapply(constants, identical, NA, places[[k]])] <- branches[k]
  }
  native_set_contents(stub, c(list(body(f)), constants[-1L]))
  stub
}

# An environment for a function that has a row in the table: `f`, and its code for each state.
new_target <- function(f, name, row) {
  original <- native_contents(f)
  target <- list2env(list(f = f, off = original, has_device = row$has_device))
  stub <- function(is_eager) new_stub(f, name, original, row, is_eager)
  usual <- function() if (is.null(row$is_large)) original else stub(!is.null(row$quick))
  delayedAssign("usual", usual(), assign.env = target)
  is_only_loop <- !is.null(row$loop) && is.null(row$ours)
  delayedAssign("eager", if (is_only_loop) target$usual else stub(TRUE), assign.env = target)
  target
}

# Gives a target the code of a `state`: "off", "usual", or "eager" for small calls too.
set_code <- function(target, state, generic) {
  is_usual <- state == "eager" && !target$has_device && !takes_small_arrays()
  code <- target[[if (is_usual) "usual" else state]]
  for (f in c(target$f, if (!is.null(generic)) s4_copies(target$f, generic))) {
    native_set_contents(f, code)
  }
}

# The S4 generics that exist, by name. Each is a function, or a list of those of several packages.
s4_generics <- function(names) {
  mget(names, asNamespace("methods")$.genericTable, ifnotfound = list(NULL))
}

# An S4 generic that is made from a function keeps copies of it, as its default method.
s4_copies <- function(f, generics) {
  methods <- lapply(c(generics), function(generic) {
    tables <- mget(c(".MTable", ".AllMTable"), environment(generic), ifnotfound = list(NULL))
    c(attr(generic, "default"), unlist(lapply(tables, as.list), use.names = FALSE))
  })
  is_copy <- function(method) {
    identical(environment(method), environment(f)) && identical(body(method), body(f))
  }
  Filter(is_copy, unlist(methods))
}
