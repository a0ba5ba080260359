# Evaluates code as a script's under withGpu(), at any size.
fusing <- function(code, env) at_any_size(eval(call("withGpu", code), env))

expect_fused_as_r <- function(code, env, is_taken = TRUE) {
  f <- as.function(list(code), env)
  theirs <- outcome_of(f())
  was_fused <- is_fused(ours <- outcome_of(fusing(quote(f()), list2env(list(f = f), parent = env))))
  expect_same_outcome(ours, theirs, deparse1(code))
  expect_identical(was_fused, is_taken, label = paste("whether", deparse1(code), "was fused"))
}

test_that("random expressions give R's bits, attributes and conditions, in R's order", {
  withr::local_options(gpurs.device = "cpu")
  rounds <- local_rounds(1500)
  cases <- lapply(rounds, function(k) {
    f <- as.function(list(random_arithmetic(sample(4, 1))), random_variables())
    list(f = f, theirs = outcome_of(f()))
  })
  fused <- 0
  at_any_size(withGpu(
    for (case in cases) {
      f <- case$f
      hand_function(f)
      fused <- fused + is_fused(case$ours <- outcome_of(f()))
      unreplaced(expect_same_outcome(case$ours, case$theirs, deparse1(body(f))))
    }
  ))
  expect_gt(fused, length(cases) / 2)
})

test_that("each function and operator gives R's bits for all special values and their pairs", {
  withr::local_options(gpurs.device = "cpu")
  magnitudes <- c(0, 5e-324, 1e-320, 1e-17, 0.5, 1, 2, 3, pi, 10, 1000, 2^31, 2^53, 1e308, Inf)
  near_zero <- outer(series_bounds, c(1 + (-2:2) * 2^-52, 1 - 2^-53, seq(0.01, 1.5, 0.01)))
  values <- list(
    c(magnitudes, -magnitudes, NA, NA + 0, NaN),
    c(-2:2, NA, c(-1L, 1L) * .Machine$integer.max),
    c(TRUE, FALSE, NA)
  )
  unary <- c(quick_functions, total_functions, partial_functions, "trunc", "acosh", "atanh", "-")
  for (x in c(values, list(c(near_zero, -near_zero, 10^runif(1e4, -20, 3))))) {
    for (name in unary) {
      expect_fused_as_r(call(name, quote(x)), user_env(x = x))
    }
  }
  for (x in values) {
    for (y in values) {
      env <- user_env(x = rep(x, each = length(y)), y = rep(y, length(x)))
      for (name in c(setdiff(arithmetic_operators, "^"), logical_operators, "pmin", "pmax")) {
        expect_fused_as_r(call(name, quote(x), quote(y)), env)
      }
    }
    for (power in c(-1, 0, 0.5, 1:4)) {
      expect_fused_as_r(call("^", quote(x), power), user_env(x = x))
    }
  }
})

test_that("a function whose library differs from R's is left to R", {
  x <- constant_term(runif(1e5))
  withr::defer(fusion$bits <- list())
  fusion$bits <- list()
  expect_false(with_locals(has_own_bits, list(own_function = \(name) \(x) log(x) / log(2)))("log2"))
  expect_null(cellwise_term("log2", list(x)))
  expect_true(is_pending(cellwise_term("log10", list(x))))
})

test_that("each pair of kinds of attributes gives R's", {
  withr::local_options(gpurs.device = "cpu")
  calls <- expression(
    x * y - 1,
    exp(x) > -y,
    !(x & y),
    pmax(x, y),
    ifelse(x > 4, y, x),
    dnorm(x, y),
    outer(x, y, "-") / 2,
    sweep(x, 2, y[1:3]) / 2,
    diag(x) + diag(y, 9),
    x[-1, c(1, 1)] + sum(y),
    x %*% y + 1,
    colSums(x * y) + rowMeans(y)
  )
  functions <- lapply(calls, function(call) as.function(c(alist(x = 0, y = 0), call), globalenv()))
  pairs <- expand.grid(x = attributes_of_nine(), y = attributes_of_nine())
  run <- function(f, is_armed) {
    of_pair <- function(x, y) {
      # A pair that is left to R disarms the site.
      arm_all(is_armed)
      outcome_of(f(`attributes<-`(1:9 + 0, x), `attributes<-`(9:1 + 0, y)))
    }
    Map(of_pair, pairs$x, pairs$y)
  }
  for (f in functions) {
    theirs <- run(f, FALSE)
    expect_true(is_fused(ours <- at_any_size(withGpu(run(f, TRUE)))), label = deparse1(body(f)))
    Map(expect_same_outcome, ours, theirs, paste(deparse1(body(f)), "of pair", seq_along(ours)))
  }
})

