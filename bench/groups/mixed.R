# Mixed models, on the device that "auto" picks. lme4's fit in the same run is the check.
options(gpurs.device = "auto")
suppressPackageStartupMessages(library(lme4))

beside_lme4 <- function(...) beside(..., tolerance = 1e-3)
estimates <- function(fit) list(coef(summary(fit))[, 1:2], fit@theta, c(logLik(fit)))

ratings <- y ~ service + (1 | s) + (1 | d) + (1 | dept)
invisible(lmer(Reaction ~ Days + (1 | Subject), sleepstudy))
beside_lme4(
  "lmer, InstEval",
  function() gpuLmer(ratings, InstEval),
  function() lmer(ratings, InstEval),
  times = 10,
  part = estimates
)

# The true standard deviations are 1 and 0.5.
crossed <- function(rows, levels) {
  d <- data.frame(a = sample(levels[1], rows, TRUE), b = sample(levels[2], rows, TRUE))
  d$x <- drop(normal(rows))
  d$y <- d$x + rnorm(levels[1])[d$a] + rnorm(levels[2], sd = 0.5)[d$b] + rnorm(rows)
  d[c("a", "b")] <- lapply(d[c("a", "b")], factor)
  d
}
model <- y ~ x + (1 | a) + (1 | b)

d <- transform(crossed(6e4, c(2000, 300)), y = as.double(y > rlogis(6e4)))
beside_lme4(
  "glmer, binomial, 60,000 rows, 2,000 x 300",
  function() gpuGlmer(model, d, binomial),
  function() glmer(model, d, binomial),
  times = 10,
  part = estimates
)

d <- crossed(1e6, c(1e4, 1e3))
beside_lme4(
  "lmer, 1e6 rows, 10,000 x 1,000",
  function() gpuLmer(model, d),
  function() lmer(model, d),
  part = estimates
)

is_true_model <- function(fit) agrees(c(fit@theta, fixef(fit)[[2]]), c(1, 0.5, 1), 0.03)
large <- function(job, levels, target = NA) {
  if (is_wanted(job)) {
    d <- crossed(1e7, levels)
    measure(job, function() gpuLmer(model, d), is_true_model, target = target, repeats = 0)
  }
}
large("lmer, 1e7 rows, 10,000 x 1,000", c(1e4, 1e3))
if (gpuInfo()$available) {
  large("lmer, 1e7 rows, 100,000 x 10,000", c(1e5, 1e4), target = 60)
}
