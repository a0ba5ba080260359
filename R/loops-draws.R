# Foresees the random seed with which each batch of a round begins.
#
# A fork watches the draws of an iteration or two, and then passes over others by making only those
# draws. Where the first few depend on the data, it runs each iteration as far as the last of them.
# A wrong guess only loses time, since the parent compares each batch's seed with its own.

# Whether the seed is all of the generator's state, as it is not for Box and Muller's or the user's.
has_plain_generator <- function() {
  kinds <- random_seed()[1L]
  is.null(kinds) || (is.integer(kinds) && kinds %% 100L != 5L && !kinds %/% 100L %% 100L %in% 2:3)
}

# A list with a seed for each batch, or NULL if each iteration sets its own. The loop's draws have
# been foreseen `wrongly` so many times.
foreseen_seeds <- function(loop, iterate) {
  round <- loop$round
  wrongly <- history_of(loop)$wrong_draws
  starts <- utils::head(round$starts, -1L)
  seeds <- rep(list(random_seed()), length(starts))
  if (!round$has_drawn) {
    return(seeds)
  }
  is_short <- round$last - starts[1L] < 6 * (round$size + 1L)
  lessons <- list()
  for (k in starts[1L]:(starts[length(starts)] - 1L)) {
    if (length(lessons) < min(4, 2 - is_short + wrongly)) {
      lessons <- c(lessons, list(traced_draws(iterate(k))))
      if (lessons[[length(lessons)]]$is_seeded) {
        return(NULL)
      }
      pass_over <- NULL
    } else {
      pass_over <- pass_over %or%
        draws_of_lessons(lessons, iterate, wrongly, if (loop$is_eager) Inf else round$rate)
      pass_over(k)
    }
    seeds[starts == k + 1L] <- list(random_seed())
  }
  seeds
}

# A function that makes the draws of an iteration, in under half of the seconds at its `rate`.
draws_of_lessons <- function(lessons, iterate, wrongly, rate) {
  draws <- lessons[[1L]]$draws
  varies <- vapply(draws, is.null, NA)
  for (lesson in lessons[-1L]) {
    if (length(lesson$draws) != length(draws)) {
      native_give_up("draws")
    }
    # Most arguments, such as a mean, have no bearing on how far the generator moves.
    moves_alike <- function() {
      set_seed(lesson$start)
      repeat_draws(draws)
      identical(random_seed(), lesson$end)
    }
    if (wrongly || any(varies) || !keeping_seed(moves_alike())) {
      varies <- varies | !mapply(identical, draws, lesson$draws)
    }
  }
  leading <- max(0L, which(varies))
  draws <- draws[seq_along(draws) > leading]
  due <- clock() + 0.05 + rate
  function(k) {
    if (leading) {
      traced_draws(iterate(k), leading)
    }
    repeat_draws(draws)
    due <<- due + rate / 2
    if (clock() > due) {
      native_give_up("draws")
    }
  }
}

repeat_draws <- function(draws) {
  for (draw in draws) {
    do.call(draw$f, draw$arguments)
  }
}

# Evaluates `expr` as far as its `most`-th draw. Gives its `draws`, the seeds at its `start` and
# `end`, and whether it `is_seeded` by itself.
traced_draws <- function(expr, most = Inf) {
  trace <- list(draws = list(), start = random_seed(), is_seeded = FALSE)
  count <- 0L
  on_use <- function(n, has_drawn) {
    if (!count && identical(sys.function(n), set.seed)) {
      trace$is_seeded <<- TRUE
      invokeRestart("gpurs_traced")
    }
    count <<- count + has_drawn
    if (count > 1e4) {
      native_give_up("draws")
    }
    if (has_drawn && most == Inf) {
      trace$draws[count] <<- list(draw_in(n))
    }
    if (count >= most) {
      invokeRestart("gpurs_traced")
    }
  }
  withRestarts(watching_seed(expr, on_use), gpurs_traced = function() NULL)
  c(trace, end = list(random_seed()))
}

# The function in frame `n` and its arguments, or NULL unless it is one of R's own.
draw_in <- function(n) {
  f <- sys.function(n)
  frame <- sys.frame(n)
  if (environmentName(environment(f)) %in% c("base", "stats") && !"..." %in% names(formals(f))) {
    names <- names(call_from(frame, match.call))[-1L]
    list(f = f, arguments = `names<-`(lapply(names, \(x) native_peek(as.name(x), frame)), names))
  }
}

# Evaluates `expr`, and calls `on_use(n, has_drawn)` whenever frame `n` reads or writes the seed,
# until that gives FALSE.
watching_seed <- function(expr, on_use) {
  # R writes over a seed that only one variable holds.
  seed <- kept <- random_seed()
  is_watched <- TRUE
  unwatch <- function() {
    if (is_watched) {
      is_watched <<- FALSE
      rm(".Random.seed", envir = globalenv())
      set_seed(kept)
    }
  }
  binding <- function(value = seed) {
    has_drawn <- !identical(value, seed)
    seed <<- kept <<- value
    if (isFALSE(on_use(sys.nframe() - 1L, has_drawn))) {
      unwatch()
    }
    seed
  }
  on.exit(unwatch())
  set_seed(NULL)
  makeActiveBinding(".Random.seed", binding, globalenv())
  expr
}

# Evaluates the `values` of a batch. Its `start` is as much of the seed as they rest on.
from_seed <- function(seeds, number, values) {
  if (is.null(seeds)) {
    start <- random_seed()[1L]
    is_seeded <- FALSE
    watching_seed(values, function(n, has_drawn) {
      is_seeded <<- identical(sys.function(n), set.seed)
      FALSE
    })
  } else {
    set_seed(start <- seeds[[number]])
    force(values)
    is_seeded <- number == length(seeds) || identical(random_seed(), seeds[[number + 1L]])
  }
  if (!is_seeded || !has_plain_generator()) {
    native_give_up("draws")
  }
  list(values = values, start = start, end = random_seed())
}

# Whether a batch began with this process's seed.
follows_on <- function(batch) {
  seed <- random_seed()
  !is.null(batch) && identical(batch$start, if (length(batch$start) == 1L) seed[1L] else seed)
}