test_that("a temporary that R would use again keeps its attributes", {
  env <- user_env(x = c(a = 1, b = 2), none = structure(integer(), unit = "m"), cell = matrix(2))
  expect_fused_as_r(quote((x - 1) / cell), env)
  expect_fused_as_r(quote(2 * cumsum(x) + cell), env)
  expect_fused_as_r(quote(rev(x)^(cell + 1)), env, FALSE)
  expect_fused_as_r(quote(x / cell), env, FALSE)
  expect_fused_as_r(quote(2L * unserialize(serialize(none, NULL))), env, FALSE)
})

test_that("large arrays give R's bits on any number of threads", {
  m <- matrix(replace(rexp(3e5), sample(3e5, 20), NA), 750, dimnames = list(seq_len(750), NULL))
  env <- user_env(m = m, x = rnorm(3e5), k = matrix(rpois(3e5, 2), 750), v = runif(750))
  calls <- expression(
    (1 + sqrt(3) * m / 12) * exp(-sqrt(3) * m / 12),
    rowSums(m^6, na.rm = TRUE) - 1,
    colMeans(k > 1),
    rowMeans(k * v),
    sum(k * log(v) - lgamma(k + 1)),
    mean(abs(x)^3),
    ifelse(x > 0, log(x), 0),
    2 * diag(600) + outer(v[1:600], v[1:600], pmin),
    exp(rev(x) * 100) - 1,
    m[-1, c(TRUE, FALSE)] / 2,
    k * .Machine$integer.max,
    pnorm(x, v, log.p = TRUE) + besselI(m, 2, TRUE)
  )
  for (threads in c(1, 3)) {
    withr::local_options(gpurs.threads = threads)
    for (call in calls) {
      f <- as.function(list(call), env)
      theirs <- outcome_of(f())
      expect_true(is_fused(ours <- outcome_of(withGpu(f()))), label = deparse1(call))
      expect_same_outcome(ours, theirs, deparse1(call))
    }
  }
})

test_that("thin products are R's, and so are their gaps", {
  whole <- matrix(sample(9, 801 * 700, TRUE) + 0, 801, dimnames = list(NULL, b = seq_len(700)))
  env <- user_env(rows = matrix(sample(0:2, 5 * 801, TRUE) + 0, 5), v = 1:700 + 0)
  calls <- expression(rows %*% m, rows[1, , drop = FALSE] %*% m, m %*% v, m %*% (v - 1))
  for (gap in c(1, NA, Inf)) {
    env$m <- replace(whole, 3, gap)
    for (call in calls) {
      was_fused <- is_fused(ours <- eval(call("withGpu", call), env))
      expect_same_outcome(ours, eval(call, env), deparse1(call))
      expect_identical(was_fused, is.finite(gap))
    }
  }
})

test_that("classes and names that the user has redefined are R's", {
  env <- user_env(x = runif(9), day = Sys.Date() + 1:9, series = ts(cbind(a = 1:9, b = 9:1)))
  expect_fused_as_r(quote(day + 1), env, FALSE)
  expect_fused_as_r(quote(series * series), env, FALSE)
  env$own <- structure(1:9, class = "own")
  env$Ops.own <- function(e1, e2) list(.Generic, substitute(e1), substitute(e2), sys.call())
  expect_fused_as_r(quote((x * 2) + own), env)
  env$mean.numeric <- function(x, ...) substitute(x)
  expect_fused_as_r(quote(mean(x + 1)), env)
  f <- as.function(alist(exp(x + 1) * 2), env)
  expect_true(is_fused(fusing(quote(f()), user_env(f = f))))
  env$exp <- function(x) nchar(deparse(substitute(x)))
  expect_identical(fusing(quote(f()), user_env(f = f)), 10)
  env$`*` <- function(a, b) "mine"
  expect_fused_as_r(quote(x * x), env, FALSE)
})

