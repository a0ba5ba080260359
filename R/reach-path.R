# Puts the replacements where the user's code finds them.

reach <- list2env(
  parent = emptyenv(),
  list(
    # Whether useGpu() is on, how many calls of withGpu() are running, and the packages they name.
    is_on = FALSE,
    scopes = 0L,
    packages = character(),
    # A call of fewer operations is left to R.
    least = 1e6,
    # What records the calls, if anything does, and the model frames of one that is being compared.
    watch = NULL,
    frames = NULL,
    # How many pieces of work gpurs has done in R's place, and whether it is to do none for now.
    taken = 0,
    is_suspended = FALSE,
    # What was last laid on the search path, and what it was made for.
    laid = NULL,
    mirrors = list()
  )
)

layer_name <- "withGpu"

is_reaching <- function() reach$is_on || reach$scopes > 0L

lift_replacements <- function() {
  if (layer_name %in% search()) detach(layer_name, character.only = TRUE)
}

# Makes the search path suit the present state. The layer goes no further forward than it must, so
# that detach() without a name still removes what the user attached last.
lay_replacements <- function() {
  lift_replacements()
  if (!is_reaching()) {
    return()
  }
  if (!length(rules)) {
    list2env(c(algebra_rules(), multivariate_rules(), model_rules()), rules)
  }
  path <- lapply(seq_along(search())[-1L], as.environment)
  if (!identical(reach$laid$key, list(path, reach$packages))) {
    functions <- replacements_before(path[[1L]])
    has_any <- function(env) any(lengths(mget(names(functions), env, "function", list(NULL))))
    position <- 1L + Position(has_any, path)
    reach$laid <- list(key = list(path, reach$packages), functions = functions, position = position)
  }
  # R CMD check objects to the plain call, since it is seldom undone.
  get("attach", baseenv())(reach$laid$functions, reach$laid$position, layer_name, FALSE)
}

# The outermost environment of code that is enclosed by a package rather than by the workspace, and
# so looks there before it looks at the search path. Otherwise NULL.
outermost_of_own <- function(env) {
  is_top <- function(env) nzchar(environmentName(env)) || identical(topenv(env), env)
  if (is_top(env)) {
    return(NULL)
  }
  while (!is_top(parent.env(env))) {
    env <- parent.env(env)
  }
  if (!identical(parent.env(env), globalenv())) env
}

# A replacement for each name that `env` resolves to a function that has one.
replacements_before <- function(env) {
  own <- unique(unlist(lapply(reach$packages, getNamespaceExports)))
  names <- union(c(names(rules), names(path_keepers)), own)
  found <- mget(names, env, "function", list(NULL), inherits = TRUE)
  Filter(Negate(is.null), Map(replacement_of, found, names))
}

# What stands in for the function `f`, which goes by `name`, or NULL.
replacement_of <- function(f, name) {
  if (isS4(f)) {
    return(if (inherits(f, "standardGeneric") && name %in% names(rules)) s4_replacement(f, name))
  }
  package <- package_of(f, name)
  if (is.null(package)) {
    return(NULL)
  }
  if (package == "base" && name %in% names(path_keepers)) {
    return(path_keepers[[name]])
  }
  is_ruled <- package %in% ruled_packages && name %in% names(rules)
  if (is_ruled || package %in% reach$packages) mirror_of(package)[[name]]
}

# The package whose namespace defines `f` under `name`, or NULL.
package_of <- function(f, name) {
  home <- if (is.primitive(f)) {
    .BaseNamespaceEnv
  } else if (is.function(f)) {
    environment(f)
  }
  if (isNamespace(home) && identical(f, home[[name]])) {
    package <- unname(getNamespaceName(home))
    if (identical(home, asNamespace(package))) package
  }
}

# For an S4 generic that was made from one of R's functions. It keeps the calls that it has methods
# for.
s4_replacement <- function(generic, name) {
  default <- if (isTRUE(generic@package %in% ruled_packages)) {
    replacement_of(asNamespace(generic@package)[[name]], name)
  }
  if (is.null(default)) {
    return(NULL)
  }
  arguments <- lapply(generic@signature, as.name)
  each <- function(template) {
    lapply(arguments, \(x) do.call(substitute, list(template, list(x = x))))
  }
  has_object <- Reduce(\(a, b) call("||", a, b), each(quote(!missing(x) && is.object(x))))
  classes <- as.call(c(quote(c), each(quote(if (missing(x)) "missing" else class(x)[[1L]]))))
  test <- bquote(.(has_object) && .(has_s4_method)(.(generic), .(classes)))
  is_for_s4 <- as.function(c(formals(generic), uncompiled(test)), baseenv())
  choose <- function(...) NULL
  body(choose) <- bquote(if (is_for_s4(...)) generic(...) else .(as.name(name))(...))
  parts <- stats::setNames(list(is_for_s4, generic, default), c("is_for_s4", "generic", name))
  environment(choose) <- list2env(parts, parent = mirror_of(generic@package))
  choose
}

has_s4_method <- function(generic, classes) {
  method <- suppressMessages(methods::selectMethod(generic, classes, optional = TRUE))
  !methods::is(method, "derivedDefaultMethod")
}

# A function found by `::` or `:::`, or its replacement.
by_full_name <- function(find) {
  function(pkg, name) {
    name <- as.character(substitute(name))
    found <- do.call(find, list(as.character(substitute(pkg)), name))
    may_have_one <- !is.null(rules[[name]] %or% path_keepers[[name]]) || length(reach$packages)
    (if (may_have_one && is_reaching()) replacement_of(found, name)) %or% found
  }
}

# Attaches with the layer out of the way, where it would be hidden and be reported as a conflict.
attaching <- function(name) {
  keeper <- function(...) {
    lift_replacements()
    on.exit(lay_replacements())
  }
  body(keeper) <- as.call(c(as.list(body(keeper)), call(name, quote(...))))
  keeper
}

# These compute nothing. They keep the other replacements within reach.
path_keepers <- list(
  `::` = by_full_name("::"),
  `:::` = by_full_name(":::"),
  library = attaching("library"),
  require = attaching("require")
)
