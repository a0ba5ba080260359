# Who reads the chunks: this process, its forks, or the workers of the `future` plan.
#
# `pool$ask(step, ...)` gives a list of `step(partition, ...)` for each partition of the source. A
# partition keeps what a step leaves in it only if the pool `stores`. Even then a step must work on
# one that is new, because no plan promises to send it to the same process twice. Workers hand over
# what they store, unless they outlast a step and `may_hold` it.

new_partition <- function(source, blueprint, folder) {
  list2env(list(source = source, blueprint = blueprint, folder = folder))
}

new_pool <- function(source, blueprint, stores = FALSE, may_hold = TRUE) {
  if (isTRUE(blueprint$in_order)) {
    return(local_pool(source, blueprint))
  }
  has_plan <- isNamespaceLoaded("future") && !inherits(future::plan(), "sequential")
  count <- if (has_plan) future::nbrOfWorkers() else count_forks(source)
  count <- if (is.finite(count)) count else max(length(source$files), 1L)
  sources <- if (has_plan || count > 1L) divide_source(source, count)
  if (!length(sources)) {
    return(local_pool(source, blueprint))
  }
  blueprint <- first_blueprint(source, blueprint)
  sources <- lapply(sources, replace, "is_partition", TRUE)
  if (has_plan) {
    remote_pool(sources, blueprint, stores, may_hold)
  } else {
    forked_pool(source, blueprint, count, stores)
  }
}

local_pool <- function(source, blueprint) {
  partition <- new_partition(source, blueprint, tempfile("gpurs"))
  ask <- function(step, ..., skipped = NULL) list(step(partition, ...))
  list(ask = ask, close = function() close_store(partition))
}

# The blueprint as the first chunk binds it, which the workers must all share.
first_blueprint <- function(source, blueprint) {
  if (!is.null(blueprint$terms)) {
    return(blueprint)
  }
  check_stamps(source, blueprint$seen)
  reading <- keeping_seed(read_source(source, blueprint, NULL, NULL))
  if (is.null(reading$blueprint$terms)) {
    if (is.null(reading$failure)) abort_no_rows() else abort_input(reading$failure$message)
  }
  reading$blueprint
}

remote_pool <- function(sources, blueprint, stores, may_hold) {
  # Only what the model and the transform refer to travels, and not the environments around them.
  needs <- function(expr, env) future::getGlobalsAndPackages(expr, env, globals = TRUE)
  columns <- as.pairlist(sapply(blueprint$columns, function(name) 0, simplify = FALSE))
  code <- call("function", columns, as.call(c(quote(list), unname(blueprint$expressions))))
  of_terms <- needs(code, blueprint$env)
  of_source <- needs(quote(transform), list2env(list(transform = sources[[1]]$transform)))
  blueprint$env <- list2env(as.list(of_terms$globals), parent = globalenv())
  environment(blueprint$formula) <- environment(blueprint$terms) <- blueprint$env
  globals <- c(as.list(of_terms$globals), as.list(of_source$globals))
  globals <- globals[setdiff(names(globals), "transform")]

  fit <- basename(tempfile(paste0("gpurs", Sys.getpid(), "-")))
  folder <- file.path(tempdir(), fit)
  # Only the workers of a cluster outlast a step.
  is_cluster <- inherits(future::plan(), "cluster")
  is_held <- stores && may_hold && is_cluster
  job <- list(fit = fit, is_held = is_held, blueprint = blueprint, options = worker_options())
  job <- c(job, run = work_on_partition, handover = if (stores && !is_held) folder)
  lapply(job$handover, dir.create)
  count <- length(sources)
  is_open <- FALSE
  ask <- function(step, ..., skipped = NULL) {
    on.exit(end_progress())
    began <- Sys.time()
    start <- function(k) {
      # A partition that is skipped still takes its worker, so that the others get their own.
      own <- list(number = k, source = sources[[k]], step = if (!k %in% skipped) step)
      task <- c(job, own, list(arguments = list(...)))
      # A cluster's workers take their globals in turn, and would each load gpurs meanwhile.
      future::future(
        quote({
          .gpurs_task <- if (is.raw(.gpurs_task)) unserialize(.gpurs_task) else .gpurs_task
          .gpurs_task$run(.gpurs_task)
        }),
        substitute = FALSE,
        globals = c(globals, list(.gpurs_task = if (is_cluster) serialize(task, NULL) else task)),
        packages = union(of_terms$packages, of_source$packages),
        seed = NULL
      )
    }
    finish <- function(future, k) {
      if (seconds_since(began) > 2) {
        show_progress((k - 1) / count, paste(count, "workers"))
      }
      future::value(future)
    }
    # Every worker is waited for, even after one has failed, so that each can then clear up.
    attempt <- function(step) function(...) tryCatch(step(...), error = identity)
    is_open <<- FALSE
    futures <- lapply(seq_len(count), attempt(start))
    started <- which(!vapply(futures, inherits, NA, "error"))
    answers <- replace(futures, started, Map(attempt(finish), futures[started], started))
    is_open <<- TRUE
    for (error in Filter(function(answer) inherits(answer, "error"), answers)) {
      if (inherits(error, "FutureError")) {
        abort("device", "a worker was lost, so nothing was fitted: ", conditionMessage(error))
      }
      stop(if (inherits(error, "gpurs_error")) `[[<-`(error, "call", user_call()) else error)
    }
    answers
  }
  close <- function() {
    # After an interrupt the workers may be busy, and then drop their partitions at the next fit.
    on.exit(unlink(folder, recursive = TRUE))
    if (is_open && is_held) {
      tryCatch(suppressWarnings(ask(drop_partitions)), gpurs_error_device = function(error) NULL)
    }
  }
  list(ask = ask, close = close)
}

