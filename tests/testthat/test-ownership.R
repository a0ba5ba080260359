# data.table sorts and assigns in place, also in what was a plain data frame when it was fitted.
skip_if_not_installed("data.table")

test_devices("no result changes when its data is then changed in place", {
  calls <- expression(
    gpuLm(y ~ x + g, d),
    gpuLm(y ~ x + text, d, weights = w, offset = z, x = TRUE, y = TRUE),
    gpuLm(d$y ~ d$x, na.action = na.exclude),
    gpuGlm(case ~ x + g, binomial, d),
    gpuGlm(count ~ x, poisson, d, w, offset = z),
    withGpu(lm(y ~ x + g + count, d, weights = w)),
    withGpu(glm(case ~ x + offset(z), binomial, d)),
    withGpu(aov(y ~ g + x, d)),
    gpuLm.fit(cbind(1, d$x), d$y, d$w, d$z),
    gpuGlm.fit(cbind(1, d$x), d$case, family = binomial()),
    gpuGlm.fit(cbind(1, d$x), d$y, d$w, offset = d$z),
    gpuLsfit(d$x, d$y, d$w),
    gpuMultinom(g ~ x, d, w),
    gpuGlmMany(~x, gaussian, d, responses = d$y),
    gpuBoost(y ~ x + g, gaussian, d, 2, weights = w, offset = z),
    gpuPrcomp(~ x + y, d),
    gpuScale(d$x, FALSE, FALSE),
    gpuMatrix(d$x),
    gpuMatrix(d["x"])
  )
  # glm() itself keeps its `data` as it is.
  stored <- function(result) {
    if (inherits(result, "glm")) {
      result$data <- NULL
    }
    serialize(result, NULL, refhook = function(environment) "")
  }
  for (n in c(60, 20000)) {
    for (call in calls) {
      d <- data.frame(x = rnorm(n), y = rnorm(n), z = runif(n), w = runif(n), count = rpois(n, 2))
      d <- cbind(
        d,
        case = rbinom(n, 1, 0.5) + 0,
        g = gl(3, 1, n),
        text = sample(letters[1:2], n, TRUE)
      )
      result <- at_any_size(eval(call))
      before <- stored(result)
      data.table::setorder(data.table::setDT(d), x)
      data.table::setnames(d, toupper(names(d)))
      expect_true(identical(stored(result), before), label = paste(n, deparse1(call)))
    }
  }
})

test_devices("a function may make each chunk by changing the one before in place", {
  data <- data.frame(x = rnorm(400), y = rpois(400, 2) + 0, w = runif(400))
  buffer <- data.table::as.data.table(data[1:100, ])
  done <- 0
  chunks <- function(reset) {
    done <<- if (reset) 0 else done + 1
    if (done %in% 1:4) data.table::set(buffer, 1:100, names(data), data[100 * (done - 1) + 1:100, ])
  }
  expect_equal(coef(gpuGlm(y ~ x, poisson, chunks, w)), coef(glm(y ~ x, poisson, data, w)))
  trees <- function(rows) gpuBoost(y ~ x, poisson, rows, 3, weights = w)$trees
  expect_identical(trees(chunks), trees(data))
})
