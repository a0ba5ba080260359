# All that a user sees of some code: its value or error, its warnings and messages, and its output.
all_of <- function(call, env) {
  # These classes say only whether R had compiled the function.
  evaluators <- c("evalError", "getvarError")
  said <- character()
  hear <- function(condition) {
    said <<- c(said, conditionMessage(condition))
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  shown <- utils::capture.output(
    value <- withr::with_seed(
      2,
      tryCatch(
        withCallingHandlers(eval(call, env), warning = hear, message = hear),
        error = function(error) list(setdiff(class(error), evaluators), conditionMessage(error))
      )
    )
  )
  list(value = value, said = said, shown = shown)
}

# Each call gives what it gives in base R, as far as `part` goes. gpurs does the work of `by`, or
# with `by = NA` that of none of R's functions.
expect_as_base <- function(
  calls,
  by = NULL,
  part = identity,
  tolerance = 1e-7,
  env = parent.frame()
) {
  force(env)
  for (call in if (is.expression(calls)) calls else list(calls)) {
    label <- deparse1(call)
    record <- new_call_record(FALSE)
    ours <- at_any_size(all_of(bquote(.(accelerated)(.(call), NULL, .(record))), env))
    theirs <- all_of(call, env)
    ours$value <- part(ours$value)
    theirs$value <- part(theirs$value)
    testthat::expect_equal(
      ours,
      theirs,
      tolerance = tolerance,
      ignore_formula_env = TRUE,
      ignore_function_env = TRUE,
      label = label
    )
    done <- subset(recorded_calls(record), device != "R")$call
    if (!identical(by, NA)) {
      done <- c(done, subset(recorded_routines(record), device != "R")$routine)
    }
    is_done <- if (identical(by, NA)) !length(done) else length(done) && all(by %in% done)
    testthat::expect_true(is_done, label = paste("the share of gpurs in", label))
  }
}

# A table with numbers, factors, text, a column that others span, gaps, weights and responses.
mixed_table <- function(n = sample(60:140, 1)) {
  d <- data.frame(
    a = rnorm(n),
    b = runif(n),
    f = gl(3, 1, n)[sample(n)],
    g = sample(c("u", "v", "w"), n, TRUE),
    o = ordered(sample(3, n, TRUE)),
    l = runif(n) < 0.5,
    w = sample(c(0, 1, 1, 2, 3), n, TRUE),
    exposure = runif(n, 1, 2),
    row.names = paste0("r", seq_len(n))
  )
  d$sum <- d$a + 2 * d$b
  d$y <- d$a + as.integer(d$f) / 2 + rnorm(n)
  d$count <- rnbinom(n, 3, mu = exp(0.7 + d$a / 2))
  d$case <- rbinom(n, 1, plogis(d$a))
  d$positive <- rgamma(n, 4, 4 / exp(d$a / 2))
  d$gappy <- replace(rnorm(n), sample(n, 4), NA)
  d
}

# A call of `fitter` on the table `d`, with terms and arguments drawn at random.
random_fit_call <- function(fitter, response, ...) {
  terms <- c("b", "f", "g", "o", "l", "sum", "gappy", "a:f", "poly(b, 2)", "offset(log(exposure))")
  formula <- str2lang(paste(
    response,
    "~",
    paste(c("a", sample(terms, sample(4, 1)), if (runif(1) < 0.15) 0), collapse = "+")
  ))
  extras <- alist(
    weights = w,
    subset = b > 0.1,
    na.action = na.exclude,
    model = FALSE,
    offset = b / 2
  )
  as.call(c(as.name(fitter), formula, data = quote(d), list(...), extras[runif(5) < 0.3]))
}
