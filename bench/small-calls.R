# What useGpu() adds to calls that it leaves alone, and whether it gains just above its thresholds.
#
#   Rscript bench/small-calls.R [PATTERN] [--sizes]
#
# Each figure is the median ratio of many short loops, run in turn with and without
# useGpu(). --sizes adds a row of growing sizes for each function.
library(gpurs)
arguments <- commandArgs(TRUE)
pattern <- c(setdiff(arguments, "--sizes"), "")[1]

# Inputs of `n` rows, and of `p` columns where they are not square.
inputs <- function(n, p) {
  set.seed(1)
  data <- new.env(parent = asNamespace("stats"))
  list2env(list(n = n, p = p), data)
  definitions <- alist(
    x = matrix(rnorm(n * p), n),
    y = rnorm(n),
    counts = rpois(n, 3),
    ages = round(runif(n) * 20),
    square = crossprod(matrix(rnorm(n * n), n)) + diag(n),
    root = chol(square),
    decomposed = qr(x),
    apart = dist(x),
    d = data.frame(y, counts, x),
    fit = lm(y ~ ., d),
    logfit = glm(counts ~ ., poisson, d)
  )
  for (name in names(definitions)) {
    do.call(delayedAssign, list(name, definitions[[name]], data, data))
  }
  data
}

square_calls <- expression(
  square %*% square,
  crossprod(square),
  solve(square),
  solve(square, y),
  chol(square),
  chol2inv(root),
  backsolve(root, square),
  forwardsolve(root, square),
  determinant(square),
  eigen(square),
  svd(square),
  qr(square)
)
pair_calls <- expression(dist(x), hclust(apart), as.matrix(apart))
array_calls <- expression(
  t(x),
  aperm(x),
  diag(p),
  diag(x),
  base::rowSums(x),
  base::sweep(x, 1, y),
  outer(y, y, "-"),
  apply(x, 1, sum),
  rank(y),
  order(y),
  sort(y),
  quantile(y),
  median(y),
  factor(counts),
  besselK(ages, 1)
)
tall_calls <- expression(
  qr(x),
  svd(x),
  qr.Q(decomposed),
  qr.qy(decomposed, y),
  qr.resid(decomposed, y),
  qr.fitted(decomposed, x),
  qr.coef(decomposed, y),
  cor(y, y),
  cor(x),
  cov(x),
  cor(x, method = "spearman"),
  scale(x),
  prcomp(x),
  model.frame(y ~ x),
  model.frame(y ~ ., d),
  model.matrix(fit),
  lm(y ~ x),
  lm(y ~ ., d),
  glm(counts ~ ., poisson, d),
  lm.fit(x, y),
  lm.wfit(x, y, ages),
  glm.fit(x, counts, family = poisson()),
  splines::ns(ages, 3),
  splines::bs(y, 4),
  poly(y, 2),
  predict(fit),
  predict(fit, d),
  predict(fit, d, se.fit = TRUE),
  drop1(fit),
  anova(logfit),
  hatvalues(fit),
  summary(fit),
  summary(logfit)
)

# The seconds of one call without useGpu(), and the ratio with it.
timing <- function(call, data, rounds) {
  loop <- compiler::cmpfun(eval(
    bquote(function(times) {
      for (i in seq_len(times)) {
        .(call)
      }
    }),
    data
  ))
  seconds <- function(times, is_on) {
    useGpu(is_on)
    loop(1)
    gc(full = FALSE)
    began <- Sys.time()
    loop(times)
    as.double(Sys.time() - began, units = "secs") / times
  }
  times <- ceiling(1e-2 / max(seconds(1, FALSE) - 5e-6, 1e-6))
  pairs <- replicate(rounds, c(seconds(times, FALSE), seconds(times, TRUE)))
  c(median(pairs[1, ]), median(pairs[2, ] / pairs[1, ]))
}

report <- function(calls, small, sizes) {
  shapes <- c(list(small), if ("--sizes" %in% arguments) sizes)
  data <- lapply(shapes, function(shape) inputs(shape[1], shape[2]))
  cat(
    sprintf("\n%-40s %21s", "", "small"),
    sprintf("%9s", vapply(shapes[-1], paste, "", collapse = "x")),
    "\n"
  )
  for (call in Filter(function(call) grepl(pattern, deparse(call)), calls)) {
    found <- timing(call, data[[1]], 40)
    larger <- vapply(data[-1], function(data) timing(call, data, 4)[2], 0)
    cat(
      sprintf("%-40s %9.0f ns %8.3f", deparse(call), 1e9 * found[1], found[2]),
      sprintf("%9.2f", larger),
      "\n"
    )
  }
}

cat(sprintf("useGpu() took %.3f s\n", system.time(useGpu())[["elapsed"]]))
cat(sprintf(
  "withGpu(NULL) takes %.4f s\n",
  system.time(
    for (k in 1:50) {
      useGpu(FALSE)
      withGpu(NULL)
    }
  )[["elapsed"]] /
    50
))
report(square_calls, c(3, 3), lapply(c(100, 320, 520, 710, 1000), rep, 2))
report(pair_calls, c(10, 3), lapply(c(100, 150, 230, 460, 1000), c, 3))
tall <- list(
  c(500, 3),
  c(1000, 10),
  c(3000, 3),
  c(1000, 35),
  c(5000, 10),
  c(20000, 3),
  c(3000, 35),
  c(20000, 10),
  c(1e5, 21)
)
report(array_calls, c(20, 3), tall[1:6])
report(tall_calls, c(20, 3), c(list(c(100, 3)), tall))
