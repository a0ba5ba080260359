mixed_frame <- function(n) {
  data.frame(
    y = rnorm(n),
    x = rnorm(n),
    k = rpois(n, 3),
    f = factor(sample(letters[1:4], n, TRUE)),
    o = ordered(sample(3, n, TRUE)),
    s = sample(c("u", "v", "w"), n, TRUE),
    l = runif(n) > 0.5,
    day = as.Date("2020-01-01") + sample(99, n, TRUE),
    "odd name" = rnorm(n),
    check.names = FALSE
  )
}

test_that("a described design equals R's model matrix", {
  withr::local_seed(1)
  data <- mixed_frame(300)
  formulas <- list(
    y ~ .,
    y ~ 1,
    y ~ f * x + o:k,
    y ~ 0 + x + f + s,
    y ~ 0 + x:l + o,
    y ~ f:s:l,
    y ~ f / x,
    y ~ poly(x, 3) * o + offset(k),
    y ~ C(f, sum, 2) + addNA(s),
    y ~ 0 + f:o + x:s
  )
  for (formula in formulas) {
    frame <- model.frame(formula, data)
    contrasts <- if ("s" %in% names(frame)) list(s = "contr.helmert")
    expected <- model.matrix(terms(frame), frame, contrasts)
    design <- frame_design(terms(frame), frame, contrasts, least_cells = 0)
    expect_s3_class(design, "gpurs_design")
    assembled <- apply(diag(ncol(design)), 2, linear_predictor, x = design)
    attributes(assembled) <- pivoted_attributes(design, seq_len(ncol(design)))
    expect_equal(assembled, expected)
  }
})

test_devices("large frames give base R's fits", {
  data <- mixed_frame(3e4)
  data$x[7] <- NA
  expect_same_fit(gpuLm(y ~ . + f:x, data, weights = k), lm(y ~ . + f:x, data, weights = k))
  expect_same_fit(gpuGlm(l ~ ., binomial, data), glm(l ~ ., binomial, data))
})

test_that("a complete frame is not copied, and arguments are evaluated once", {
  skip_if_not(capabilities("profmem"))
  withr::local_options(gpurs.device = "cpu")
  data <- data.frame(y = rnorm(50), x = rnorm(50))
  expect_identical(tracemem(gpuLm(y ~ x, data)$model$x), tracemem(data$x))
  untracemem(data$x)
  evaluations <- 0
  gpuLm(y ~ x, {
    evaluations <- evaluations + 1
    data
  })
  expect_identical(evaluations, 1)
})

test_that("the user's own na.action always runs", {
  withr::local_options(gpurs.device = "cpu")
  expect_identical(nobs(gpuLm(dist ~ speed, cars, na.action = function(frame) frame[1:9, ])), 9L)
  withr::local_options(na.action = "na.fail")
  expect_input_error(gpuLm(Ozone ~ Wind, airquality), "missing values")
})

test_that("a design that cannot be held is refused at once, by its widest term", {
  skip_on_cran()
  withr::local_options(gpurs.device = "cpu")
  data <- data.frame(y = rep(0:1, 1e6), x = 1, g = gl(1e6, 2))
  for (call in expression(
    gpuLm(y ~ x + g, data),
    gpuGlm(y ~ g, , data),
    gpuMultinom(y ~ g, data)
  )) {
    error <- expect_error(eval(call), "`g` has 1000000 levels.*Merge", class = "gpurs_error_memory")
    expect_identical(conditionCall(error), call)
  }
})
