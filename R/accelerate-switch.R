# Switches the replacements on and off: R's functions, and the BLAS and LAPACK.

acceleration <- list2env(
  parent = emptyenv(),
  list(
    # Whether useGpu() is on, and how many calls of withGpu() are running.
    is_on = FALSE,
    scopes = 0L,
    # Whether gpurs takes calls of any size, as it does to compare them.
    takes_all = FALSE,
    # What records the calls, if anything does, and the model frames of one that is being compared.
    record = NULL,
    frames = NULL,
    # How many pieces of work gpurs has done in R's place, and whether it is doing one.
    taken = 0,
    is_working = FALSE,
    # Whether R is repeating a call, so that gpurs is to do none.
    is_suspended = FALSE,
    # The code that the functions have: see set_code().
    state = "off",
    # For each package, its namespace and the targets in it.
    homes = list()
  )
)

# The rows of the table by the name of each function, once it has first been needed.
replacements <- new.env(parent = emptyenv())

# A call of the BLAS with fewer operations is over before a card could have its operands, or before
# gpurs could hand it to faer.
least_blas_operations <- function() if (native_algebra()$faer) 1e6 else 3e7

# Makes all that is loaded suit `acceleration`, after changing that as `...` says.
switch_replacements <- function(...) {
  suspendInterrupts({
    collect_blas_counts()
    list2env(list(...), acceleration)
    state <- wanted_state()
    if (state != "off" || acceleration$state != "off") {
      # Stubs that are in place leave alone what the compiler and the loader do meanwhile.
      set_hook(NULL)
      acceleration$state <- state
      entry_point({
        replace_functions(state)
        replace_routines(state != "off")
      })
      keep_freed("scripts", if (state == "off") 0 else 2^29)
      native_sort_old_objects(state != "off")
      switch_fusion(state != "off")
      speculation$histories <- if (state != "off") speculation$histories
      set_hook(if (state != "off") hook_with_parts())
    }
  })
}

hook_with_parts <- function() {
  structure(handle_call, driver = fusion_driver(), gate = loop_gate(), watch = watch_calls)
}

wanted_state <- function() {
  if (!acceleration$is_on && acceleration$scopes == 0L) {
    return("off")
  }
  if (is_forced() || !is.null(acceleration$record)) "eager" else "usual"
}

switch_fusion <- function(is_on) {
  arm_all(is_on)
  if (!is_on) {
    fusion$seen <- NULL
    restore_package_functions()
    native_quieten_blas(FALSE)
  }
}

replace_functions <- function(state) {
  if (!length(replacements)) {
    for (row in replacement_table()) {
      lapply(row$functions, assign, row, envir = replacements)
    }
  }
  # A namespace that has been unloaded keeps its functions, for whoever still holds them.
  # One that is still loading what it imports has neither functions nor exports yet.
  is_ready <- function(name) isNamespaceLoaded(name) && length(getNamespaceExports(name)) > 0L
  for (package in Filter(is_ready, replaced_packages)) {
    home <- asNamespace(package)
    if (!any(vapply(acceleration$homes, function(known) identical(known$home, home), NA))) {
      found <- list(home = home, targets = targets_in(home))
      acceleration$homes <- c(acceleration$homes, list(found))
    }
  }
  targets <- unlist(lapply(acceleration$homes, `[[`, "targets"))
  generics <- s4_generics(names(targets))
  for (k in seq_along(targets)) {
    set_code(targets[[k]], state, generics[[k]])
  }
}

set_code_of <- function(name, state) {
  for (known in acceleration$homes) {
    lapply(c(known$targets[[name]]), set_code, state, s4_generics(name)[[1L]])
  }
}

targets_in <- function(home) {
  is_here <- unlist(eapply(replacements, \(row) all(row$package == environmentName(home))))
  found <- own_functions(home, names(which(is_here)))
  Map(new_target, found, names(found), mget(names(found), replacements))
}

replace_routines <- function(is_on) {
  if (is_on) {
    intercept_routines()
  }
  native_redirect_blas(is_on)
}

# Tells the routines all that they cannot ask R for.
intercept_routines <- function() {
  record <- if (!acceleration$is_suspended) acceleration$record
  least <- if (acceleration$takes_all) 0 else least_blas_operations()
  native_intercept_blas(
    if (acceleration$is_suspended) Inf else least,
    !is.null(record),
    isTRUE(record$compare),
    acceleration$scopes > 0L,
    kernel_cache_folder(),
    stored_calibrations()
  )
}

# For the functions that load a library or finish a namespace.
prepare_loading <- function(frame) {
  on_exit_of(frame, switch_replacements)
  NULL
}

# Raises the failures that the routines could not. R's own routine has given the result.
raise_blas_failures <- function() {
  for (failure in native_take_blas_failures()) {
    if (failure$kind == "internal") report_bug(failure$message) else warn_fallback(failure$message)
  }
}

# Tells of an error of gpurs's own, for which R has made up.
report_bug <- function(message) {
  if (!is.null(record <- acceleration$record)) {
    record$errors <- union(record$errors, message)
  }
  if (nzchar(Sys.getenv("GPURS_STOP_ON_BUG"))) {
    abort("internal", message)
  }
  warn(message, class = "gpurs_warning_internal")
}