# What a worker must share with this process: our settings, wherever they come from, and the options
# that decide how values are read, labelled and coded.
worker_options <- function() {
  ours <- sapply(c("float64", "threads", "memory"), simplify = FALSE, function(name) {
    variable <- Sys.getenv(paste0("GPURS_", toupper(name)))
    getOption(paste0("gpurs.", name), if (nzchar(variable)) variable)
  })
  ours <- c(ours, device = checked(native_settings())$device, progress = FALSE)
  others <- c("OutDec", "scipen", "digits", "digits.secs", "contrasts", "na.action")
  others <- c(others, grep("^datatable[.]", names(options()), value = TRUE))
  c(
    stats::setNames(ours, paste0("gpurs.", names(ours))),
    sapply(others, getOption, simplify = FALSE)
  )
}

# The partitions that this process holds as a worker, all of one fit.
held <- new.env(parent = emptyenv())

drop_partitions <- function(...) {
  lapply(held$partitions, close_store)
  unlink(file.path(tempdir(), held$fit), recursive = TRUE)
  held$partitions <- list()
  NULL
}

work_on_partition <- function(task) {
  if (is.null(task$step)) {
    return(NULL)
  }
  task$options$gpurs.threads <- task$options$gpurs.threads %or%
    min(future::availableCores(), checked(native_settings())$threads)
  old <- options(task$options)
  on.exit(options(old))
  if (!identical(held$fit, task$fit)) {
    drop_partitions()
    held$fit <- task$fit
  }
  # Counting the cards starts the driver, which is in vain where Linux lists just one.
  if (task$options$gpurs.device != "cpu" && length(dir("/proc/driver/nvidia/gpus")) != 1L) {
    chooseGpu((task$number - 1L) %% max(1L, length(checked(native_info(FALSE))$name)))
  }
  name <- as.character(task$number)
  folder <- file.path(task$handover %or% file.path(tempdir(), task$fit), name)
  partition <- held$partitions[[name]] %or% new_partition(task$source, task$blueprint, folder)
  partition$hands_over <- !is.null(task$handover)
  if (task$is_held) {
    held$partitions[[name]] <- partition
  }
  do.call(task$step, c(list(partition), task$arguments), quote = TRUE)
}
