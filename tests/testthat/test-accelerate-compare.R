compared <- function(expr, env = parent.frame()) {
  force(env)
  profile <- suppressMessages(eval(bquote(gpuProfile(.(substitute(expr)), compare = TRUE)), env))
  profile$calls[!is.na(profile$calls$difference), ]
}

test_devices("each outermost call is compared, and equal results give no warning", {
  d <- mixed_table()
  x <- scale(gaussian_matrix(60, 5))
  expect_no_warning(
    calls <- compared({
      fit <- glm(count ~ a + g + gappy, "poisson", d)
      anova(fit)
      predict(fit, d, se.fit = TRUE)
      apart <- dist(x)
      hclust(apart)
      prcomp(x)
      crossprod(x, qr.resid(qr(x), d$y[1:60]))
      eigen(cov(matrix(rnorm(12), 2)))
      aov(yield ~ block + N * P, npk)
      step(lm(y ~ a + b + g, d, model = FALSE), ~ . + f, trace = 0, steps = 1)
    })
  )
  first <- c("glm", "anova", "predict", "dist", "hclust", "prcomp", "qr", "qr.resid")
  expect_identical(calls$call, c(first, "cov", "eigen", "lm", "lm", "drop1", "add1", "lm"))
  expect_lt(max(calls$difference), 1e-8)
  expect_true(all(calls$base >= 0))
  expect_message(withGpu(solve(diag(2)), compare = TRUE), "base R seconds\nsolve +1 +0.0e[+]00")
  expect_message(withGpu(1, compare = TRUE), "nothing to compare")
})

test_devices("signs of a large matrix's vectors are no difference", {
  x <- gaussian_matrix(560, 520)
  expect_no_warning(calls <- compared(list(eigen(crossprod(x)), svd(x), prcomp(x, rank. = 9))))
  expect_identical(calls$call, c("eigen", "svd", "prcomp"))
})

test_that("a real difference warns, wherever it lies", {
  right <- gpuEigen
  faults <- list(
    function(found) `[[<-`(found, "values", found$values * (1 + 1e-4)),
    function(found) `[[<-`(found, "vectors", found$vectors[, 3:1]),
    function(found) `[[<-`(found, "vectors", replace(found$vectors, 2, NA)),
    function(found) `[[<-`(found, "vectors", `rownames<-`(found$vectors, 1:3))
  )
  row <- withGpu(replacements$eigen)
  withr::defer(assign("eigen", row, replacements))
  for (fault in faults) {
    assign("eigen", `[[<-`(row, "ours", function(...) fault(right(...))), replacements)
    expect_warning(compared(eigen(cor(trees))), "in eigen", class = "gpurs_warning_difference")
  }
})

test_devices("the user's code runs once, and the seed ends as in a plain run", {
  d <- mixed_table()
  withr::local_pdf(NULL)
  noisy <- function(x) {
    cat("ran\n")
    message("said")
    x + rnorm(length(x), sd = 0.1)
  }
  rows <- function() d[order(noisy(d$a)), ]
  code <- quote({
    fit <- lm(y ~ noisy(a) + b + g, rows(), subset = noisy(b) > -9)
    counts <- glm(count ~ noisy(a), poisson, rows())
    chosen <- step(fit, ~ . + f, keep = function(...) list(noisy(1)))
    heatmap(as.matrix(trees), distfun = function(x) dist(noisy(x)))
    list(
      predict(fit, rows(), TRUE),
      coef(chosen),
      confint(counts),
      cor(noisy(as.matrix(cars))),
      runif(1)
    )
  })
  ours <- all_of(bquote(withGpu(.(code), compare = TRUE)), environment())
  expect_match(tail(ours$said, 1), "largest difference")
  ours$said <- head(ours$said, -1)
  expect_equal(ours, all_of(code, environment()), tolerance = 1e-6)
})

test_that("an error leaves nothing behind, and an unset seed stays unset", {
  withr::local_preserve_seed()
  set_seed(NULL)
  expect_error(withGpu(lm(mpg ~ absent, mtcars), compare = TRUE), "absent")
  expect_identical(
    mget(c("frames", "record", "takes_all", "state"), acceleration),
    list(frames = NULL, record = NULL, takes_all = FALSE, state = "off")
  )
  suppressMessages(withGpu(lm(mpg ~ wt, mtcars), compare = TRUE))
  expect_null(globalenv()$.Random.seed)
})
