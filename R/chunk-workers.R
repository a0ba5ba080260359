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
  share <- new_share(source, model)
  list(ask = function(step, ...) list(step(share, ...)), close = function() close_share(share))
}

remote_team <- function(source, model, count) {
  each_chunk(
    source,
    used_names(model),
    function(chunk) model <<- bind_model(model, chunk),
    first_only = TRUE
  )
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
    fit = paste(Sys.info()[["nodename"]], Sys.getpid(), basename(tempfile())),
    model = model,
    options = list(
      gpurs.device = checked(native_settings())$device,
      gpurs.memory = getOption("gpurs.memory"),
      gpurs.threads = getOption("gpurs.threads"),
      gpurs.progress = FALSE
    )
  )
  shares <- share_files(source$files, count)
  is_open <- FALSE
  ask <- function(step, ...) {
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
      if (Sys.time() - began > 2) {
        show_progress((k - 1) / count, paste(count, "workers"))
      }
      future::value(future)
    }
    tryCatch(
      Map(finish, lapply(seq_len(count), start), seq_len(count)),
      FutureError = function(error) {
        abort("device", "a worker was lost, so nothing was fitted: ", conditionMessage(error))
      }
    )
  }
  # After a failure the workers may be busy or gone. They then drop their shares at the next fit.
  list(
    ask = function(step, ...) {
      is_open <<- FALSE
      answers <- ask(step, ...)
      is_open <<- !identical(step, reduce_share)
      answers
    },
    close = function() if (is_open) ask(close_share)
  )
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

work_on_share <- function(task) {
  task$options$gpurs.threads <- c(task$options$gpurs.threads, unname(future::availableCores()))[1]
  old <- options(task$options)
  on.exit(options(old))
  if (!identical(held$fit, task$fit)) {
    lapply(held$shares, close_share)
    held$fit <- task$fit
    held$shares <- list()
  }
  cards <- if (task$options$gpurs.device != "cpu") length(checked(native_info(FALSE))$name) else 0L
  if (cards > 1L) {
    chooseGpu((task$number - 1L) %% cards)
  }
  name <- as.character(task$number)
  if (is.null(held$shares[[name]])) {
    held$shares[[name]] <- new_share(task$source, task$model)
  }
  do.call(task$step, c(list(held$shares[[name]]), task$arguments))
}
