# Has forks take every iteration that they can.
local_eager_loops <- function(env = parent.frame()) {
  withr::local_options(gpurs.threads = 3, .local_envir = env)
  if (checked(native_settings())$device == "gpu") {
    withr::local_options(gpurs.device = "auto", .local_envir = env)
  }
  is_able <- Sys.info()[["sysname"]] == "Linux" && R.version$arch == "x86_64"
  skip_if(!is_able || checked(native_settings())$threads < 2L, "needs two threads on x86-64 Linux")
  speculation$is_eager <- TRUE
  withr::defer(speculation$is_eager <- FALSE, env)
}

# What a script gives, prints, signals and leaves in its variables, from a set seed.
script_outcome <- function(code, run) {
  env <- new.env(parent = globalenv())
  signals <- list()
  keep <- function(condition) {
    signals[[length(signals) + 1L]] <<- list(conditionMessage(condition), conditionCall(condition))
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  withr::local_seed(1)
  printed <- withr::local_tempfile()
  utils::capture.output(file = printed, {
    value <- withCallingHandlers(
      tryCatch(run(code, env), error = function(error) keep(error)),
      warning = keep,
      message = keep
    )
  })
  variables <- Filter(
    function(x) (is.atomic(x) && !is.object(x)) || is.data.frame(x),
    mget(ls(env), env)
  )
  list(value, readLines(printed, warn = FALSE), signals, variables, random_seed())
}

# Checks that `code` does under withGpu() all that it does in R, and what its first round met:
# "none" if forks gave iterations, and NULL if no round began.
expect_as_in_r <- function(code, obstacle = "none") {
  code <- substitute(code)
  expected <- script_outcome(code, eval)
  children <- child_processes()
  speculation$obstacles <- NULL
  before <- speculation$delivered
  found <- script_outcome(code, function(code, env) eval(as.call(list(withGpu, code)), env))
  expect_identical(found, expected)
  if (identical(obstacle, "none")) {
    expect_gt(speculation$delivered, before)
  } else {
    expect_identical(speculation$obstacles[1], obstacle)
  }
  expect_false(native_is_in_round())
  expect_length(setdiff(child_processes(), children), 0)
}

child_processes <- function(parent = Sys.getpid()) {
  parents <- vapply(Sys.glob("/proc/[0-9]*/stat"), function(file) c(read_words(file)[3], "")[1], "")
  names(parents)[parents == parent]
}
