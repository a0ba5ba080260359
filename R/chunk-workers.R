# Who reads the chunks: this process, or the workers of the `future` plan.
#
# `team$ask(step, ...)` gives a list of `step(share, ...)` for each share of the source. A share
# keeps what a step leaves in it only if the team `stores`. Even then a step must work on one that
# is new, because no plan promises to send a share to the same process twice. Workers hand over what
# they store, unless they outlast a step and `may_hold` it.

new_share <- function(source, model, folder) {
  list2env(list(source = source, model = model, folder = folder))
}

new_team <- function(source, model, stores = FALSE, may_hold = TRUE) {
  is_parallel <- !is.function(source) &&
    isNamespaceLoaded("future") &&
    !inherits(future::plan(), "sequential")
  if (is_parallel) remote_team(source, model, stores, may_hold) else local_team(source, model)
}

local_team <- function(source, model) {
  share <- new_share(source, model, tempfile("gpurs"))
  list(
    ask = function(step, ..., skipped = NULL) list(step(share, ...)),
    close = function() close_store(share)
  )
}

# As read_shares(), from the `step(share, types, ...)` that reads one. Every reading of a source for
# one model must find the same data, of which the model may have `seen` the stamps and the rows.
read_team <- function(team, source, model, step, ...) {
  check_unchanged(source, model$seen)
  read <- read_shares(function(types, skipped) team$ask(step, types, ..., skipped = skipped))
  check_unchanged(source, model$seen, read$rows)
  read
}

# The same, where `add(total, model, values, ...)` takes in each chunk. `finish(total, ...)` makes a
# share's total one that can travel. Only this process reads the chunks `in_order`.
fold_source <- function(source, model, add, ..., finish = NULL, in_order = FALSE) {
  team <- if (in_order) local_team(source, model) else new_team(source, model)
  on.exit(team$close())
  read_team(team, source, model, fold_share, add, finish, ...)
}

fold_share <- function(share, types, add, finish, ...) {
  reading <- read_source(share$source, share$model, types, function(total, model, values, n) {
    add(total, model, values, ...)
  })
  if (!is.null(finish) && !is.null(reading$total)) {
    reading$total <- finish(reading$total, ...)
  }
  reading
}

# The model as the first chunk binds it, which the workers must all share.
first_model <- function(source, model) {
  if (!is.null(model$terms)) {
    return(model)
  }
  check_unchanged(source, model$seen)
  if (!is.function(source)) {
    source$first_bytes <- 0
  }
  types <- NULL
  for (attempt in 1:2) {
    reading <- read_source(source, model, types, NULL)
    if (!is.null(reading$model$terms)) {
      return(reading$model)
    }
    types <- reading$types
    types$file <- vetted_types(types$file, list(reading$tallies))
  }
  abort_input(
    if (is.null(reading$failure)) {
      "there are no complete rows to fit"
    } else {
      conditionMessage(reading$failure)
    }
  )
}

remote_team <- function(source, model, stores, may_hold) {
  model <- first_model(source, model)
  # Only what the model and the transform refer to travels, and not the environments around them.
  needs <- function(expr, env) future::getGlobalsAndPackages(expr, env, globals = TRUE)
  of_model <- needs(
    call(
      "function",
      as.pairlist(sapply(model$columns, function(name) 0, simplify = FALSE)),
      as.call(c(quote(list), unname(model$expressions)))
    ),
    model$env
  )
  of_source <- needs(quote(transform), list2env(source["transform"]))
  model$env <- list2env(as.list(of_model$globals), parent = globalenv())
  environment(model$formula) <- environment(model$terms) <- model$env
  globals <- c(as.list(of_model$globals), as.list(of_source$globals))
  globals <- globals[setdiff(names(globals), "transform")]

  fit <- basename(tempfile(paste0("gpurs", Sys.getpid(), "-")))
  folder <- file.path(tempdir(), fit)
  # Only the workers of a cluster outlast a step.
  is_cluster <- inherits(future::plan(), "cluster")
  is_held <- stores && may_hold && is_cluster
  job <- list(
    fit = fit,
    is_held = is_held,
    handover = if (stores && !is_held) folder,
    model = model,
    options = worker_options(),
    run = work_on_share
  )
  lapply(job$handover, dir.create)
  shares <- divide_files(source, future::nbrOfWorkers())
  count <- length(shares)
  is_open <- FALSE
  ask <- function(step, ..., skipped = NULL) {
    on.exit(end_progress())
    began <- Sys.time()
    start <- function(k) {
      # A share that is skipped still takes its worker, so that the others get their own.
      own <- list(number = k, source = shares[[k]], step = if (!k %in% skipped) step)
      task <- c(job, own, list(arguments = list(...)))
      # A cluster's workers take their globals in turn, and would each load gpurs meanwhile.
      future::future(
        quote({
          .gpurs_task <- if (is.raw(.gpurs_task)) unserialize(.gpurs_task) else .gpurs_task
          .gpurs_task$run(.gpurs_task)
        }),
        substitute = FALSE,
        globals = c(globals, list(.gpurs_task = if (is_cluster) serialize(task, NULL) else task)),
        packages = union(of_model$packages, of_source$packages),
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
    # After an interrupt the workers may be busy, and then drop their shares at the next fit.
    on.exit(unlink(folder, recursive = TRUE))
    if (is_open && is_held) {
      tryCatch(suppressWarnings(ask(drop_shares)), gpurs_error_device = function(error) NULL)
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

# The shares that this process holds as a worker, all of one fit.
held <- new.env(parent = emptyenv())

drop_shares <- function(...) {
  lapply(held$shares, close_store)
  unlink(file.path(tempdir(), held$fit), recursive = TRUE)
  held$shares <- list()
  NULL
}

work_on_share <- function(task) {
  if (is.null(task$step)) {
    return(NULL)
  }
  task$options$gpurs.threads <- task$options$gpurs.threads %or%
    min(future::availableCores(), checked(native_settings())$threads)
  old <- options(task$options)
  on.exit(options(old))
  if (!identical(held$fit, task$fit)) {
    drop_shares()
    held$fit <- task$fit
  }
  # Counting the cards starts the driver, which is in vain where Linux lists just one.
  if (task$options$gpurs.device != "cpu" && length(dir("/proc/driver/nvidia/gpus")) != 1L) {
    chooseGpu((task$number - 1L) %% max(1L, length(checked(native_info(FALSE))$name)))
  }
  name <- as.character(task$number)
  folder <- file.path(task$handover %or% file.path(tempdir(), task$fit), name)
  share <- held$shares[[name]] %or% new_share(task$source, task$model, folder)
  share$hands_over <- !is.null(task$handover)
  if (task$is_held) {
    held$shares[[name]] <- share
  }
  do.call(task$step, c(list(share), task$arguments), quote = TRUE)
}
