# Whether gpurs took each of the calls, once they have been found to give what R gives.
are_taken_as_r <- function(calls, env) {
  run <- function(call) {
    before <- acceleration$taken
    list(outcome = outcome_of(eval(call, env)), is_taken = acceleration$taken > before)
  }
  theirs <- lapply(calls, run)
  ours <- at_any_size(accelerated(lapply(calls, run), NULL, NULL))
  for (k in seq_along(calls)) {
    expect_same_outcome(ours[[k]]$outcome, theirs[[k]]$outcome, deparse1(calls[[k]]))
  }
  vapply(ours, `[[`, NA, "is_taken")
}

# Each of the calls is taken for some of the variables that `draw()` gives.
expect_replaced <- function(calls, draw, rounds = 25) {
  withr::local_options(gpurs.device = "cpu")
  rounds <- local_rounds(rounds)
  taken <- replicate(length(rounds), are_taken_as_r(calls, draw()))
  expect_identical(as.character(calls[!apply(taken, 1, any)]), character())
}

array_calls <- expression(
  t(a),
  aperm(a),
  aperm(cube, turn),
  `diag<-`(a, 0L),
  `diag<-`(square, down),
  base::rowSums(a),
  base::colSums(a, TRUE),
  rowMeans(a, na.rm = TRUE),
  colMeans(a),
  sweep(a, 2, across),
  base::sweep(cube, 1, down, `/`),
  outer(down, a, ">"),
  outer(a, across, pmax),
  diag(down),
  diag(2L, length(down), length(across)),
  unclass(as.dist(square)),
  besselK(tame(a), 2.5, TRUE),
  besselI(tame(a), length(down)),
  apply(a, 1, sum),
  apply(a, 2, "mean"),
  apply(a, 1, mean, na.rm = TRUE),
  apply(a, 1, var),
  apply(a, 2, sd, na.rm = TRUE),
  apply(a, 2, median),
  apply(a, 1, median, na.rm = TRUE),
  apply(a, 1, min, na.rm = TRUE),
  apply(a, 2, max),
  apply(a, 2, rowsum, rep_len(c("b", "a"), length(down)))
)

test_that("arrays are rearranged and summarised with R's bits", {
  expect_replaced(array_calls, function() {
    env <- random_variables()
    shape <- lengths(list(env$down, env$across))
    env$cube <- array(
      random_values(3 * prod(shape)),
      c(shape, 3),
      list(NULL, k = seq_len(shape[2]), NULL)
    )
    env$square <- matrix(
      random_values(shape[1]^2),
      shape[1],
      dimnames = list(NULL, sample(shape[1]))
    )
    env$turn <- sample(3)
    env
  })
})

sorting_calls <- expression(
  rank(x),
  rank(x, "keep", "min"),
  rank(x, ties.method = "last"),
  order(x),
  order(x, decreasing = TRUE, na.last = FALSE),
  sort(x, TRUE),
  quantile(x, na.rm = TRUE),
  quantile(x, c(0.99, NA, 0.3), TRUE, type = 2),
  median(x, TRUE),
  factor(x),
  factor(x, labels = paste0("n", seq_len(nlevels(factor(x))))),
  table(x),
  table(x, useNA = "ifany"),
  sort(text),
  order(text, decreasing = TRUE),
  factor(text),
  factor(factor(x)[-1]),
  droplevels(ordered(x)[c(NA, 2:1)]),
  factor(factor(text), rev(unique(text))[-1], exclude = NULL),
  factor(factor(x)[c(1, NA)], exclude = NULL),
  factor(addNA(x)),
  factor(factor(text), labels = toupper(levels(factor(text)))),
  factor(factor(text), exclude = text[1])
)

test_that("numbers and text are sorted, ranked and tabulated as R does it", {
  expect_replaced(sorting_calls, function() {
    n <- sample(c(2, 9, 300, 9000), 1)
    x <- if (runif(1) < 0.3) sample(9, n, TRUE) / 10 + sample(9, n, TRUE) / 10 else random_values(n)
    parts <- list(
      c("a", "B", "b", "A", "_"),
      c(LETTERS, 1:9),
      c("\u00e9", "e", "E", " ", "z")
    )[[sample(3, 1)]]
    text <- paste0(sample(parts, n, TRUE), sample(parts, n, TRUE))
    user_env(x = if (runif(1) < 0.2) stats::setNames(x, text) else x, text = text)
  })
})

