# Times a loop as it runs, and decides when forks should share its iterations.

speculation <- list2env(
  parent = emptyenv(),
  list(
    # Whether forks take all that they can of the user's loops, whatever it costs. Tests set it.
    is_eager = FALSE,
    # The seconds spent in rounds, the iterations that forks have given, and what has ended rounds.
    seconds = 0,
    delivered = 0,
    obstacles = NULL,
    # For the code of each long loop, how its rounds have fared.
    histories = NULL
  )
)

may_share_loops <- function() {
  !acceleration$is_working && !isTRUE(acceleration$record$compare) && !native_is_in_round()
}

# A loop of the function `name`, whose code is at `home`. It sets variables in `frame`, and ends
# with its `owner`. Before its first look it needs its `count` and its `code`. Before a round it
# needs the names of the variables that are `exempt` from the snapshot, and what serve_round() uses.
new_loop <- function(frame, name, home, owner = frame) {
  loop <- list(frame = frame, name = name, owner = owner, next_look = 1L)
  loop$is_eager <- speculation$is_eager && !isNamespace(topenv(home, NULL))
  list2env(loop, parent = emptyenv())
}

# Comes before iteration `k`, and sets the `next_look`. Gives NULL if this process is to run the
# iterations until then, the batch of a fork that has run them, or else a plan for begin_round().
look <- function(loop, k) {
  if (!is.null(loop$round) && k > loop$round$last) {
    finish_round(loop, "none")
  }
  if (is.null(loop$round)) consider_round(loop, k) else continue_round(loop, k)
}

# Running totals before iteration `k`. All but the first are seconds: on the clock, on the card, in
# rounds, of all threads, and of what would be `crowded` in a fork.
pace_at <- function(k) {
  c(
    iterations = k,
    seconds = clock(),
    card = native_seconds_spent()[2L],
    shared = speculation$seconds,
    cpu = sum(proc.time()[1:2]),
    crowded = native_crowded_seconds()
  )
}

consider_round <- function(loop, k) {
  before <- loop$mark
  loop$mark <- pace_at(k)
  loop$next_look <- k + 1L
  if (was_quietened <- isTRUE(loop$has_quietened)) {
    loop$has_quietened <- FALSE
    native_quieten_blas(FALSE)
  }
  if (is.null(before)) {
    loop$seed <- random_seed()
    loop$first <- loop$mark
    return(NULL)
  }
  lately <- as.list(loop$mark - before)
  rate <- lately$seconds / lately$iterations
  # Loading code or collecting garbage may have held up one stretch, but hardly two.
  rates <- range(rate, loop$rate %or% if (lately$seconds < 0.5) 0)
  loop$rate <- rate
  left <- loop$count - k + 1L
  if (!loop$is_eager) {
    is_brief <- k > 8L && (rates[2L] * left < 0.1 || rates[2L] < 2e-5)
    loop$next_look <- k + if (is_brief) left + 1L else as.integer(max(1, min(3 * k, 0.02 / rate)))
    if (rates[1L] * left < 0.2 || rates[1L] < 4e-5 || !suits_forks(loop, lately)) {
      return(NULL)
    }
  }
  if (left > 1L && acceleration$state != "off" && clock() > history_of(loop)$resumes) {
    plan_for_idle_cores(loop, k, rates[1L], max(1, lately$cpu / lately$seconds), was_quietened)
  }
}

# The card, or an inner loop's forks, may have much of the work already.
suits_forks <- function(loop, lately) {
  all <- as.list(loop$mark - loop$first)
  lately$card < lately$seconds / 2 &&
    max(all$shared, all$crowded) < all$seconds / 4 &&
    !native_would_fork_wait()
}

# OpenBLAS's idle threads count as `busy`. If that decides, they sleep for the next stretch.
plan_for_idle_cores <- function(loop, k, rate, busy, was_quietened) {
  plan <- plan_round(loop, k, rate, busy)
  if (is.null(plan) && busy > 1.1 && !is.null(plan_round(loop, k, rate, 1))) {
    loop$has_quietened <- !was_quietened && !native_quieten_blas(TRUE)
    if (!loop$has_quietened) {
      history <- history_of(loop)
      history$resumes <- clock() + 4 * (loop$mark - loop$first)[["seconds"]]
    }
  }
  plan
}

