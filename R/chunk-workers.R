# Who reads the chunks: this process, or the workers of the `future` plan.
#
# `team$ask(step, ...)` gives a list of `step(share, ...)` for each share. A step must work on a
# share that is new, because no plan promises to send a share to the same process twice.

new_team <- function(source, model) {
  parallel <- !is.function(source) &&
    isNamespaceLoaded("future") &&
    !inherits(future::plan(), "sequential")
  count <- if (parallel) min(future::nbrOfWorkers(), length(source$files)) else 0L
  if (count > 0L) {
    return(remote_team(source, model, count))
  }
  share <- new_share(source, model, tempfile("gpurs"))
  list(ask = function(step, ...) list(step(share, ...)), close = function() close_store(share))
}

# The model as the first chunk binds it, which the workers must all share.
first_model <- function(source, model) {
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

remote_team <- function(source, model, count) {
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

  job <- list(
    fit = basename(tempfile(paste0("gpurs", Sys.getpid(), "-"))),
    model = model,
    options = list(
      gpurs.device = checked(native_settings())$device,
      gpurs.memory = getOption("gpurs.memory"),
      gpurs.threads = getOption("gpurs.threads"),
      gpurs.progress = FALSE
    )
  )
  shares <- share_files(source$files, count)
  is_open <- has_store <- FALSE
  ask <- function(step, ...) {
    has_store <<- has_store || !identical(step, reduce_share)
    on.exit(end_progress())
    began <- Sys.time()
    start <- function(k) {
      source$files <- shares[[k]]
      task <- c(
        job,
        list(number = k, source = source, step = step, arguments = list(...), run = work_on_share)
      )
      future::future(
        quote(.gpurs_task$run(.gpurs_task)),
        substitute = FALSE,
        globals = c(globals, list(.gpurs_task = task)),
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
    # Forked workers write to this process's folder. After an interrupt the others may be busy, and
    # then drop their shares at the next fit.
    on.exit(unlink(file.path(tempdir(), job$fit), recursive = TRUE))
    if (is_open && has_store) {
      tryCatch(suppressWarnings(ask(drop_shares)), gpurs_error_device = function(error) NULL)
    }
  }
  list(ask = ask, close = close)
}

# Gives each file, largest first, to the share that has the fewest bytes.
share_files <- function(files, count) {
  sizes <- file.size(files) + 1
  owner <- integer(length(files))
  for (k in order(-sizes)) {
    owner[k] <- which.min(vapply(seq_len(count), function(share) sum(sizes[owner == share]), 1))
  }
  unname(split(files, owner))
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
  task$options$gpurs.threads <- task$options$gpurs.threads %or%
    min(future::availableCores(), checked(native_settings())$threads)
  old <- options(task$options)
  on.exit(options(old))
  if (!identical(held$fit, task$fit)) {
    drop_shares()
    held$fit <- task$fit
  }
  cards <- if (task$options$gpurs.device != "cpu") length(checked(native_info(FALSE))$name) else 0L
  if (cards > 1L) {
    chooseGpu((task$number - 1L) %% cards)
  }
  name <- as.character(task$number)
  if (is.null(held$shares[[name]])) {
    held$shares[[name]] <- new_share(task$source, task$model, file.path(tempdir(), task$fit, name))
  }
  do.call(task$step, c(list(held$shares[[name]]), task$arguments))
}