test_that("arguments that R leaves alone are not evaluated, and missing ones stay missing", {
  env <- user_env(x = runif(9), m = diag(3))
  expect_fused_as_r(quote(ifelse(x * 2 > -1, x, stop("halt"))), env)
  expect_fused_as_r(quote((function(n) diag(x, n) + 1)()), env, FALSE)
  expect_fused_as_r(quote((function(i) m[i, -1] + 1)()), env, FALSE)
  expect_fused_as_r(quote(mean(nowhere + x)), env, FALSE)
  expect_fused_as_r(quote(log(-x) + stop("halt")), env)
  changing <- quote((x + 1) * (x[1] <- 5) * x)
  expect_identical(fusing(changing, user_env(x = 1:9)), eval(changing, user_env(x = 1:9)))
})

test_that("an array that is changed in place is read when R reads it", {
  skip_if_not_installed("data.table")
  fresh <- function() {
    d <- data.table::data.table(x = 1:9 / 2, flag = 1:9 > 4, day = as.Date("2020-01-01") + 1:9)
    env <- user_env(d = d, x = d$x, flag = d$flag, own = structure(list(a = 1), class = "own"))
    env$change <- function(...) {
      data.table::set(d, 1:9, c("x", "flag", "day"), list(-d$x, !d$flag, d$day + 1))
      1
    }
    env$`$.own` <- env$Ops.own <- env$max <- env$change
    env$shape <- function(x) length(data.table::setattr(x, "dim", c(3L, 3L)))
    env$scaled <- as.function(alist(x = , by = , x * 2 / by), env)
    makeActiveBinding("active", env$change, env)
    env
  }
  calls <- expression(
    d$x * 2 + change(),
    x * 2 + d[1:9, x := 0]$x,
    x * 2 + is.list(d[1:9, x := 0]),
    x * 2 + own$a,
    x * 2 + own * 2,
    x * 2 + max(1),
    x * 2 + active,
    x * 2 + x[change()],
    scaled(x, change()) + 1,
    scaled(x, 3) - scaled(x, change()),
    sum(x + change() * x),
    x + shape(x),
    ifelse(flag, change(), x),
    x + ifelse(x > 2, x, 2 * change()),
    ifelse(flag, x + change(), change()),
    ifelse(flag, d$day, change()) * 2,
    outer(x, x, "+") + change(),
    sweep(diag(9), 2, x) + diag(x) * change()
  )
  for (call in calls) {
    run <- function(how, env = fresh()) eval(how, user_env(f = as.function(list(call), env)))
    theirs <- run(quote(f()))
    expect_true(is_fused(ours <- at_any_size(run(quote(withGpu(f()))))), label = deparse1(call))
    expect_identical(ours, theirs, label = deparse1(call))
  }
})

test_that("subscripts, columns and arguments that wait for them do not end a pass", {
  env <- user_env(x = runif(9), theta = 1:3, d = data.frame(y = runif(9)))
  env$scaled <- as.function(alist(x = , by = , x * 2 / by), env)
  passes <- 0
  home <- asNamespace("gpurs")
  suppressMessages(trace("in_one_pass", \() passes <<- passes + 1, print = FALSE, where = home))
  withr::defer(suppressMessages(untrace("in_one_pass", where = home)))
  expect_fused_as_r(quote(scaled(x, exp(theta[2])) + d$y * theta[[3]] - x / length(x)), env)
  expect_identical(passes, 1)
})

