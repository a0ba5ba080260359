# What useGpu() does for arithmetic, for the functions of arrays, for small fits and for scalar
# code.
#
#   Rscript bench/loops.R [PATTERN]
#
# Each piece of code runs in turn with and without useGpu(), and its results must agree. A time
# is the least of five rounds.
library(gpurs)
pattern <- c(commandArgs(TRUE), "")[1]

# The seconds of one call in plain R and under withGpu().
timing <- function(code, data) {
  env <- list2env(data, parent = globalenv())
  seconds <- function(f) {
    f()
    f()
    began <- Sys.time()
    times <- 0
    while ((spent <- as.double(Sys.time()) - as.double(began)) < 0.1 || !times) {
      lapply(seq_len(max(1, times %/% 2)), function(k) is.null(f()))
      times <- times + max(1, times %/% 2)
    }
    spent / times
  }
  plain <- compiler::cmpfun(as.function(list(code), env))
  ours <- compiler::cmpfun(as.function(list(code), env))
  stopifnot(isTRUE(all.equal(withGpu(ours()), plain(), tolerance = 1e-7)))
  apply(replicate(5, c(seconds(plain), withGpu(seconds(ours)))), 1, min)
}

report <- function(title, calls, inputs, unit) {
  cat("\n", title, "\n", sep = "")
  for (call in calls[grepl(pattern, as.character(calls))]) {
    found <- vapply(inputs, function(data) timing(call, data), c(0, 0))
    cells <- sprintf(
      "%9.1f %9.1f %6.2f",
      unit * found[1, ],
      unit * found[2, ],
      found[2, ] / found[1, ]
    )
    cat(sprintf("%-52.52s", deparse1(call)), cells, "\n")
  }
}

set.seed(1)
arrays <- list(m = matrix(runif(1e7), 4000), x = rnorm(1e7), v = runif(3000), r = rnorm(1e4))
report(
  "Milliseconds in plain R and with gpurs, and their ratio",
  expression(
    (1 + sqrt(3) * m / 12) * exp(-sqrt(3) * m / 12),
    rowSums(m^6),
    ifelse(x > 0, x, 0),
    sum(x * x),
    t(m),
    sweep(m, 2, m[1, ]),
    outer(v, v, pmin),
    apply(m, 1, var),
    order(x),
    quantile(x),
    table(r),
    besselK(r^2, 1.5)
  ),
  list(arrays),
  1e3
)

table_of <- function(n) {
  d <- data.frame(y = rnorm(n), x = rnorm(n), z = rnorm(n), f = gl(3, 1, n), b = rbinom(n, 1, 0.4))
  d$gappy <- replace(rnorm(n), 3, NA)
  list(d = d, fit = lm(y ~ x + z + f, d), logit = glm(b ~ x + f, binomial, d))
}
report(
  "The same in microseconds, for 100, 1,000 and 10,000 rows",
  expression(
    model.frame(y ~ x + z, d),
    model.matrix(y ~ x * f, d),
    lm(y ~ x, d),
    lm(y ~ x + z + f, d),
    lm(y ~ gappy + f, d),
    glm(b ~ x + f, binomial, d),
    glm(b ~ x + f, poisson, d),
    summary(fit),
    summary(logit)
  ),
  lapply(c(100, 1000, 1e4), table_of),
  1e6
)

report(
  "Scalar code, in milliseconds",
  expression(
    for (i in 1:1e6) {
      s <- s + v[i %% 100L + 1L] * 2
    },
    (fib <- function(n) if (n < 2) n else fib(n - 1) + fib(n - 2))(22),
    for (i in 1:1e4) {
      s <- sum(dnorm(v[1:20], i, log = TRUE))
    },
    for (i in 1:1e4) {
      s <- t(small) %*% small + diag(3)
    }
  ),
  list(list(s = 0, v = runif(100), small = diag(3))),
  1e3
)
