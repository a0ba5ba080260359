# The ways in which gpurs is handed code: by withGpu(), by source(), by R's own compiler, and as a
# function that such code uses or that is passed to optim() and its kin.

# Functions that call those that they are given.
calling_functions <- c(
  c("apply", "lapply", "sapply", "vapply", "mapply", "tapply", "Map", "Reduce", "do.call", "outer"),
  c("optim", "optimHess", "optimize", "optimise", "nlm", "nlminb", "uniroot", "integrate")
)

# Has the code that the variable `name` waits to evaluate handed over, a statement at a time.
hand_promise <- function(name, frame) {
  expr <- native_promise(name, frame)[[1L]]
  if (is.null(expr)) {
    return()
  }
  lazily <- function(code, line) {
    srcref <- attr(expr, "srcref")[line + 1L][[1L]]
    subject <- list(code, line, srcref)
    if (is.call(code)) assembled(code, driving(code, fusion_driver(), subject), srcref) else code
  }
  code <- if (identical(expr[[1L]], quote(`{`))) {
    statements <- as.vector(expr, "list")[-1L]
    block <- as.call(c(quote(`{`), Map(lazily, statements, seq_along(statements))))
    assembled(expr, list(CALLSPECIAL = list(`attributes<-`(block, attributes(expr)))))
  }
  native_set_promise(name, frame, code %or% lazily(expr, 1L))
}

# What to evaluate in `env` in place of a statement. Sites that were disarmed get another try.
handed <- function(code, env, line, srcref) {
  mark_statement(code, line)
  if (acceleration$state == "off" || !is.call(code) || is_definition(code)) {
    return(code)
  }
  hand_functions_in(code, env)
  arm_all(TRUE)
  if (!mentions(code, c(fused_names, "for")) || !may_be_large(code, env)) {
    return(code)
  }
  if (mentions(code, "browser")) {
    return(code)
  }
  tryCatch(compiled_statement(code, env, srcref), error = function(error) code)
}

compiled_statement <- function(code, env, srcref) {
  compile_with_sites(environment())
  scope <- compiler_part("makeCenv")(env)
  context <- compiler_part("make.toplevelContext")(scope, list(suppressAll = TRUE))
  context$env <- compiler_part("addCenvVars")(scope, compiler_part("findLocals")(code, context))
  # Like a promise's, the code may return from a function that is running.
  promising <- compiler_part("make.promiseContext")(context)
  compiler_part("genCode")(code, promising, loc = list(expr = code, srcref = srcref))
}

is_assignment <- function(code) {
  is_call <- is.call(code) && length(code) == 3L
  is_call && called_name(code) %in% c("<-", "=") && is.symbol(code[[2L]])
}

# A function is compiled only once it is used.
is_definition <- function(code) {
  is_assignment(code) && is.call(code[[3L]]) && identical(code[[3L]][[1L]], quote(`function`))
}

# Whether code holds anything of which large arrays could be made. Compiling a statement takes a
# millisecond or two, which a script of many small ones would notice.
may_be_large <- function(code, env) {
  if (is.call(code)) {
    parts <- as.vector(code, "list")[-seq_len(1L + is_assignment(code))]
    repeats <- called_name(code) %in% c("function", "for", "while", "repeat")
    return(repeats || any(vapply(parts, may_be_large, NA, env)))
  }
  side <- sqrt(least_fused_cells())
  is_name <- is.symbol(code) && nzchar(code)
  x <- if (is_name) {
    native_peek(code, env)
  } else if (!is.symbol(code)) {
    code
  }
  if (is.null(x)) {
    is_name && exists(as.character(code), env)
  } else if (is.atomic(x) && !is.object(x)) {
    length(x) >= side || (is.numeric(x) && any(x >= side, na.rm = TRUE))
  } else {
    !is.function(x) && !(is.data.frame(x) && .row_names_info(x, 2L) < side)
  }
}

# Hands over the user's functions that `code` calls or passes on. Others that it names are left as
# they print, unless they are compiled already.
hand_functions_in <- function(code, env) {
  hand_package_loops(code)
  names <- all.names(code, unique = TRUE)
  only_named <- if (!any(names %in% calling_functions)) all.vars(code)
  for (name in names[nzchar(names)]) {
    f <- native_peek(as.name(name), env)
    if (typeof(f) == "closure" && (!name %in% only_named || is_compiled(f))) {
      hand_function(f)
    }
  }
}