test_that("each kind of values, with each kind of attributes, gives R's result", {
  withr::local_options(gpurs.device = "cpu")
  whole <- c(3L, -1L, 3L, 0L, 7L, 2L, 2L, 5L, 1L)
  values <- list(
    whole,
    whole > 2,
    whole / 2,
    -(whole / 2),
    replace(whole, c(2, 5), NA),
    replace(whole / 2, c(2, 5), NA),
    replace(whole / 2, c(2, 5), NaN),
    replace(whole / 2, c(1, 2, 5, 6), c(NA, NaN, Inf, -Inf)),
    whole * NA_real_
  )
  for (kept in attributes_of_nine()) {
    for (x in values) {
      env <- user_env(text = as.character(x), turn = c(2, 1, 3), tame = abs)
      attributes(x) <- attributes(env$text) <- kept
      env$x <- env$a <- env$cube <- env$square <- x
      env$down <- x[seq_len(NROW(x))]
      env$across <- x[seq_len(NCOL(x))]
      are_taken_as_r(c(array_calls, sorting_calls), env)
    }
  }
})

test_that("text is sorted as the locale has it", {
  skip_if_not(capabilities("ICU"))
  text <- c(outer(c("a", "B", "b", "A", "_", "\u00e9", "1"), c("x", "Y", "-", ""), paste0))
  locale <- Find(
    function(name) nzchar(suppressWarnings(Sys.setlocale("LC_COLLATE", name))),
    c("en_US.UTF-8", "C.UTF-8")
  )
  withr::defer(Sys.setlocale("LC_COLLATE", "C"))
  skip_if(is.null(locale), "needs a locale with UTF-8")
  withr::defer(icuSetCollate(locale = "default"))
  icuSetCollate(locale = "en_US")
  for (some in list(text, grep("^[aAbB][xY]", text, value = TRUE))) {
    shuffled <- sample(some, 600, TRUE)
    expect_identical(
      withGpu(list(sort(shuffled), order(shuffled))),
      list(sort(shuffled), order(shuffled))
    )
  }
})

test_that("rows that are drawn again get R's names, whatever is then done with them", {
  d <- data.frame(a = seq_len(1e5 + 1), b = 1)
  rows <- c(sample(40, 900, TRUE), 1e5, 1e5)
  uses <- function(part) {
    renamed <- part
    rownames(renamed)[2] <- "other"
    saved <- unserialize(serialize(part, NULL))
    list(part[3:1, ], part[c(1, 1), ], model.matrix(~a, part), renamed, saved, part)
  }
  before <- acceleration$taken
  expect_identical(withGpu(uses(d[rows, ])), uses(d[rows, ]))
  expect_gt(acceleration$taken, before)
  expect_identical(withGpu(d[c(rows, NA), ]), d[c(rows, NA), ])
  expect_identical(withGpu(make.unique(as.character(rows))), make.unique(as.character(rows)))
})

test_that("a call that is just large enough to be handed over is taken", {
  env <- user_env(x = runif(4096), m = matrix(runif(2e5), 500), v = runif(224))
  calls <- expression(besselK(x, 1), t(m), base::rowSums(m), outer(v, v, "-"), diag(700), rank(x))
  for (call in calls) {
    before <- acceleration$taken
    expect_identical(accelerated(eval(call, env), NULL, NULL), eval(call, env))
    expect_gt(acceleration$taken, before, label = deparse1(call))
  }
})

test_that("a method of the user's own is still applied", {
  seen <- in_new_process(function() {
    assign("median.numeric", function(x, ...) -1, globalenv())
    withGpu(apply(diag(200), 1, median))
  })
  expect_identical(seen, rep(-1, 200))
})

test_that("isSymmetric() says what R does", {
  x <- crossprod(matrix(sin(1:40), 8))
  named <- function(rows, cols) `dimnames<-`(x, list(rows, cols))
  cases <- list(x, x[, -1], x[0, 0], x > 0, named(1:5, 1:5), named(1:5, NULL), named(1:5, 5:1))
  changes <- list(NA, Inf, x[3, 4] * (1 + 1e-15), 7)
  cases <- c(cases, lapply(changes, replace, x = x, list = 18), lapply(changes, `diag<-`, x = x))
  answers <- function() c(sapply(cases, isSymmetric), sapply(cases, isSymmetric, tol = -1))
  expect_identical(withGpu(answers()), answers())
})