history_of <- function(loop) {
  speculation$histories <- speculation$histories %or% utils::hashtab("address")
  history <- utils::gethash(speculation$histories, loop$code)
  if (is.null(history)) {
    history <- list2env(list(resumes = 0, failures = 0, successes = 0, wrong_draws = 0))
    utils::sethash(speculation$histories, loop$code, history)
  }
  history
}

# Its `size` in forks, and the `starts` of the batches, with one more for the end. NULL if a round
# would not repay its `cost`. An iteration takes `rate` seconds, with so many cores `busy`.
plan_round <- function(loop, k, rate, busy) {
  means <- loop$means <- loop$means %or% means_for_forks()
  left <- loop$count - k + 1L
  # Beyond this many, starting another takes longer than it saves.
  useful <- if (loop$is_eager) Inf else floor(sqrt(rate * left / means$each))
  forks <- min(means$forks, left - 1L, useful, na.rm = TRUE)
  cost <- if (loop$is_eager) 0 else means$cost + forks * means$each
  share <- max(1 / (forks + 1), busy / means$threads)
  if (forks < 1L || !has_plain_generator() || (cost && rate * left * (0.95 - share) < cost)) {
    return(NULL)
  }
  # Loading and compiling slow the first iterations.
  if (!history_of(loop)$successes && (loop$mark - loop$first)[["seconds"]] < cost / 3) {
    return(NULL)
  }
  # Whatever forks do after an obstacle is lost, so rounds begin short.
  seconds <- max(3, 15 * cost) * 4^history_of(loop)$successes
  span <- ceiling((forks + 1) * max(8, seconds / rate))
  span <- if (1.5 * span > left) left else span
  # A fork compares the snapshot after each batch. The first is short, to find a change soon.
  least <- if (loop$is_eager) 1 else ceiling(3 * means$check / rate)
  size <- max(least, round(span / (forks + 1) / 12))
  starts <- unique(as.integer(c(k, seq(k + min(least, span - 1L), k + span, by = size), k + span)))
  list(size = forks, starts = starts, last = k + span - 1L, rate = rate, cost = cost)
}

# The most `forks` that the machine has room for, its `threads`, and some seconds: the `cost` of a
# round, that of `each` fork, and that of a `check` of the snapshot.
means_for_forks <- function() {
  settings <- fork_settings()
  if (is.null(settings) || settings$device == "gpu" || settings$threads < 2L) {
    return(list(forks = 0L, threads = 1L, cost = 0, each = 0))
  }
  if (!isTRUE(clock() < speculation$heap$expires)) {
    speculation$heap <- c(heap_bytes(), expires = clock() + 3)
  }
  heap <- speculation$heap
  # A fork comes to have its own copy of R's small objects, and of the room for vectors.
  own <- heap$others + heap$free
  check <- heap$objects / 7e9 + heap$used / 5e9
  list(
    forks = min(settings$threads - 1L, floor(settings$free / 2 / (own + 1e8)), na.rm = TRUE),
    threads = settings$threads,
    cost = 0.01 + 6 * check + own / 2e9,
    each = 0.005 + (own + heap$used) / 5e10,
    check = check
  )
}

# After a round that has gained nothing, the loop's code waits ever longer for its next.
note_outcome <- function(loop, round, obstacle, iterations) {
  seconds <- clock() - round$began
  speculation$seconds <- speculation$seconds + seconds
  speculation$obstacles <- union(speculation$obstacles, obstacle)
  if (!is.null(record <- acceleration$record)) {
    noted <- list(start = round$began, end = round$began + seconds, obstacle = obstacle)
    record$rounds <- c(record$rounds, list(c(noted, is_shared = round$delivered > 0)))
  }
  history <- history_of(loop)
  gain <- if (round$delivered) iterations * round$rate - seconds else -round$cost
  # A first iteration often changes what later ones leave alone, and draws can be learnt.
  patience <- if (obstacle %in% c("change", "draws", "none")) 3 else 30
  history$successes <- if (obstacle == "none") history$successes + 1 else 0
  history$wrong_draws <- history$wrong_draws + (obstacle == "draws")
  history$failures <- if (gain > 0) 0 else history$failures + 1
  if (history$failures) {
    history$resumes <- clock() + patience * max(round$cost, -gain) * 6^(history$failures - 1)
  }
}
