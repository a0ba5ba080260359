# Three analyses as people write them, under withGpu(). Each step runs once, on the device that
# "auto" picks, after a few tiny calls have started the card.
if (gpuInfo()$available) {
  list(gpuLm(mpg ~ wt, mtcars), gpuGlm(am ~ wt, binomial, mtcars))
  list(gpuCor(mtcars), gpuDistClust(mtcars))
}
options(gpurs.device = NULL, gpurs.progress = FALSE)

# `part` takes what is checked from the result.
step_of <- function(job, target, code, part = identity) {
  list(job = job, target = target, code = substitute(code), part = part)
}

analyses <- list(
  list(
    data = quote({
      f <- readRDS("bench/data/flights.rds")
      f$late <- f$arr_delay > 15
      rhs <- ~ splines::ns(hour, 4) + log(distance) + carrier + origin + dest + factor(month)
    }),
    step_of("flights: lm", 0.5, m <- lm(update(rhs, arr_delay ~ .), f), \(m) {
      coef(summary(m))[, 1:2]
    }),
    step_of("flights: hatvalues", 0.15, hatvalues(m)),
    step_of("flights: drop1", 0.5, drop1(m)),
    step_of("flights: predict, intervals", 0.6, predict(m, f, interval = "confidence")),
    step_of("flights: glm", 0.45, g <- glm(update(rhs, late ~ .), binomial, f), fitted),
    step_of("flights: anova", 1.2, anova(g, test = "Chisq")),
    step_of("flights: predict, se.fit", 0.5, predict(g, se.fit = TRUE), \(p) log(p$se.fit))
  ),
  list(
    data = quote({
      kind <- sample(12, 20000, TRUE)
      x <- log1p(matrix(rpois(20000 * 2000, matrix(rexp(12 * 2000), 12)[kind, ]), 20000))
    }),
    step_of("cells: scale", 0.15, z <- scale(x)),
    step_of("cells: prcomp", 0.7, pc <- prcomp(z, rank. = 50)$x, abs),
    step_of("cells: cor", 0.22, cor(z)),
    step_of("cells: dist and hclust", 0.25, hclust(dist(pc), "ward.D2"), \(tree) tree$height)
  ),
  list(
    data = quote(s <- matrix(runif(2 * 8000), 8000)),
    step_of("kriging: as.matrix(dist())", 0.2, apart <- as.matrix(dist(s))),
    data = quote(k <- exp(-apart / 0.2) + diag(0.01, 8000)),
    step_of("kriging: chol", 0.07, root <- chol(k)),
    step_of("kriging: backsolve", 0.15, backsolve(root, k[, 1:2000], transpose = TRUE)),
    step_of("kriging: chol2inv", 0.1, chol2inv(root)),
    step_of("kriging: determinant", 0.08, determinant(k)),
    step_of("kriging: eigen", 0.85, eigen(k, symmetric = TRUE), function(found) {
      c(log(found$values), abs(found$vectors[, 1]))
    })
  )
)

spaced <- function(x) {
  x <- unlist(x, use.names = FALSE)
  .subset(x, unique(round(seq(1, length(x), length.out = 1000))))
}

# Calls `visit(step, env)` on each step, with the earlier ones' results in `env`.
each_step <- function(visit) {
  for (analysis in analyses) {
    set.seed(1)
    env <- new.env(parent = globalenv())
    for (item in analysis) {
      if (is.call(item)) eval(item, env) else visit(item, env)
    }
  }
}

# Base R takes minutes, so its results are kept.
stored <- "bench/data/base-results.rds"
expected <- if (file.exists(stored)) readRDS(stored)
base_seconds <- list()
if (is.null(expected) || length(flag("base"))) {
  each_step(function(step, env) {
    result <- NULL
    base_seconds[[step$job]] <<- seconds(function() result <<- eval(step$code, env))
    expected[[step$job]] <<- unname(spaced(step$part(result)))
  })
  if (!file.exists(stored)) saveRDS(expected, stored, compress = "xz")
}

each_step(function(step, env) {
  work <- function() eval(call("withGpu", step$code), env)
  is_base_result <- function(result) agrees(spaced(step$part(result)), expected[[step$job]], 1e-7)
  measure(step$job, work, is_base_result, target = step$target, repeats = 0)
  if (is.null(results[[step$job]])) {
    work()
  } else if (length(base_seconds)) {
    results[[step$job]]$base <<- base_seconds[[step$job]]
  }
})
