# What must be done for a gpuMatrix when gpurs or Matrix loads, whichever comes first.

.onLoad <- function(libname, pkgname) {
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

# These generics of Matrix take any S4 object for one of their own, so they are given the values.
introduce_to_matrix <- function(...) {
  tables <- new.env(parent = topenv())
  tables$.packageName <- "gpurs"
  for (name in c("band", "isDiagonal", "isTriangular", "skewpart", "symmpart", "tril", "triu")) {
    # callGeneric() looks for it by name, and Matrix need not be attached.
    generic <- assign(name, getExportedValue("Matrix", name), tables)
    first <- as.name(generic@signature[[1L]])
    steps <- bquote({
      .(first) <- on_host(.(first))
      methods::callGeneric()
    })
    setMethod(generic, "gpuMatrix", as.function(c(formals(generic), steps), tables), tables)
  }
  for (from in c("gpuDenseMatrix", "gpuSingleMatrix")) {
    methods::setAs(
      from,
      "Matrix",
      function(from) methods::as(on_host(from), "Matrix"),
      where = tables
    )
  }
}
