# Random mixed models, and how a fit of gpurs's may differ from lme4's.

# Crossed `a` and `b`, `c` that groups the levels of `a`, and `d` within `c`. Some variances are
# zero, and some covariates far from zero or on odd scales.
random_grouped_data <- function(rows) {
  counts <- c(a = sample(8:40, 1L), b = sample(3:15, 1L))
  data <- data.frame(lapply(counts, \(count) sample(count, rows, TRUE, runif(count) + 0.1)))
  data$c <- data$a %/% 3L
  data$d <- sample(3L, rows, TRUE)
  data[c("x", "z")] <- list(rnorm(rows), runif(rows))
  data$f <- sample(letters[1:3], rows, TRUE)
  effect <- function(group) rnorm(max(group) + 1L, sd = sample(c(0, 0.1, 0.5, 1), 1L))[group + 1L]
  data$eta <- with(
    data,
    x / 2 + effect(a) + effect(b) + effect(c) + (effect(a) + effect(b)) * x / 2
  )
  data$w <- sample(4L, rows, TRUE)
  data$o <- runif(rows) / 4
  data$twice <- 2 * data$z
  data$z[sample(rows, sample(0:3, 1L))] <- NA
  data
}

random_terms <- c(
  "(1 | a)",
  "(x | a)",
  "(x || a)",
  "(1 | a) + (1 | b)",
  "(1 | c / a)",
  "(1 | c / d) + (1 | b)",
  "(x | a) + (1 | b)",
  "(1 | a) + (0 + x | b)",
  "(x | a) + (x | b)",
  "(0 + f | b)",
  "(x + z | a)"
)

random_families <- alist(
  binomial(),
  binomial("probit"),
  binomial("cloglog"),
  binomial("cauchit"),
  poisson(),
  poisson("sqrt"),
  Gamma("log"),
  Gamma(),
  inverse.gaussian("log"),
  gaussian("log"),
  MASS::negative.binomial(3)
)

# A call of lmer() or glmer() with its data.
random_mixed_call <- function(is_linear, rows = sample(150:500, 1L)) {
  data <- random_grouped_data(rows)
  fixed <- sample(c("x", "x + f", "x + z + twice", "0 + x + f", "1"), 1L)
  formula <- as.formula(paste("y ~", fixed, "+", sample(random_terms[1:(9 + 2 * is_linear)], 1L)))
  extras <- alist(weights = w, offset = o, subset = b != 1L)[runif(3L) < 0.25]
  if (is_linear) {
    data$y <- (data$eta + rnorm(rows, sd = sample(c(0.02, 1, 3), 1L))) * 10^sample(-3:3, 1L)
    data$y <- data$y + sample(c(0, 1e3), 1L) * grepl("^[x1]", fixed)
    data$x <- data$x * sample(c(1, 1, 0.01, 100), 1L) + sample(c(0, 0, 5), 1L)
    return(as.call(c(quote(lme4::lmer), formula, list(data), REML = runif(1L) < 0.5, extras)))
  }
  family <- sample(random_families, 1L)[[1L]]
  made <- eval(family)
  eta <- switch(made$link, sqrt = 4 + data$eta / 2, inverse = 2 + data$eta / 6, data$eta / 1.5)
  mu <- made$linkinv(eta)
  data$y <- switch(
    substr(made$family, 1L, 3L),
    bin = if (is.null(extras$weights)) rbinom(rows, 1L, mu) else rbinom(rows, data$w, mu) / data$w,
    poi = rpois(rows, mu),
    Neg = rnbinom(rows, 3, mu = mu),
    rgamma(rows, 8, 8 / mu)
  )
  as.call(c(quote(lme4::glmer), formula, list(data), family, nAGQ = sample(0:1, 1L), extras))
}

as_gpu_call <- function(call) {
  is_linear <- grepl("\\blmer$", deparse(call[[1L]]))
  `[[<-`(call, 1L, if (is_linear) quote(gpuLmer) else quote(gpuGlmer))
}

quiet_fit <- function(call, envir = parent.frame()) {
  suppressMessages(suppressWarnings(eval(call, envir)))
}

criterion_of <- function(fit) unname(fit@devcomp$cmp[if (lme4::isREML(fit)) "REML" else "dev"])

errors_of <- function(fit) sqrt(diag(as.matrix(suppressWarnings(vcov(fit)))))

# How much worse our criterion is beside its size, and how far the estimates are apart beside their
# errors.
mixed_gaps <- function(ours, theirs) {
  shrunk <- function(fit) fitted(fit) - fitted(theirs)
  c(
    criterion = (criterion_of(ours) - criterion_of(theirs)) / max(1, abs(criterion_of(theirs))),
    fixed = max(0, abs(lme4::fixef(ours) - lme4::fixef(theirs)) / errors_of(theirs)),
    errors = max(0, abs(errors_of(ours) / errors_of(theirs) - 1)),
    fitted = max(abs(shrunk(ours)), na.rm = TRUE) / sd(lme4::getME(theirs, "y"))
  )
}

# Where lme4 has reached the same optimum, the estimates are its own.
expect_like_lme4 <- function(ours, theirs, label = deparse1(formula(theirs)), tolerance = 2e-3) {
  gaps <- mixed_gaps(ours, theirs)
  expect_true(is_own_fit(ours), label = label)
  expect_lte(gaps[["criterion"]], 1e-6, label = label)
  if (criterion_of(theirs) - criterion_of(ours) < 1e-5 && !has_failed(theirs)) {
    # Where lme4 stops just short of a singular fit, it may take its errors by another method.
    is_alike <- identical(is.null(ours@optinfo$derivs), is.null(theirs@optinfo$derivs))
    expect_lte(max(gaps[-1L] * c(1, is_alike, 0.1)), tolerance, label = label)
    expect_true(lme4::isSingular(ours) || !lme4::isSingular(theirs, 1e-7), label = label)
  }
}

has_failed <- function(fit) any(grepl("grad|Hessian", unlist(fit@optinfo$conv$lme4$messages)))

# Both fits of a call of lme4's.
fits_beside_lme4 <- function(call, envir = parent.frame()) {
  list(ours = quiet_fit(as_gpu_call(call), envir), theirs = quiet_fit(call, envir))
}

local_lme4 <- function(envir = parent.frame()) {
  skip_on_cran()
  skip_if_not_installed("lme4")
  withr::local_package("lme4", quietly = TRUE, .local_envir = envir)
}

# Enough rows for lme4's factor to be postponed.
long_crossed_data <- function(rows = least_postponed_rows) {
  data <- data.frame(a = sample(300L, rows, TRUE), b = sample(40L, rows, TRUE), x = rnorm(rows))
  data$w <- runif(rows, 0.5, 2)
  data$y <- with(data, x + rnorm(300L)[a] + rnorm(300L)[a] * x / 2 + rnorm(40L)[b] + rnorm(rows))
  data
}
