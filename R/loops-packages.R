# `for` loops in the functions of packages. Compiling those again would take longer than most of
# them run, so sites are added to the byte code that they have.

# Gives sites to the packages' functions that the user's `code` calls, and to those that they name.
hand_package_loops <- function(code) {
  found <- package_functions_in(code)
  for (name in names(found)) {
    f <- found[[name]]
    home <- environment(f)
    names <- all.names(body(f), unique = TRUE)
    if ("UseMethod" %in% names) {
      names <- paste0(name, ".default")
    }
    lapply(c(f, own_functions(home, names[nzchar(names)])), give_loop_sites)
  }
}

# Those that have not been seen yet, of the packages that are loaded and do not come with R.
package_functions_in <- function(code) {
  names <- all.names(code)
  qualified <- which(names == "::")
  called <- setdiff(names, c(all.vars(code), ""))
  found <- c(
    Map(package_function, called, lapply(called, attached_home)),
    Map(package_function, names[qualified + 2L], names[qualified + 1L])
  )
  Filter(function(f) !is.null(f) && !is_seen(body(f)), found)
}

attached_home <- function(name) {
  env <- parent.env(globalenv())
  while (!identical(env, baseenv()) && !exists(name, env, inherits = FALSE)) {
    env <- parent.env(env)
  }
  sub("^package:", "", environmentName(env))
}

package_function <- function(name, package) {
  passed <- c(bundled_packages, "graphics", "grDevices", "gpurs", "methods", "tools", "utils")
  if (nzchar(package) && !package %in% passed && isNamespaceLoaded(package)) {
    own_functions(asNamespace(package), name)[name][[1L]]
  }
}

# Until restore_package_functions().
give_loop_sites <- function(f) {
  code <- native_contents(f)
  if (is_compiled(f) && mentions(body(f), "for") && !has_sites(f) && !is_replaced(f)) {
    patched <- tryCatch(with_loop_sites(code), error = function(error) NULL)
    if (!is.null(patched)) {
      fusion$borrowed <- c(list(list(f, code)), fusion$borrowed)
      native_set_contents(f, patched)
    }
  }
}

is_replaced <- function(f) {
  is_target <- function(target) identical(target$f, f)
  known <- Find(function(known) identical(known$home, environment(f)), acceleration$homes)
  any(vapply(known$targets, is_target, NA))
}

# A copy of some byte code with a detour for each loop that may be shared, or NULL if there is none.
with_loop_sites <- function(code) {
  unprinted <- list(dput = identity, bcDecode = identity, lapply = function(x, f) x)
  words <- with_locals(compiler::disassemble, unprinted)(code)[[2L]]
  constants <- native_contents(code)
  # Places count from zero. A loop begins with its call, its variable and the place of its step.
  word <- function(place) words[place + 1L]
  detours <- lapply(which(words == opcode("STARTFOR")) - 1L, function(first) {
    call <- constants[match(word(first + 1L), seq_along(constants) - 1L)][[1L]]
    step <- word(first + 3L)
    is_loop <- first > 2L &&
      is.call(call) &&
      identical(call[[1L]], quote(`for`)) &&
      isTRUE(all(word(step + 0:2) == c(opcode("STEPFOR"), first + 4L, opcode("ENDFOR"))))
    # A return would end only the slice.
    if (
      is_loop && may_be_long(call) && !mentions(call[[4L]], "return") && !leaves_loop(call[[4L]])
    ) {
      site <- new_loop_site(call, quote(`*tmp*`), NULL)
      site$code <- sliced_code(words, constants, first, site)
      list(
        first = first,
        width = 4L,
        site = site,
        before = list(SETVAR = list(site$sequence), POP = NULL),
        after = word(first + 0:3)
      )
    }
  })
  buffer <- extending_buffer(words, constants, Filter(length, detours))
  if (length(environment(buffer$putcode)$detours)) {
    finish_code(compiler_part("codeBufCode"), buffer, NULL)
  }
}

# The same code, but that it runs only the loop that begins at `first`, over the site's slice.
sliced_code <- function(words, constants, first, site) {
  words[-c(1L, (first + 1L):(words[first + 4L] + 3L))] <- opcode("RETURN")
  words[2:3] <- c(opcode("GOTO"), length(words))
  buffer <- extending_buffer(words, constants)
  slicing <- buffer$putconst(call("{", bquote(.(site)$slice())))
  buffer$putcode(opcode("CALLSPECIAL"), slicing, opcode("GOTO"), first)
  compiler_part("codeBufCode")(buffer, NULL)
}

# Acts as the compiler's buffer, with some code in it already.
extending_buffer <- function(words, constants, detours = NULL) {
  codeCount <- length(words) # nolint: object_name_linter.
  # These say which expression each word comes from.
  lengthened <- function(x) {
    is_index <- is.integer(x) && inherits(x, c("expressionsIndex", "srcrefsIndex"))
    if (is_index) `class<-`(c(unclass(x), rep(x[[2L]], codeCount - length(x))), class(x)) else x
  }
  list(
    putcode = function(...) codeCount <<- length(words <<- as.integer(c(words, ...))),
    putconst = function(x) length(constants <<- c(constants, list(x))) - 1L,
    code = \() words,
    const = \() lapply(constants, lengthened),
    restorecurloc = c,
    patchlabels = c,
    commitlocs = c
  )
}
