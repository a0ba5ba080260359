.onLoad <- function(libname, pkgname) {
  process$home <- Sys.getpid()
  native_set_cuda_folder(charToRaw(enc2native(cuda_folder())))
  # R loads its interface to LAPACK at first use, unseen by useGpu(), and never again after a
  # failure.
  La_version()
  if (isTRUE(Cstack_info()[["size"]] - Cstack_info()[["current"]] > 2^22)) {
    native_extend_stack()
  }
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
  for (name in intersect(names(forcing_generics), names(ours))) {
    hidden <- get0(name, parent.env(ours), mode = "function")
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

# An error that is raised while S4 evaluates an argument for dispatch loses its class. So each
# generic that stands in for a function of R's has this code, which evaluates those arguments first.
forcing_generics <- lapply(Filter(isS4, Filter(is.function, as.list(topenv()))), function(generic) {
  dispatched <- lapply(generic@signature[seq_len(environment(generic)$.SigLength)], as.name)
  steps <- lapply(dispatched, function(x) bquote(if (!missing(.(x))) .(x)))
  as.function(c(formals(generic), as.call(c(quote(`{`), steps, body(generic)))), baseenv())
})

# The methods package makes the generics anew at each loading, around its tables of methods.
methods::setLoadAction(function(package) {
  for (name in Filter(function(name) !bindingIsLocked(name, package), names(forcing_generics))) {
    package[[name]]@.Data <- `environment<-`(forcing_generics[[name]], environment(package[[name]]))
  }
})

fusion_rules <- list2env(fusion_table(), parent = emptyenv())
fused_names <- names(fusion_rules)

# Compiled at installation, since useGpu() would take several times as long.
compiled_stubs <- compile_stubs()
