# A round is a stretch of a loop that forks share. This process goes on from its start, as it would
# alone, and they take batches from its end. Where the two meet, a batch is used only if it began in
# the state that this process has reached: the same objects, and the same random seed.

begin_round <- function(loop, plan) {
  round <- list2env(c(plan, began = clock(), delivered = 0, process = Sys.getpid()))
  round$has_drawn <- !identical(random_seed(), loop$seed)
  round$handled <- handled_classes()
  round$state <- outer_state(loop)
  loop$next_look <- plan$starts[2L]
  if (is.null(loop$has_exit)) {
    loop$has_exit <- TRUE
    on_exit_of(loop$owner, finish_round, loop, "none")
  }
  suspendInterrupts({
    if (take_snapshot(loop, length(plan$starts) - 1L)) {
      loop$round <- round
      native_take_batch(1L)
      round$forks <- integer()
      for (k in seq_len(plan$size)) {
        round$forks <- c(round$forks, start_fork(serve_round(loop, round)))
      }
      native_pin_forks(round$forks, TRUE)
    } else {
      note_outcome(loop, round, "system", 0)
    }
  })
}

take_snapshot <- function(loop, batches) {
  speculation$base <- speculation$base %or% lapply(names(baseenv()), as.name)
  frames <- as.list(sys.frames())
  frames <- frames[seq_len(Position(\(frame) identical(frame, loop$owner), frames) - 1L)]
  roots <- c(speculation$base, globalenv(), lapply(loadedNamespaces(), asNamespace), frames)
  # These change only how soon gpurs answers.
  ours <- c(topenv(), acceleration, acceleration$record, fusion, speculation, loop)
  loader <- native_promise(quote(.onUnload), topenv())[[2L]]
  ours <- c(ours, freed, collections, process, loader)
  variables <- lapply(loop$exempt, function(name) list(loop$frame, as.name(name)))
  variables <- c(variables, list(list(globalenv(), quote(.Random.seed))))
  checked(native_begin_round(c(roots, loop$frame), ours, fusion$stamp, variables, batches))
}

# What R code can change besides the snapshot's objects, with any `state()` of the loop's own.
outer_state <- function(loop) {
  connections <- c(getAllConnections(), sink.number(), sink.number("message"))
  own <- if (!is.null(loop$state)) loop$state()
  settings <- list(Sys.getenv(), Sys.getlocale(), getwd(), compiled_settings())
  list(settings, loadedNamespaces(), connections, own)
}

has_changed <- function(loop, state) native_has_changed() || !identical(outer_state(loop), state)

# The classes of condition for which the user's code waits around the loop. What it would do about
# one cannot be foreseen.
handled_classes <- function() {
  classes <- names(globalCallingHandlers())
  is_one_of <- function(n, ...) any(vapply(c(...), identical, NA, sys.function(n)))
  parents <- sys.parents()
  for (n in seq_len(sys.nframe() - 1L)) {
    if (is_one_of(n, suppressWarnings, suppressMessages)) {
      classes <- setdiff(classes, sys.frame(n)$classes)
    } else if (is_one_of(n, tryCatch, withCallingHandlers)) {
      is_muffling <- parents[n] && is_one_of(parents[n], suppressWarnings, suppressMessages)
      classes <- c(classes, if (!is_muffling) call_from(sys.frame(n), ...names))
    }
  }
  c(classes, "error", "interrupt")
}

# The batch that begins at iteration `k`, or NULL if this process is to run it.
continue_round <- function(loop, k) {
  round <- loop$round
  number <- match(k, round$starts)
  loop$next_look <- round$starts[number + 1L]
  if (loop$is_eager) {
    await_answer(number, round$forks, all)
  }
  # Forks also end once no batch is free, so this is asked first.
  have_failed <- all(vapply(round$forks, has_ended, NA))
  taker <- native_take_batch(number)
  is_own <- taker == round$process
  if (!is_own && !round$delivered) {
    native_pin_forks(round$forks, FALSE)
  }
  is_due <- if (is_own) number %in% (2 * 4^(0:9)) else !round$delivered
  obstacle <- if (is_due && has_changed(loop, round$state)) {
    "change"
  } else if (if (is_own) have_failed else !await_answer(number, taker, any)) {
    "failure"
  }
  batch <- if (!is_own && is.null(obstacle)) checked(native_read_answer(number))
  if (!is_own && is.null(obstacle) && !follows_on(batch)) {
    obstacle <- "draws"
  }
  if (!is.null(obstacle)) {
    finish_round(loop, obstacle, k)
    return(consider_round(loop, k))
  }
  if (!is_own) accept_batch(round, batch)
}

# Says whether it came before `some` of the `forks` had ended, or one hung.
await_answer <- function(number, forks, some) {
  hangs <- hang_monitor(2)
  while (!native_await_answer(number)) {
    if (some(vapply(forks, has_ended, NA)) || hangs(forks)) {
      return(native_await_answer(number))
    }
  }
  TRUE
}

accept_batch <- function(round, batch) {
  round$delivered <- round$delivered + length(batch$values)
  speculation$delivered <- speculation$delivered + length(batch$values)
  set_seed(batch$end)
  replay_transcript(batch$transcript)
  batch
}

# Ends the round, if there is one, before iteration `k`.
finish_round <- function(loop, obstacle, k = loop$next_look) {
  round <- loop$round
  # The user's own forks have a copy of it.
  if (is.null(round) || Sys.getpid() != round$process) {
    return()
  }
  suspendInterrupts({
    met <- setdiff(native_obstacles(native_end_forks(round$forks)), "none")
    native_end_round()
    loop$round <- loop$mark <- NULL
  })
  obstacle <- if (obstacle == "failure") c(met, obstacle)[1L] else obstacle
  note_outcome(loop, round, obstacle, k - round$starts[1L])
}
