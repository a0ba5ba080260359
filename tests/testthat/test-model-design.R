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

test_that("arguments are evaluated once", {
  withr::local_options(gpurs.device = "cpu")
  data <- data.frame(y = rnorm(50), x = rnorm(50))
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

test_that("the short ways to a frame, a design and its levels give R's own, or decline", {
  withr::local_seed(1)
  whole <- mixed_frame(12)
  whole[c("gaps", "kept")] <- list(c(NA, 1:11), I(1:12))
  whole$m <- diag(12)[, 1:2]
  whole[c("log", "odd f", "unused")] <- list(runif(12), gl(3, 4), factor(1:12 %% 2, 0:2))
  outside <- rnorm(12)
  formulas <- c(
    y ~ x + k,
    y ~ 0 + `odd name` + k,
    ~ k + x - k,
    y ~ x * k * log,
    y ~ x * f,
    y ~ y + x,
    y ~ 1,
    ~1,
    y ~ log(log) + log,
    x + k ~ y,
    y ~ x + offset(k),
    f ~ x,
    y ~ x + f - f,
    y ~ s,
    y ~ l,
    y ~ o,
    y ~ `odd f` + x + factor(k),
    y ~ `odd f` + f,
    y ~ 0 + f,
    y ~ unused,
    y ~ C(f, sum),
    y ~ addNA(gaps),
    y ~ day,
    y ~ m,
    y ~ kept,
    y ~ gaps,
    y ~ outside
  )
  taken <- c(frames = 0, designs = 0)
  for (data in list(whole, `row.names<-`(whole, letters[1:12]), whole[12:1, ])) {
    for (formula in c(formulas, y ~ .)) {
      data <- if (identical(formula, y ~ .)) data[c("x", "y", "odd name")] else data
      frame <- model.frame(formula, data, drop.unused.levels = TRUE)
      terms <- attr(frame, "terms")
      found <- list(frame_of_columns(formula, data), simple_design(terms, frame))
      taken <- taken + (lengths(found) > 0)
      expect_identical(found[[1]] %or% frame, frame)
      if (!is.null(found[[2]])) {
        expect_identical(found[[2]], model.matrix(terms, frame))
      }
      expect_identical(frame_levels(terms, frame), .getXlevels(terms, frame))
    }
  }
  expect_identical(taken, c(frames = 57, designs = 69))
  withr::local_options(contrasts = c("contr.sum", "contr.poly"))
  expect_equal(coef(gpuLm(y ~ f, whole)), coef(lm(y ~ f, whole)))
})