is_user_function <- function(f) typeof(f) == "closure" && !isNamespace(topenv(environment(f), NULL))

is_compiled <- function(f) typeof(native_contents(f)) == "bytecode"

# Gives a function of the user's code with sites, in place.
hand_function <- function(f) {
  code <- native_contents(f)
  if (!is_user_function(f) || isS4(f) || isdebugged(f) || is_seen(code)) {
    return()
  }
  if (!has_sites(f)) {
    give_sites(f)
  }
  hand_functions_in(body(f), environment(f))
}

has_sites <- function(f) {
  is_compiled(f) && any(vapply(native_contents(native_contents(f)), identical, NA, fusion$stamp))
}

give_sites <- function(f) {
  if (mentions(body(f), c(fused_names, "for"))) {
    compile_with_sites(environment())
    compiled <- tryCatch(compiler::cmpfun(f, list(suppressAll = TRUE)), error = function(error) f)
    native_set_contents(f, native_contents(compiled))
  }
}

# A package's function that has needed long work on an array is likely to do arithmetic on such
# arrays too. If it is short enough to compile in a moment, it has sites from its next call on,
# until restore_package_functions().
hand_package_function <- function(frame) {
  running <- if (!is.na(package_of(frame))) call_from(frame, sys.function)
  is_short <- !is.null(running) && length(all.names(body(running))) <= 300L
  code <- native_contents(running)
  f <- if (is_short && !is_seen(code)) function_with(code, topenv(frame, NULL))
  if (!is.null(f)) {
    fusion$borrowed <- c(list(list(f, code)), fusion$borrowed)
    give_sites(f)
    is_seen(native_contents(f))
  }
}

# The function of a namespace that has this `code`, of which sys.function() gives only a copy.
function_with <- function(code, home) {
  for (name in setdiff(names(home), names(replacements))) {
    f <- native_peek(as.name(name), home)
    if (typeof(f) == "closure" && !isS4(f) && identical(native_contents(f), code)) {
      return(f)
    }
  }
}

restore_package_functions <- function() {
  for (pair in fusion$borrowed) {
    native_set_contents(pair[[1L]], pair[[2L]])
  }
  fusion$borrowed <- NULL
}

is_seen <- function(code) {
  fusion$seen <- fusion$seen %or% utils::hashtab("address")
  was_seen <- utils::gethash(fusion$seen, code, FALSE)
  utils::sethash(fusion$seen, code, TRUE)
  was_seen
}

# Gives a `prepare` that hands over the arguments of these names, where that evaluates nothing else.
handing <- function(names) {
  function(frame) {
    for (name in lapply(intersect(names, names(frame)), as.name)) {
      is_written_out <- identical(native_promise(name, frame)[[1L]][[1L]], quote(`function`))
      # A loop that is watched has evaluated its function.
      is_known <- is_written_out || bindingIsActive(name, frame)
      f <- if (is_known) eval(name, frame) else native_peek(name, frame)
      hand_function(f)
    }
  }
}

# source() looks eval() up just before each statement, which it has in `ei`. Doing the work then
# leaves the stack of calls as scripts expect it.
prepare_source <- function(frame) {
  hand_statement <- function() {
    if (is.expression(frame$ei) && isFALSE(frame$verbose)) {
      # It keeps the last statement's value, which R would therefore copy to change it.
      if (identical(names(frame$yy), c("value", "visible"))) {
        native_take(frame$yy)
      }
      srcref <- attr(frame$ei, "srcref")[[1L]]
      code <- handed(frame$ei[[1L]], frame$envir, frame$i, srcref)
      # source() goes on to look into what must be a call.
      if (typeof(code) == "bytecode") {
        frame$ei[[1L]] <- as.call(list(`{`, code))
      }
    }
    eval
  }
  add_locals(frame, list())
  makeActiveBinding("eval", hand_statement, parent.env(frame))
  NULL
}

# A script may itself call useGpu().
hand_running_scripts <- function() {
  for (n in seq_len(sys.nframe())) {
    frame <- sys.frame(n)
    if (identical(sys.function(n), source) && identical(parent.env(frame), .BaseNamespaceEnv)) {
      prepare_source(frame)
    }
  }
}
