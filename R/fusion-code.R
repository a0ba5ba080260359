# Writes short pieces of byte code. Such code carries the expression that it stands for, which is
# what substitute(), sys.call() and errors show, whatever it does.

compiler_part <- function(name) environment(compiler::cmpfun)[[name]]

opcode <- function(name) compiler_part(paste0(name, ".OP"))

# Code that stands for `expr`. Each of the `instructions` is named by its opcode, and has any
# constant that it takes in a list. The compiler's own buffer would take ten times as long.
assembled <- function(expr, instructions, srcref = NULL) {
  fusion$version <- fusion$version %or% compiler_part("make.codeBuf")(NULL)$code()
  words <- fusion$version
  constants <- list(expr)
  for (k in seq_along(instructions)) {
    own <- instructions[[k]]
    words <- c(words, opcode(names(instructions)[k]), if (length(own)) length(constants))
    constants <- c(constants, own)
  }
  words <- as.integer(c(words, opcode("RETURN")))
  index <- function(place, class) list(`class<-`(c(NA, rep.int(place, length(words) - 1L)), class))
  lines <- if (!is.null(srcref)) c(list(srcref), index(length(constants), "srcrefsIndex"))
  constants <- c(constants, lines, index(0L, "expressionsIndex"))
  buffer <- list(
    code = \() words,
    const = \() constants,
    putconst = c,
    patchlabels = c,
    commitlocs = c
  )
  compiler_part("codeBufCode")(buffer, NULL)
}

# The instructions that call `f` with a promise of each of the `arguments`, as the call `expr`.
calling <- function(expr, f, arguments, tags = NULL) {
  instructions <- list(LDCONST = list(f), CHECKFUN = NULL)
  for (k in seq_along(arguments)) {
    is_code <- is.language(arguments[[k]]) || typeof(arguments[[k]]) == "bytecode"
    instructions <- c(
      instructions,
      if (is_code) list(MAKEPROM = arguments[k]) else list(PUSHCONSTARG = arguments[k]),
      if (length(tags) && nzchar(tags[k])) list(SETTAG = list(as.name(tags[k])))
    )
  }
  c(instructions, list(CALL = list(expr)))
}

# Runs `code` as an argument of `call`, of which some errors and warnings tell.
within_call <- function(code, call, srcref, run = NULL) {
  if (is.null(call)) code else assembled(call, calling(call, awaiting, list(code, run)), srcref)
}

# Its frame shows that a `run` waits for the value: see receiver_of().
awaiting <- function(value, run) value

# The arguments of a call, with TRUE for each empty subscript, which picks all.
arguments_of <- function(call) {
  arguments <- as.vector(call, "list")[-1L]
  if (identical(call[[1L]], quote(`[`))) {
    arguments[vapply(arguments, is.symbol, NA) & !nzchar(arguments)] <- TRUE
  }
  arguments
}

# Makes the call of a `node` as it is written, with its leading arguments evaluated already. A
# variable that still has its value in `frame` is read again, since R copies what has been a
# constant of code.
call_code <- function(node, operands, frame = emptyenv()) {
  expr <- node$expr
  if (node$name == "log") {
    return(assembled(
      expr,
      list(LDCONST = operands[[1L]]$holder[1L], LOG = list(expr)),
      node$srcref
    ))
  }
  # This one evaluates its own arguments, of which the first is only a name.
  if (node$name == "[" && length(operands) == 1L) {
    return(expr)
  }
  arguments <- arguments_of(expr)
  for (k in seq_along(operands)) {
    is_bound <- is.symbol(arguments[[k]]) &&
      is_ordinary(operands[[k]]) &&
      identical(native_peek(arguments[[k]], frame), operands[[k]]$holder[[1L]], FALSE, FALSE, FALSE)
    if (is.language(arguments[[k]]) && !is_bound) {
      holder <- operands[[k]]$holder
      # An operator uses a temporary again, which shows in the attributes of some results.
      loading <- if (holder[[2L]] && node$name %in% arithmetic_operators) {
        calling(arguments[[k]], native_take, list(holder))
      }
      arguments[[k]] <- assembled(arguments[[k]], loading %or% list(LDCONST = holder[1L]))
    }
  }
  instructions <- calling(expr, .subset, arguments, names(arguments))
  if (node$name != "[") {
    instructions <- c(list(GETFUN = list(expr[[1L]])), instructions[-(1:2)])
  }
  assembled(expr, instructions, node$srcref)
}

# The instructions that hand a `subject` to the native driver. See begin_drive().
driving <- function(expr, driver, subject) calling(expr, .External2, list(driver, subject))
