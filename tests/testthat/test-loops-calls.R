test_that("each of R's loops over a function is shared, and gives R's object", {
  local_eager_loops()
  expect_as_in_r(lapply(
    c(a = 1, b = 2, c = 3, d = 4, e = 5, f = 6),
    function(x, by) x * by,
    by = 2
  ))
  expect_as_in_r(sapply(letters, function(x) c(toupper(x), x)))
  expect_as_in_r(vapply(mtcars, function(x) range(x), c(least = 0, most = 0)))
  expect_as_in_r(apply(volcano, 2, function(x) quantile(x)))
  expect_as_in_r(apply(Titanic, c(1, 4), function(x) x["Female", ]))
  expect_as_in_r(mapply(function(a, b, z) a^b + z, 1:12, b = 1:3, MoreArgs = list(z = 0.5)))
  expect_as_in_r(Map(function(name, x) paste(name, max(x)), names(mtcars), mtcars))
  expect_as_in_r(tapply(mtcars$mpg, mtcars$carb, function(x) mean(x)))
  expect_as_in_r(lapply(1:9, function(i) if (i %% 2) NULL else quote(a + b)))
})

test_that("purrr's loops are shared", {
  skip_if_not_installed("purrr", "1.0.0")
  local_eager_loops()
  loadNamespace("purrr")
  expect_as_in_r(purrr::map_dbl(mtcars, ~ mean(.x) + rnorm(1)))
  expect_as_in_r(purrr::map2(1:9, 9:1, function(x, y, z) x * y + z, z = 3))
  expect_as_in_r(purrr::pmap(mtcars[1:2], function(mpg, cyl) mpg / cyl))
})

test_that("an iteration sees the call and the frames that it would in R", {
  local_eager_loops()
  expect_as_in_r(lapply(1:8, function(x) list(sys.call(), substitute(x), parent.frame()$i)))
  expect_as_in_r(mapply(function(x, y) deparse(sys.call()[-1]), 1:8, c(2, 3)))
  expect_as_in_r(sapply(1:8, function(n) if (n < 2) 1 else n * Recall(n - 1)))
  expect_as_in_r({
    outer <- function(secret) lapply(1:8, function(i) get("secret", parent.frame(2)) + i)
    outer(10)
  })
})

test_that("fits come back whole, with the environments and the data that they shared", {
  local_eager_loops()
  expect_as_in_r({
    home <- environment()
    fits <- lapply(2:9, function(k) glm(am ~ mtcars[[k]] + 0, quasibinomial, mtcars, qsec))
    lapply(fits, function(fit) {
      own <- environment(formula(fit))
      list(summary(fit)$coefficients, own$k, identical(parent.env(own), home), anova(fit))
    })
  })
  expect_as_in_r({
    shared <- new.env()
    counters <- lapply(1:8, function(n) list(shared, function() n <<- n + 1))
    c(sapply(counters, \(x) identical(x[[1]], shared)), counters[[7]][[2]](), counters[[7]][[2]]())
  })
  large <- runif(1e6)
  used <- function() gc()["Vcells", "used"]
  before <- c(used(), speculation$delivered)
  f <- function(i, x) c(list(x), rep(list(x[1:1e5] + i), 10))
  found <- withGpu(lapply(1:20, `environment<-`(f, globalenv()), large))
  expect_gt(speculation$delivered, before[2] + 10)
  expect_lt(used() - before[1], 3e6)
  # What is shared is copied at its first change.
  found[[20]][[1]][1] <- found[[20]][[2]][1] <- -1
  expect_identical(c(large[1], found[[20]][[3]][1]), found[[19]][[1]][1] + c(0, 20))
})

test_that("a result that keeps the loop's frame has nothing of gpurs", {
  local_eager_loops()
  expect_as_in_r({
    frames <- c(lapply(1:8, function(i) parent.frame()), mapply(function(i) parent.frame(), 1:8))
    sapply(frames, function(frame) c(bindingIsActive("FUN", frame), deparse(frame$FUN)))
  })
})

test_that("random numbers are R's, and so is the seed afterwards", {
  local_eager_loops()
  expect_as_in_r(replicate(40, mean(sample(mtcars$mpg, replace = TRUE))))
  expect_as_in_r(replicate(40, c(rgamma(3, 2), rpois(2, 50), sample(9, 2, prob = 1:9), rt(1, 3))))
  expect_as_in_r(sapply(1:40, function(i) rnorm(5, mean = i, sd = runif(1))))
  # The first draws decide how many follow.
  expect_as_in_r(replicate(60, sum(rnorm(rpois(1, 1e4)), replicate(3, sample(10)))))
  expect_as_in_r(sapply(1:20, function(i) {
    set.seed(i)
    runif(i)[i]
  }))
  expect_as_in_r(sapply(1:20, function(i) withr::with_seed(i, runif(1))))
  for (kind in c("L'Ecuyer-CMRG", "Wichmann-Hill")) {
    withr::with_preserve_seed({
      before <- RNGkind(kind)
      expect_as_in_r(replicate(30, rnorm(3)))
      RNGkind(before[1])
    })
  }
})

