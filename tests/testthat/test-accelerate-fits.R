# The same object as R's to the last bit, with the same conditions.
expect_very_same <- function(call, env) {
  run <- function() {
    outcome <- withr::with_seed(1, outcome_of(eval(call, env)))
    value <- if (length(outcome) > 1) outcome[[2]]$value
    frames <- Filter(is.data.frame, list(value, if (is.list(value)) value[["model"]]))
    list(outcome, lapply(frames, .row_names_info))
  }
  ours <- withGpu(run())
  theirs <- run()
  if (!identical(ours, theirs, num.eq = FALSE, ignore.environment = TRUE)) {
    expect_identical(ours, theirs, label = deparse1(call), ignore_function_env = TRUE)
    fail(paste("the bits differ for", deparse1(call)))
  }
  succeed()
}

awkward_table <- function() {
  d <- mixed_table(sample(c(30, 100, 240), 1))
  n <- nrow(d)
  d$m <- cbind(rnorm(n), rnorm(n))
  d$named <- cbind(u = rnorm(n), v = runif(n))
  d[c("k", "odd name", "day")] <- list(sample(5L, n, TRUE), runif(n), as.Date("2020-01-01") + 1:n)
  d$unused <- factor(sample(c("p", "r"), n, TRUE), c("p", "q", "r"))
  d$accent <- factor(sample(c("\u00e9", "e"), n, TRUE))
  d$holes <- replace(d$f, sample(n, 3), NA)
  d$summed <- C(d$f, sum)
  switch(sample(4, 1), d, `row.names<-`(d, NULL), `row.names<-`(d, NULL)[sample(n), ], as.list(d))
}

random_formula <- function(response) {
  terms <- c("a", "b", "f", "g", "o", "l", "k", "m", "named", "`odd name`", "unused", "log(b)")
  terms <- c(terms, "a:f", "f:g", "a * l", "b:k", "I(a^2)", "factor(k)", "poly(b, 2)", "o:named")
  odd <- c(
    "sum",
    "gappy",
    "holes",
    "day",
    "accent",
    "summed",
    "scale(a)",
    "log(a)",
    "rnorm(length(a))"
  )
  odd <- c(
    odd,
    "offset(log(exposure))",
    "nowhere",
    "rnorm(100)",
    "gappy:a",
    "a[-1]",
    "splines::ns(a, 2)",
    response
  )
  picked <- c(sample(terms, sample(0:3, 1)), if (runif(1) < 0.4) sample(odd, 1))
  str2lang(paste(response, "~", paste(c(if (runif(1) < 0.15) 0 else 1, picked), collapse = "+")))
}

test_that("small frames, designs, fits and summaries are R's to the last bit", {
  withr::local_options(gpurs.device = "auto")
  families <- alist(
    case = binomial,
    l = binomial("probit"),
    unused = "binomial",
    `cbind(count, k)` = binomial("cloglog"),
    count = poisson,
    count = quasipoisson("sqrt"),
    positive = Gamma("log"),
    positive = inverse.gaussian,
    y = gaussian,
    `I(a > 0)` = binomial
  )
  extras <- alist(
    weights = exposure,
    weights = w,
    subset = b > 0.1,
    na.action = na.exclude,
    offset = b
  )
  for (round in local_rounds(60)) {
    d <- awkward_table()
    env <- do.call(user_env, c(d, d = list(d)))
    contrasts <- if (runif(1) < 0.8) getOption("contrasts") else c("contr.sum", "contr.helmert")
    withr::local_options(contrasts = contrasts)
    some <- extras[runif(5) < 0.12]
    some <- c(list(data = quote(d)), some[!duplicated(names(some))])
    k <- sample(length(families), 1)
    formula <- random_formula(sample(c("y", "y", "k", "log(positive)", "named"), 1))
    fits <- list(
      as.call(c(quote(lm), formula, some)),
      as.call(c(quote(glm), random_formula(names(families)[k]), families[[k]], some))
    )
    calls <- c(
      as.call(c(quote(model.frame), formula, some)),
      call("model.frame", formula, quote(d), na.action = "na.pass"),
      call("model.matrix", formula[-2], quote(d)),
      call("lm", formula),
      fits,
      lapply(fits, function(fit) call("summary", fit)),
      call("model.matrix", fits[[1]]),
      quote(glm.fit(cbind(1, a), case, w + 1L, family = binomial(), intercept = FALSE))
    )
    lapply(calls, expect_very_same, env)
    options(contrasts = c(unordered = "contr.treatment", ordered = "contr.poly"))
  }
})

test_that("variables with each kind of attributes give R's fits", {
  withr::local_options(gpurs.device = "auto")
  plain <- list(y = c(2, 0, 3, 1, 7, 4, 2, 9, 5), x = sqrt(1:9), w = 9:1 / 2)
  calls <- expression(
    model.frame(y ~ x, weights = w),
    lm(y ~ x),
    summary(lm(y ~ x)),
    summary(lm(y ~ x, offset = w)),
    glm(y ~ x, poisson, weights = w),
    summary(glm(y ~ x, poisson, offset = log(w)))
  )
  for (kept in attributes_of_nine()) {
    for (name in names(plain)) {
      for (gaps in list(0, 4)) {
        env <- do.call(user_env, plain)
        env[[name]][gaps] <- NA
        attributes(env[[name]]) <- kept
        lapply(calls, expect_very_same, env)
      }
    }
  }
})

test_that("an ordinary fit takes the short ways", {
  withr::local_options(gpurs.device = "auto")
  d <- mixed_table()

  steps <- c("model.frame.default", "model.matrix.default", "glm.fit", "summary.lm", "summary.glm")
  rows <- withGpu(mget(steps, replacements))
  withr::defer(list2env(rows, replacements))
  taken <- integer(length(steps))
  noting <- function(row, k) {
    quick <- row$quick
    row$quick <- function(frame) {
      locals <- quick(frame)
      taken[k] <<- taken[k] + !is.null(locals$.result)
      locals
    }
    row
  }
  list2env(Map(noting, rows, seq_along(rows)), replacements)
  withGpu(list(summary(lm(y ~ a * f + gappy + g, d)), summary(glm(case ~ a + o + l, binomial, d))))
  expect_identical(taken, c(2L, 2L, 1L, 1L, 1L))
})

test_that("a fit keeps its own copy of the data", {
  skip_if_not_installed("data.table")
  table <- data.table::data.table(x = c(1, 2, 3, 4), y = c(2, 1, 4, 3))
  fit <- withGpu(lm(y ~ x, table))
  data.table::set(table, 1L, "x", 9)
  expect_identical(fit$model$x, c(1, 2, 3, 4))
})

test_that("glm.fit() keeps its own copy of the response and the weights", {
  skip_if_not_installed("data.table")
  d <- data.table::data.table(x = rnorm(100), y = rnorm(100), w = runif(100))
  theirs <- with(data.table::copy(d), glm.fit(cbind(1, x), y, w))
  ours <- withGpu(with(d, glm.fit(cbind(1, x), y, w)))
  data.table::set(d, 1:100, c("y", "w"), list(0, 1))
  expect_identical(ours[c("y", "prior.weights")], theirs[c("y", "prior.weights")])
})