test_that("the user sees only their own code", {
  env <- user_env(x = runif(9), label = function(value) deparse(substitute(value)))
  text <- "f <- function(a) { sum(a * 2 + x) }"
  eval(parse(text = text, keep.source = FALSE), env)
  before <- list(body(env$f), deparse(env$f), utils::capture.output(print(env$f)))
  seen <- fusing(
    quote({
      shown <- utils::capture.output(print(f))
      list(f(x), label(exp(x) + 1), y ~ I(x^2), (function(...) sys.call())(x * 2), shown)
    }),
    env
  )
  expect_identical(seen[[1]], sum(env$x * 2 + env$x))
  expect_identical(deparse(seen[[3]]), "y ~ I(x^2)")
  expect_identical(list(seen[[2]], seen[[4]][[2]]), list("exp(x) + 1", quote(x * 2)))
  expect_identical(list(body(env$f), deparse(env$f), seen[[5]]), before)
  early <- function() {
    c(
      withGpu(
        for (k in 1:3) {
          if (k * 2 > 3) return(k)
        }
      ),
      0L
    )
  }
  expect_identical(early(), 2L)
  once <- function(code) c(withGpu(code), code)

  expect_identical(diff(once(runif(1) * 2)), 0)
})

test_that("a saved function has R's own code, and runs without gpurs", {
  env <- user_env(file = withr::local_tempfile())
  env$f <- as.function(alist(x = , sum(exp(x) * 2)), globalenv())
  code <- quote({
    f(1:9)
    saveRDS(f, file)
    list(serialize(f, NULL), is_fused(f(1:9)))
  })
  env$is_fused <- is_fused
  seen <- fusing(code, env)
  expect_length(grepRaw("gpurs", seen[[1]]), 0)
  expect_true(seen[[2]])
  run <- function(file) list(readRDS(file)(1:9), isNamespaceLoaded("gpurs"))
  expect_identical(callr::r(run, list(env$file)), list(sum(exp(1:9) * 2), FALSE))
  # Code that was saved in some other way may be armed.
  arm_all(TRUE)
  withr::defer(arm_all(FALSE))
  expect_identical(env$f(1:9), sum(exp(1:9) * 2))
})

test_that("scalar code goes back to R's own, and large values are then fused again", {
  env <- user_env(is_fused = is_fused)
  code <- quote({
    depth <- function(n) if (n) depth(n - 1) + 1 else 0
    twice <- function(x) x * 2
    for (k in 1:9) {
      twice(k)
    }
    c(depth(500), is_fused(twice(runif(1e5))))
  })
  expect_identical(eval(call("withGpu", code), env), c(500, 1))
  sites <- Filter(
    function(x) is.environment(x) && !is.null(x$nodes),
    native_contents(native_contents(env$depth))
  )
  expect_lte(max(vapply(sites, `[[`, 0, "credit")), 0)
  expect_length(arm(fusion$switches, FALSE), 0)
})

test_that("scripts, the compiler and optimisers hand code over", {
  script <- withr::local_tempfile(fileext = ".R")
  writeLines(
    c(
      "gpurs::useGpu(); x <- runif(1e5); saved <- function() gpurs:::fusion$saved",
      "y <- exp(x) + 1",
      "seen <- c(saved() > 0, identical(parent.frame(2)$ofile, script))"
    ),
    script
  )
  seen <- in_new_process(arguments = list(script), function(script) {
    assign("script", script, globalenv())
    source(script)
    steps <- expression(
      for (k in 1:2) {
        y <- x * k
      },
      for (k in 1:2) {
        (function(x) x * 2)(x)
      },
      optim(1:2, objective, control = list(maxit = 2))
    )
    objective <- compiler::cmpfun(eval(quote(function(p) sum((x - p[1])^2 * p[2])), globalenv()))
    assign("objective", objective, globalenv())
    is_taken <- function(step) saved() < eval(call("{", step, quote(saved())), globalenv())
    c(seen, vapply(steps, is_taken, NA))
  })
  expect_identical(seen, rep(TRUE, 5))
})

test_that("a package's function that works on large arrays is fused, until gpurs is switched off", {
  skip_if_not_installed("sandwich")
  fit <- lm(X1 ~ ., data.frame(matrix(rnorm(3e4), 1e4)))
  own <- native_contents(sandwich:::estfun.lm)
  at_any_size(withGpu({
    first <- sandwich::estfun(fit)
    expect_true(is_fused(second <- sandwich::estfun(fit)))
  }))
  expect_identical(list(first, second), rep(list(sandwich::estfun(fit)), 2))
  expect_identical(native_contents(sandwich:::estfun.lm), own)
})