test_that("draws that cannot be foreseen are left to R", {
  local_eager_loops()
  expect_as_in_r(sapply(1:40, function(i) if (i %in% c(20, 31)) runif(1) else 0), "draws")
  expect_as_in_r(sapply(1:40, function(i) sum(replicate(i, runif(1)))), "draws")
  expect_as_in_r(
    sapply(1:20, function(i) {
      before <- if (i == 15) runif(1) else 0
      set.seed(i)
      before
    }),
    "draws"
  )
  withr::defer(RNGkind(normal.kind = "default"))
  expect_as_in_r(
    {
      set.seed(1, normal.kind = "Box-Muller")
      replicate(30, rnorm(3))
    },
    NULL
  )
})

test_that("a change outside an iteration leaves the loop to R", {
  local_eager_loops()
  # `change` happens in one iteration, of this process's or of a fork's, and all later ones see it.
  expect_seen <- function(setup, change, view, obstacle = "change") {
    for (when in c(2, 12)) {
      code <- substitute({
        setup
        found <- lapply(1:20, function(i) {
          if (i == when) {
            change
          }
          view
        })
        list(found, view)
      })
      eval(bquote(expect_as_in_r(.(code), if (when == 2) "change" else obstacle)))
    }
  }
  expect_seen(total <- 0, total <<- total + 1, total)
  expect_seen(x <- runif(50), x[50] <<- 0, x[50])
  expect_seen(x <- 1:500, x[50] <<- 0L, x[50])
  expect_seen(x <- list(a = list(b = c(1, 2))), x$a$b[2] <<- 5, x$a$b[2])
  expect_seen(x <- c(1, 2), attr(x, "a") <<- 1, attr(x, "a"))
  expect_seen(e <- new.env(), e$new <- 1, names(e))
  expect_seen(e <- new.env(), lockEnvironment(e), environmentIsLocked(e))
  expect_seen(e <- new.env(), attr(e, "a") <- 1, attr(e, "a"))
  expect_seen(f <- local(\(by) n <<- n + by, list2env(list(n = 0))), f(1), f(0))
  expect_seen(h <- utils::hashtab(), h[["a"]] <- 1, length(h))
  expect_seen(
    delayedAssign("late", i <- 5),
    late,
    exists("i", parent.env(environment()), inherits = FALSE)
  )
  withr::local_options(gpurs_test = 0)
  expect_seen(options(gpurs_test = 0), options(gpurs_test = 1), getOption("gpurs_test"))
  withr::local_envvar(GPURS_TEST = "")
  expect_seen(Sys.setenv(GPURS_TEST = "a"), Sys.setenv(GPURS_TEST = "b"), Sys.getenv("GPURS_TEST"))
  withr::local_dir(".")
  expect_seen(setwd(R.home()), setwd(tempdir()), getwd(), "system")
  skip_if_not_installed("data.table")
  expect_seen(
    d <- list(data.table::data.table(a = c(1, 2))),
    data.table::set(d[[1]], 2L, 1L, 9),
    d[[1]]$a[2]
  )
})

test_that("a change that an iteration undoes is none", {
  local_eager_loops()
  expect_as_in_r({
    is_busy <- FALSE
    sapply(1:12, function(i) {
      is_busy <<- TRUE
      before <- options(digits = 3)
      on.exit({
        options(before)
        is_busy <<- i < 0
      })
      utils::capture.output(print(pi * i))
    })
  })
})

test_that("a fork touches no file, connection, device or process", {
  local_eager_loops()
  path <- withr::local_tempfile()
  expect_left <- function(setup, step, after, obstacle) {
    code <- substitute({
      unlink(file <- .(path))
      setup
      list(lapply(1:12, function(i) step), after)
    })
    eval(do.call(bquote, list(call("expect_as_in_r", code, obstacle))))
  }
  expect_left(NULL, cat(i, "\n", file = file, append = TRUE), readLines(file), "system")
  expect_left(NULL, if (i == 2) file.create(file) else file.exists(file), NULL, "system")
  expect_left(NULL, system(paste("echo", i, ">>", file)), readLines(file), "failure")
  expect_left(
    con <- file(file, "w"),
    writeLines("a", con),
    c(close(con), readLines(file)),
    "connection"
  )
  expect_left(con <- rawConnection(as.raw(1:20)), readBin(con, "raw"), close(con), "connection")
  expect_left(con <- stdout(), writeLines(letters[i], con), NULL, "connection")
  expect_left(NULL, system.time(i, FALSE)[[1]] >= 0, NULL, "system")
  expect_left(NULL, reg.finalizer(new.env(), identity), NULL, "system")
  withr::local_pdf(NULL)
  expect_left(plot(1), par(cex = i), par(cex = 1), "library")
  expect_as_in_r(sapply(1:12, function(i) Sys.getpid()))
  expect_as_in_r(sapply(1:12, function(i) format(utils::packageVersion("stats"))))
})

