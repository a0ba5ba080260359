# What a fork does in a round. It is confined first, so whatever it cannot do unnoticed ends it, and
# its parent then runs that batch itself.

# The packages whose compiled code keeps nothing from one call to the next, other than in R's
# objects or behind external pointers. A fork runs no other's.
stateless_packages <- c(
  c("base", "lapack", "methods", "splines", "stats", "tools", "utils", "gpurs", "parallel"),
  c("class", "cluster", "KernSmooth", "MASS", "Matrix", "mgcv", "nlme", "nnet", "rpart"),
  c("survival", "lme4", "minqa", "nloptr", "Rcpp", "RcppArmadillo", "RcppEigen", "glmnet"),
  c("cli", "dplyr", "fansi", "glue", "magrittr", "purrr", "rlang", "tibble", "tidyr", "utf8"),
  c("vctrs", "backports", "ellipsis", "lazyeval", "plyr", "reshape2", "data_table", "matrixStats"),
  c("ape", "bdsmatrix", "deldir", "e1071", "edgeR", "expm", "fastcluster", "FNN", "forecast"),
  c("fracdiff", "gtools", "irlba", "leaps", "limma", "lmtest", "MatchIt"),
  c("mnormt", "mvtnorm", "pbivnorm", "pROC", "prodlim", "proxy", "quadprog", "quantreg", "RANN"),
  c("SparseM", "spatialreg", "spdep", "statmod", "tseries", "TTR", "urca", "vegan", "xts", "zoo")
)

# What those of them do keep, though only at the user's word.
compiled_settings <- function() {
  if (isNamespaceLoaded("glmnet")) asNamespace("glmnet")$glmnet.control()
}

# The `loop` has `prepare_fork()`, and `iterate(k)` for the value of an iteration. It may have
# `open_batch()`, and `close_batch()` for more parts of the answer.
serve_round <- function(loop, round) {
  transcript <- new_transcript()
  confine_fork(unlist(transcript$streams))
  loop$prepare_fork()
  state <- outer_state(loop)
  tidy <- memory_keeper()
  iterate <- function(k) {
    value <- loop$iterate(k)
    note_output(transcript)
    tidy()
    value
  }
  withCallingHandlers(condition = condition_noter(transcript, round$handled), {
    seeds <- foreseen_seeds(loop, iterate)
    if (round$has_drawn && has_changed(loop, state)) {
      native_give_up("change")
    }
    while (number <- native_take_last_batch()) {
      take_transcript(transcript)
      if (!is.null(loop$open_batch)) {
        loop$open_batch()
      }
      places <- round$starts[number]:(round$starts[number + 1L] - 1L)
      batch <- from_seed(seeds, number, lapply(places, iterate))
      batch$transcript <- take_transcript(transcript)
      batch <- c(batch, if (!is.null(loop$close_batch)) loop$close_batch())
      if (has_changed(loop, state)) {
        native_give_up("change")
      }
      answer_batch(number, batch)
    }
  })
}

answer_batch <- function(number, batch) {
  prepare_saving(environment())
  native_answer(number, batch)
}

# The `connections` are those that it may still use.
confine_fork <- function(connections) {
  libraries <- unclass(getLoadedDLLs())
  libraries <- libraries[!names(libraries) %in% c(stateless_packages, "(embedding)")]
  packages <- vapply(setdiff(loadedNamespaces(), "base"), getNamespaceInfo, "", "path")
  installed <- c("/proc", "/sys", "/etc", "/lib", "/usr/lib", "/usr/share", R.home(), .libPaths())
  shared <- lapply(setdiff(getAllConnections(), c(2L, connections)), getConnection)
  # These would act on the fork, or measure it.
  refused <- c(addTaskCallback, icuSetCollate, pushBack, reg.finalizer, setTimeLimit, system.time)
  lapply(refused, native_set_contents, as.call(list(native_give_up, "system")))
  native_set_contents(Sys.getpid, process$home)
  process$home <- NULL
  native_confine(
    lapply(unique(c(installed, packages)), charToRaw),
    lapply(libraries, function(library) charToRaw(library[["path"]])),
    shared
  )
}

# A function to call between iterations. Each page that a fork writes becomes its own, so it
# collects its garbage early, and it ends if the machine runs short.
memory_keeper <- function() {
  due <- clock() + 0.05
  least <- checked(native_settings())$free / 3
  function() {
    if ((now <- clock()) > due) {
      if (isTRUE(checked(native_settings())$free < least)) {
        native_give_up("memory")
      }
      collect_garbage(FALSE)
      due <<- clock() + min(max(0.05, 30 * (clock() - now)), 0.3)
    }
  }
}