test_that("operands and results are left unshared", {
  skip_if_not(capabilities("profmem"))
  env <- user_env(twice = as.function(alist(x = , x * 2), globalenv()))
  code <- quote({
    m <- matrix(runif(2^20), 1024)
    made <- twice(m) + 1
    part <- m[-1, ]
    c(tracemem(m), tracemem(made), tracemem(part))
    sums <- c(sum(m * m), base::rowSums(m), m[1, ] + 1)
    m[1] <- made[1] <- part[1] <- 0
  })
  expect_silent(eval(call("withGpu", code), env))
})

test_that("a function's result is pending only if nothing else can see it", {
  env <- user_env(x = runif(9))
  env$watched <- as.function(
    alist(x = , {
      on.exit(message(sum(returnValue())))
      x * 2
    }),
    env
  )
  env$again <- as.function(alist(x = , n = , if (n) again(x, n - 1) * x else log(x - 0.5)), env)
  expect_fused_as_r(quote(watched(x) + 1), env)
  env$failing <- as.function(alist(x = , if (fails) stop("halt") else x * 2), env)
  after_error <- quote(sapply(c(TRUE, FALSE), function(is_first) {
    fails <<- is_first
    if (is_first) tryCatch(failing(x) + 1, error = \(error) x) else tryCatch(failing(x), error = c)
  }))
  env$fails <- NA
  expect_fused_as_r(after_error, env)
  expect_fused_as_r(quote(sum(again(x, 3) + again(x, 0), na.rm = TRUE)), env)
})

test_devices("arithmetic that is factored goes to the card, and its warnings are R's", {
  points <- runif(300)
  env <- user_env(d = abs(outer(points, points, "-")), w = runif(300, 1, 2), y = rnorm(300))
  env$decay <- as.function(alist(d = , range = , (1 + d / range) * exp(-d / range)), env)
  calls <- expression(
    chol(2 * decay(d, 0.3) + diag(w)),
    solve(sweep(d^2, 2, w, "/") + exp(diag(9, 300)), y),
    chol(sqrt(d - 0.5)^0 + diag(300)),
    solve(tanh(-d) + diag(300, 300), y)
  )
  for (k in seq_along(calls)) {
    f <- as.function(list(calls[[k]]), env)
    theirs <- outcome_of(f())

    expect_equal(outcome_of(fusing(quote(f()), user_env(f = f))), theirs, tolerance = 1e-9)
  }
  stages <- list(list(env$d, "recycled"), "exp", list(env$w, "diagonal"), "+")
  values <- checked(native_evaluate(stages, dim(env$d)))
  expect_identical(native_is_resident(values), device == "gpu")
  expect_equal(values, if (device == "gpu") exp(env$d) + diag(env$w), tolerance = 1e-14)
})

test_that("a long pass stops on Ctrl-C", {
  skip_on_os("windows")
  skip_if_not_installed("callr")
  seen <- in_new_process(function() {
    x <- runif(2e6, 1, 2)
    code <- Reduce(function(code, k) call("+", call("besselK", code, 15), 1), 1:60, quote(x))
    system(sprintf("sleep 2 && kill -INT %d", Sys.getpid()), wait = FALSE)
    stopped <- tryCatch(
      for (k in 1:100) {
        eval(call("withGpu", code), list2env(list(x = x), parent = globalenv()))
      },
      interrupt = function(condition) TRUE
    )
    c(stopped, withGpu(sum(x * 2)) == sum(x * 2))
  })
  expect_identical(seen, c(TRUE, TRUE))
})

test_that("R's routines do not warn wherever threads may call them", {
  x <- c(0, 10^seq(-12, 5, length.out = 400))
  for (order in c(0, 1e-9, seq(0.1, 20, length.out = 23))) {
    expect_silent(c(besselK(x, order), besselK(x, order, TRUE)))
    expect_silent(c(besselI(x[x < 3e3 | x == 1e5], order), besselI(x[x < 3e3], order, TRUE)))
  }
  wide <- 10^seq(-100, 99.9, length.out = 2000)
  expect_silent(c(gamma(c(wide[wide < 170], 169.99)), lgamma(wide), digamma(wide), trigamma(wide)))
})