test_that("a fork neither uses the data behind a pointer nor returns one", {
  skip_if_not_installed("lme4")
  local_eager_loops()
  expect_as_in_r(
    {
      criterion <- lme4::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy, devFunOnly = TRUE)
      criterion(1)
      sapply(1:8, function(i) environment(criterion)$pp$ldL2())
    },
    "library"
  )
  expect_as_in_r(
    {
      fits <- lapply(1:6, function(i) lme4::lmer(Reaction ~ 1 + (1 | Subject), lme4::sleepstudy))
      round(lme4::fixef(fits[[6]]), 6)
    },
    "pointer"
  )
})

test_that("output, warnings and errors come in R's order", {
  local_eager_loops()
  expect_as_in_r(sapply(1:12, function(i) print(i)))
  expect_as_in_r(suppressWarnings(sapply(1:12, function(i) as.integer(c("a", i)))))
  expect_as_in_r(suppressMessages(sapply(1:12, function(i) message(i))))
  expect_as_in_r(sapply(1:12, function(i) tryCatch(if (i %% 2) stop("odd") else i, error = nchar)))
  expect_as_in_r(
    sapply(1:12, function(i) if (i == 9) stop("at ", i) else print(runif(1))),
    "failure"
  )
  expect_as_in_r(callCC(function(exit) sapply(1:12, function(i) if (i > 6) exit(i))), "failure")
  # The handlers of script_outcome() wait for these.
  expect_as_in_r(sapply(1:12, function(i) if (i > 6) warning("late ", i) else ""), "condition")
  expect_as_in_r(sapply(1:12, function(i) if (i > 6) message("late ", i)), "condition")
})

test_that("a script without handlers shows what it would in R", {
  local_eager_loops()
  script <- quote({
    x <- sapply(1:16, function(i) {
      if (i %% 3 == 0) {
        cat("printed", i, "\n")
      }
      if (i %% 4 == 0) {
        warning("warned ", i)
      }
      if (i %% 3 == 1) {
        message("told ", i)
      }
      if (i == 2) {
        try(stop("tried"))
      }
      i
    })
  })
  shown <- function(...) {
    file <- withr::local_tempfile(lines = c(..., deparse(script)))
    system2(file.path(R.home("bin"), "Rscript"), file, stdout = TRUE, stderr = TRUE)
  }
  sharing <- c(
    "suppressMessages(library(gpurs)); state <- gpurs:::speculation; state$is_eager <- TRUE",
    "options(gpurs.device = 'cpu'); useGpu()",
    ".Last <- function() stopifnot(state$delivered > 10)"
  )
  for (level in c("options(warn = 0)", "options(warn = 1)")) {
    expect_identical(shown(sharing, level), shown(level))
  }
})

test_that("the options say whether loops are shared", {
  local_eager_loops()
  for (off in list(list(gpurs.fork = FALSE), list(gpurs.threads = 1), list(gpurs.device = "gpu"))) {
    withr::with_options(off, expect_as_in_r(sapply(1:12, function(i) i), NULL))
  }
})

test_that("a fork that dies loses nothing", {
  local_eager_loops()
  unlucky <- function(i) if (i == 7 && is.null(process$home)) native_give_up("none") else i
  eval(bquote(expect_as_in_r(sapply(1:12, function(i) .(unlucky)(i)), "failure")))
})

test_that("a profile tells whether forks shared a loop", {
  local_eager_loops()
  script <- c(
    "local({ total <- 0; slowly <- function(i) length(sort(sin(1:3e5 + i), method = 'shell'))",
    "  shared <- sapply(1:12, slowly)",
    "  alone <- sapply(1:12, function(i) total <<- total + slowly(i)) })"
  )
  shared <- gpuProfile(withr::local_tempfile(lines = sub("alone.*", "})", script), fileext = ".R"))
  expect_identical(shared$lines$reason[1], shared_reason)
  alone <- gpuProfile(withr::local_tempfile(lines = script[-2], fileext = ".R"))
  expect_match(alone$lines$advice[1], "changed anything outside itself")
})

test_that("a long loop is shared unasked, and Ctrl-C leaves no fork", {
  local_eager_loops()
  session <- callr::r_session$new()
  withr::defer(session$close())
  began <- withr::local_tempfile()
  session$call(args = list(began), function(began) {
    options(gpurs.device = "cpu")
    gpurs::useGpu()
    step <- function(i) {
      if (gpurs:::native_is_in_round() && !is.null(gpurs:::process$home)) {
        file.create(began)
      }
      sum(sin(1:1e5))
    }
    tryCatch(
      lapply(1:1e6, `environment<-`(step, list2env(list(began = began), parent = globalenv()))),
      interrupt = function(condition) gpurs:::native_is_in_round()
    )
  })
  deadline <- Sys.time() + 120
  while (!file.exists(began) && Sys.time() < deadline) {
    Sys.sleep(0.05)
  }
  expect_true(file.exists(began))
  session$interrupt()
  session$poll_process(120000)
  expect_false(session$read()$result)
  expect_length(child_processes(session$get_pid()), 0)
})
