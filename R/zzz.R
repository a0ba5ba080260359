.onLoad <- function(libname, pkgname) {
  process$home <- Sys.getpid()
  # R remembers the superclasses that it found for an object read before we were loaded: none.
  for (name in c("gpuDenseMatrix", "gpuSingleMatrix", "gpuSparseMatrix")) {
    .cache_class(name, methods::extends(methods::getClass(name, where = topenv())))
  }
  setHook(packageEvent("Matrix", "onLoad"), introduce_to_matrix)
  if (isNamespaceLoaded("Matrix")) {
    introduce_to_matrix()
  }
}

# Our generics stand for R's functions. They must not hide another package's function of that name.
.onAttach <- function(libname, pkgname) {
  ours <- as.environment("package:gpurs")
  for (name in names(ours)[!startsWith(names(ours), ".")]) {
    hidden <- if (inherits(ours[[name]], "standardGeneric")) {
      get0(name, parent.env(ours), mode = "function")
    }
    is_same <- identical(attr(hidden, "generic"), attr(ours[[name]], "generic"))
    if (!is.null(hidden) && !is_same && !identical(hidden, get0(name, asNamespace("stats")))) {
      rm(list = name, envir = ours)
    }
  }
}

.onUnload <- function(libpath) {
  switch_replacements(is_on = FALSE, scopes = 0L)
  event <- packageEvent("Matrix", "onLoad")
  setHook(event, Filter(function(f) !identical(f, introduce_to_matrix), getHook(event)), "replace")
}

# An error that is raised while S4 evaluates an argument for dispatch loses its class. So the
# generics that stand in for base R's functions evaluate those arguments first. The methods package
# makes those generics anew at each loading, so no source can say that.
methods::setLoadAction(function(package) {
  for (name in grep("^[.]__T__[a-z]", ls(package, all.names = TRUE), value = TRUE)) {
    name <- sub("^[.]__T__(.*):.*", "\\1", name)
    generic <- get0(name, package, inherits = FALSE)
    if (inherits(generic, "standardGeneric") && !bindingIsLocked(name, package)) {
      steps <- lapply(generic@signature[seq_len(environment(generic)$.SigLength)], function(x) {
        substitute(if (!missing(x)) x, list(x = as.name(x)))
      })
      forcing <- generic@.Data
      body(forcing, environment(generic)) <- as.call(c(quote(`{`), steps, body(generic)))
      generic@.Data <- forcing
      assign(name, generic, package)
    }
  }
})

# Compiled at installation, since useGpu() would take several times as long.
compiled_stubs <- compile_stubs()
