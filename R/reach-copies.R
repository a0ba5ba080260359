# A replacement is a copy of R's own function, made in this process, that begins by offering its
# call to gpurs. If gpurs declines, the copy goes on as the original would, with the same arguments
# and the same caller. Its enclosure is a mirror: an environment in front of its namespace, in which
# it finds the other replacements.

ruled_packages <- c("base", "stats", "splines", "MASS")

# The mirror of a namespace. It has a copy of each function that has a rule, or of every function if
# the user named the package.
mirror_of <- function(package) {
  home <- asNamespace(package)
  is_whole <- package %in% reach$packages
  key <- paste(package, is_whole)
  if (!is.null(mirror <- reach$mirrors[[key]]) && identical(parent.env(mirror), home)) {
    return(mirror)
  }
  mirror <- reach$mirrors[[key]] <- new.env(parent = home)
  mirror$.gpurs <- enter
  # With these R takes it for the namespace. Methods are registered in the true table, and whatever
  # is saved refers to the namespace alone, where a copy is R's own function again.
  mirror$.__NAMESPACE__. <- home$.__NAMESPACE__. %or%
    list2env(list(spec = c(name = package, version = format(getRversion()))))
  mirror$.__S3MethodsTable__. <- home$.__S3MethodsTable__.
  bind <- function(name, value) delayedAssign(name, value, assign.env = mirror)
  # A name that only the search path has is looked up there, each time.
  visible <- c(names(home), if (package != "base") c(names(parent.env(home)), names(baseenv())))
  replaced <- intersect(c(names(rules), "::", ":::"), visible)
  is_fixed <- function(name) bindingIsLocked(name, home) && !bindingIsActive(name, home)
  own <- if (is_whole) Filter(is_fixed, names(home))
  lapply(setdiff(c(replaced, own), names(mirror)), function(name) {
    bind(name, mirrored(get(name, home), name, mirror, package))
  })
  mirror
}

# Whether `f` is a copy of one of the functions that have rules.
is_replacement <- function(f) {
  home <- environment(f)
  is.function(f) && !is.null(home$.gpurs) && home$.__NAMESPACE__.$spec[["name"]] %in% ruled_packages
}

mirrored <- function(f, name, mirror, package) {
  home <- parent.env(mirror)
  is_own <- if (is.primitive(f)) {
    package == "base"
  } else {
    is.function(f) && !isS4(f) && identical(environment(f), home)
  }
  if (!is_own || name %in% names(path_keepers)) {
    return(replacement_of(f, name) %or% f)
  }
  rule <- if (package %in% ruled_packages) rules[[name]]
  new_copy(f, name, rule %or% if (is_generic_alone(f)) new_rule(), mirror)
}

# Whether all that `f` does is to dispatch on its first argument.
is_generic_alone <- function(f) {
  code <- body(f)
  if (is.call(code) && identical(code[[1L]], quote(`{`)) && length(code) == 2L) {
    code <- code[[2L]]
  }
  is.call(code) &&
    identical(code[[1L]], quote(UseMethod)) &&
    length(code) == 2L &&
    is.character(code[[2L]])
}

new_copy <- function(f, name, rule, mirror) {
  parameters <- formals(args(f))
  code <- if (is.primitive(f)) {
    as.call(c(call(".Primitive", name), lapply(names(parameters), as.name)))
  } else {
    body(f)
  }
  if (!is.null(rule)) {
    code <- offering(code, name, rule, names(parameters), is_generic_alone(f))
  }
  has_loop <- is.null(rules[[name]]) && any(c("for", "while", "repeat") %in% all.names(code))
  copy <- as.function(c(parameters, list(if (has_loop) code else uncompiled(code))), mirror)
  attributes(copy) <- attributes(f)[names(attributes(f)) != "srcref"]
  copy
}

# Compiling would take longer than most calls. R compiles only a long body, and does not count what
# follows `else`.
uncompiled <- function(code) call("if", FALSE, NULL, code)

# The body `code`, after the offer. The arguments that the rule's `work` needs are forced first, so
# that an error in one blames the usual call.
offering <- function(code, name, rule, parameters, is_generic) {
  needed <- lapply(intersect(parameters, all.vars(rule$work)), as.name)
  work <- rule$work
  if (length(needed)) {
    work <- call("if", call("missing", needed[[1L]]), -1, work)
  }
  generic <- if (is_generic) Filter(is.character, unlist(lapply(code, as.list)))
  entry <- as.call(c(quote(.gpurs), name, work, generic))
  as.call(c(
    quote(`{`),
    lapply(needed, function(x) substitute(if (!missing(x)) x, list(x = x))),
    call("if", call("&&", quote(exists(".gpurs")), entry), quote(.gpurs_result()), code)
  ))
}
