roles <- c("responses", "predictors", "resamples")

# GPURS_TEST_ROUNDS sets how many times each family meets each role.
test_devices("random calls equal a loop of glm, in batches of any size", {
  rounds <- local_rounds(1)
  cases <- expand.grid(family = many_families(), role = roles, round = rounds)
  alone <- count_alone(
    for (case in seq_len(nrow(cases))) {
      set.seed(case)
      arguments <- random_many_call(cases$family[[case]], as.character(cases$role[case]))
      expect_false(is.null(prepared_native_family(arguments$family)))
      # The card needs room for the design besides. The least sizes leave room for one fit.
      least <- if (device == "gpu") 250 * nrow(arguments$data) + 1e4 else 1
      withr::with_options(
        list(gpurs.memory = sample(c(least, least + 4e3, 1e9), 1)),
        do.call(expect_loop_of_glm, c(arguments, label = paste("case", case)))
      )
    }
  )
  expect_lt(alone, 0.15 * 5 * nrow(cases))
})

test_devices("every form of the matrix gives the same fits, in one batch or in several", {
  skip_if_not_installed("Matrix")
  data <- data.frame(x = c(NA, rnorm(699)), y = rpois(700, 2))
  values <- matrix(rbinom(700 * 40, 1, 0.3), 700, dimnames = list(NULL, paste0("v", 1:40)))
  values[c(5, 300, 9000)] <- NA
  sparse <- Matrix::Matrix(values, sparse = TRUE)
  forms <- list(
    values + 0,
    values == 1,
    as.data.frame(values),
    gpuMatrix(values),
    sparse,
    methods::as(sparse == 1, "TsparseMatrix"),
    gpuMatrix(sparse)
  )
  for (role in roles) {
    for (rows in list(TRUE, c(sample(700, 300, TRUE), seq(1, 700, 2), seq(1, 700, 50)))) {
      fit <- function(values) {
        formula <- if (role == "responses") ~x else y ~ x
        arguments <- list(formula, poisson, data, values, subset = rows)
        many_values(do.call(gpuGlmMany, `names<-`(arguments, c("", "", "", role, "subset"))))
      }
      expected <- fit(values)
      expect_identical(fit(values), expected)
      for (form in forms) {
        expect_identical(fit(form), expected)
      }
      withr::with_options(list(gpurs.memory = if (device == "gpu") 7e5 else 5e3), {
        for (form in forms[c(1, 4, 5)]) {
          expect_equal(fit(form), expected, tolerance = 1e-12)
        }
      })
    }
  }
  expect_identical(gpuLastRun()$device, device)
})

test_devices("long columns, wide designs and more fits than a launch has blocks agree", {
  data <- data.frame(x = rnorm(20000), g = gl(40, 500), y = rpois(20000, 2))
  values <- matrix(rpois(40000, 1), 20000)
  expect_loop_of_glm(formula = y ~ x, family = quasipoisson, data = data, predictors = values)
  local_device_memory(2e7)
  expect_loop_of_glm(formula = y ~ x + g, data = data, resamples = values)
  values <- matrix(rpois(6 * 4e4, 20), 6)
  fits <- gpuGlmMany(~1, poisson, responses = values)
  expect_equal(c(coef(fits)), log(colMeans(values)))
  withr::local_options(gpurs.memory = NULL)
  expect_equal(gpuGlmMany(~1, poisson, responses = values)$se, fits$se)
})

test_devices("the usual kinds of aliasing and bad scaling need no fit of their own", {
  data <- data.frame(year = sample(1990:2020, 400, TRUE), g = gl(4, 100), y = rpois(400, 3))
  data$same <- 3 * data$year - 7
  counts <- cbind(1, data$g != 3, rpois(400, 1))
  variants <- cbind(0, 2, 0.1, rbinom(400, 2, 0.2), 1e7 + rnorm(400), 1e-20 * rnorm(400))
  model <- y ~ year + I(year^2) + same + g
  alone <- count_alone({
    for (family in list(gaussian(), poisson())) {
      same <- function(...) expect_loop_of_glm(family = family, data = data, scale = 1e20, ...)
      fits <- same(formula = model, resamples = counts)
      expect_identical(rownames(which(is.na(coef(fits)), TRUE)), c("same", "same", "g3", "same"))
      fits <- same(formula = model, predictors = variants)
      expect_identical(unname(is.na(coef(fits)["predictor", ])), rep(c(TRUE, FALSE), each = 3))
      same(formula = model[-2], responses = cbind(data$y, data$y * (data$g != 1)))
    }
  })
  expect_identical(alone, 0)
})

test_devices("ranks that sums of squares cannot decide are decided as glm decides them", {
  data <- data.frame(x = rnorm(50), g = gl(5, 10), y = rnorm(50))
  near <- data$x + outer(rnorm(50), 10^-c(2, 4, 6, 8, 14, 20))
  extreme <- outer(rnorm(50), 10^c(-170, -100, 100))
  same <- function(...) expect_loop_of_glm(data = data, scale = 1e200, tolerance = 1e-6, ...)
  fits <- same(formula = y ~ x, predictors = near)
  expect_identical(unname(fits$rank), rep(3:2, c(4, 2)))
  same(formula = y ~ x, predictors = extreme)
  same(formula = ~ I(x * 1e-170), responses = near[, 1:2])
  fits <- same(formula = y ~ g, resamples = cbind(data$g != 1, 1:50 %in% c(1, 11), 1:50 < 0))
  expect_identical(unname(fits$rank), c(4L, 2L, NA))
})

test_devices("missing rows that take a level away recode its factor as glm does", {
  data <- data.frame(g = gl(4, 10), x = rnorm(40), y = rnorm(40))
  data[c("ordered", "text")] <- list(as.ordered(data$g), letters[data$g])
  values <- sapply(1:4, function(level) replace(rnorm(40), data$g == level, NA))
  for (formula in c(y ~ g * x, y ~ ordered, y ~ 0 + text)) {
    expect_loop_of_glm(formula = formula, data = data, predictors = values)
    expect_loop_of_glm(formula = formula[-2], data = data, responses = values)
  }
  expect_loop_of_glm(
    formula = ~g,
    data = data,
    responses = values,
    contrasts = list(g = "contr.sum")
  )
  contrasts(data$g) <- contr.sum(4)
  fits <- gpuGlmMany(~g, data = data, responses = values[, 4])
  x <- model.matrix(~g, data)[1:30, ]
  expect_equal(c(coef(fits)), unname(coef(glm.fit(x, values[1:30, 4]))))
  contrasts(data$g) <- NULL
  # With one level left, glm() refuses. Here the factor is aliased.
  fits <- gpuGlmMany(~g, data = data, responses = replace(data$y, 11:40, NA))
  expect_equal(c(coef(fits)), c(mean(data$y[1:10]), NA, NA, NA))
})

test_devices("perfect fits have the tests that rounding gives them in glm", {
  data <- data.frame(x = rnorm(60), g = gl(3, 20))
  responses <- cbind(7, rnorm(60), 0.1, 2 + 3 * data$x, 0, 7, 1e8 * as.integer(data$g))
  fits <- suppressWarnings(gpuGlmMany(~ x + g, data = data, responses = responses))
  for (k in c(1, 3:7)) {
    expected <- unname(suppressWarnings(coef(summary(glm(responses[, k] ~ x + g, data = data)))))
    expect_identical(unname(coef(fits)[, k]), expected[, 1])
    expect_equal(unname(coef(fits)[, k] / fits$se[, k]), expected[, 3])
  }
})

test_devices("a response that loses its first level with missing rows is recoded", {
  data <- data.frame(x = rnorm(90), y = gl(3, 1, 90))
  predictors <- cbind(rnorm(90), ifelse(data$y == 1, NA, rnorm(90)))
  expect_loop_of_glm(formula = y ~ x, family = binomial(), data = data, predictors = predictors)
})

test_that("rows in another order, and row numbers in place of counts, are refused", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  data <- data.frame(x = rnorm(40), y = rnorm(40))
  responses <- gaussian_matrix(40, 2)
  for (names in list(sample(40), 1000L + 1:40, paste0("id", 1:40))) {
    row.names(data) <- rownames(responses) <- names
    expect_no_error(gpuGlmMany(~x, data = data, responses = responses))
    expect_input_error(gpuGlmMany(~x, data = data, responses = responses[40:1, ]), "another order")
  }
  rows <- replicate(3, sample(40, replace = TRUE))
  expect_input_error(gpuGlmMany(y ~ x, data = data, resamples = rows), "numbers of rows")
  counted <- gpuGlmMany(y ~ x, data = data, resamples = apply(rows, 2, tabulate, 40))
  expect_equal(coef(counted)[, 2], coef(lm(y ~ x, data[rows[, 2], ])))
  weighted <- gpuGlmMany(y ~ x, data = data, resamples = I(rows))
  expect_equal(coef(weighted)[, 2], coef(lm(y ~ x, data, weights = rows[, 2])))
})

test_devices("responses of two columns or a factor, and models without shared columns, agree", {
  values <- matrix(rpois(3 * nrow(esoph), 1), nrow(esoph))
  same <- function(...) expect_loop_of_glm(family = binomial, data = esoph, ...)
  for (formula in c(
    cbind(ncases, ncontrols) ~ agegp,
    cbind(ncases / 2, ncontrols) ~ 1,
    tobgp ~ alcgp
  )) {
    same(formula = formula, predictors = values)
    same(formula = formula, resamples = values / 2)
  }
  same(formula = ncases > 0 ~ 0, predictors = values)
  trials <- esoph$ncases + esoph$ncontrols
  fits <- same(formula = ~agegp, responses = cbind(esoph$ncases / trials, 0.3), weights = trials)
  expect_identical(unname(is.na(fits$warning)), c(TRUE, FALSE))
})

test_devices("starting values are used, and each fit halves its own steps", {
  data <- data.frame(x = runif(60))
  shares <- sapply(seq(0.3, 1, length.out = 12), function(top) rbinom(60, 1, top * data$x))
  same <- function(...) expect_loop_of_glm(formula = ~x, data = data, tolerance = 1e-6, ...)
  fits <- same(family = binomial("log"), responses = shares, start = c(-1, 0))
  expect_match(fits$warning, "step size truncated", all = FALSE)
  expect_true(anyNA(fits$warning))
  fits <- same(family = binomial("log"), responses = shares)
  expect_match(fits$failure, "Give starting values", all = FALSE)
  same(family = gaussian("log"), responses = shares)
  same(family = gaussian("log"), responses = shares, mustart = rep(0.5, 60))
  same(family = quasibinomial, responses = shares, etastart = data$x, start = c(9, 9), maxit = 1)
})

test_devices("a bad fit gets its reason and spoils no other, under one warning with counts", {
  data <- data.frame(x = seq(-1, 1, length.out = 40))
  good <- rbinom(40, 1, 0.5)
  values <- cbind(good, apart = data$x > 0, over = 2, empty = NA, huge = Inf, again = good)
  said <- capture_warnings(fits <- gpuGlmMany(~x, binomial, data, values))
  expect_length(said, 1)
  expect_match(
    said,
    "3 of 6 fits failed.*1 of 6 fits gave warnings.*1: glm.fit: fitted probabilities"
  )
  expect_warning(gpuGlmMany(~x, binomial, data, values), class = "gpurs_warning_fits")
  expect_identical(names(which(!is.na(fits$failure))), c("over", "empty", "huge"))
  expect_true(all(mapply(
    grepl,
    c("from 0 to 1", "no complete rows", "infinite"),
    fits$failure[3:5]
  )))
  expect_identical(unname(fits$converged), c(TRUE, FALSE, FALSE, FALSE, FALSE, TRUE))
  expect_equal(coef(fits)[, "again"], coef(glm(good ~ x, binomial, data)))

  data$y <- good
  awkward <- cbind(1, 0, c(-1, rep(1, 39)), c(Inf, rep(1, 39)), c(1, 2, rep(NA, 38)))
  for (family in list(poisson(), Gamma(), gaussian())) {
    same <- function(...) expect_loop_of_glm(family = family, data = data, ...)
    same(formula = I(y + 1) ~ x, resamples = awkward[, 1:4])
    same(formula = I(y + 1) ~ x, predictors = awkward[, 1:4])
  }
  fits <- expect_loop_of_glm(
    formula = ~x,
    family = poisson,
    data = data,
    responses = awkward[, 2:4]
  )
  expect_false(is.na(coef(fits)[1, 1]))
  fits <- gpuGlmMany(~x, data = data, responses = awkward[, 5])
  expect_identical(list(c(fits$se), fits$df.residual[[1]]), list(c(NaN, NaN), 0L))
})

test_devices("a family of the user's own is fitted through R", {
  skip_if_not_installed("Matrix")
  data <- data.frame(x = rnorm(30), y = rpois(30, 3))
  values <- cbind(rpois(30, 2), c(NA, rpois(29, 2)), c(-1, 1:29))
  changed <- function(...) utils::modifyList(poisson(), list(...))
  families <- list(
    changed(variance = function(mu) mu + 1),
    changed(linkfun = function(mu) log(mu + 3)),
    changed(initialize = expression(n <- rep(1, nobs), mustart <- y + 5, stopifnot(y >= 0)))
  )
  for (family in families) {
    same <- function(...) expect_loop_of_glm(family = family, data = data, ...)
    alone <- count_alone({
      same(formula = ~x, responses = Matrix::Matrix(values, sparse = TRUE))
      same(formula = y ~ x, predictors = gpuMatrix(values))
      same(formula = y ~ x, resamples = values)
    })
    expect_identical(alone, 9)
  }
})

test_that("a design that is only described is fitted as its matrix is, together and alone", {
  withr::local_seed(1)
  data <- data.frame(x = rnorm(9000), g = gl(30, 300), y = rnorm(9000))
  values <- cbind(rnorm(9000), data$x, replace(rnorm(9000), 1:300, NA))
  alone <- count_alone(expect_loop_of_glm(formula = y ~ x + g, data = data, predictors = values))
  expect_identical(alone, 2)
})

test_that("a very wide model is fitted a column at a time", {
  values <- withr::with_seed(1, matrix(rnorm(4 * 1025), ncol = 2))
  g <- gl(1025, 2)
  expect_identical(count_alone(fits <- gpuGlmMany(~ 0 + g, responses = values)), 2)
  expect_equal(coef(fits), rowsum(values, g) / 2, ignore_attr = TRUE)
})

test_devices("a sparse matrix too large to expand shows progress, and stops on an interrupt", {
  skip_on_os("windows")
  skip_on_cran()
  skip_if_not_installed("Matrix")
  shown <- in_new_process(
    function(device) {
      options(gpurs.device = device, gpurs.progress = TRUE)
      shown <- 0
      stop_once_begun <- function(fraction) {
        shown <<- fraction
        if (fraction > 0) tools::pskill(Sys.getpid(), tools::SIGINT)
      }
      tracer <- as.call(list(stop_once_begun, quote(fraction)))
      trace("show_progress", tracer, where = asNamespace("gpurs"), print = FALSE)
      counts <- Matrix::sparseMatrix(1, 1, x = 1, dims = c(1e5, 5e5))
      tryCatch(gpuGlmMany(~1, poisson, responses = counts), interrupt = function(condition) shown)
    },
    list(device),
    seconds = 120
  )
  expect_true(is.numeric(shown) && shown > 0 && shown < 1)
})

test_that("formulas, weights, offsets and subsets are found as glm finds them", {
  outcomes <- as.matrix(mtcars[c("carb", "gear")])
  inner <- function(least) {
    gpuGlmMany(
      "~ wt + offset(log(cyl))",
      "poisson",
      mtcars,
      outcomes,
      weights = am + 1,
      subset = hp > least,
      offset = vs / 10
    )
  }
  model <- carb ~ wt + offset(log(cyl))
  expected <- glm(model, poisson, mtcars, am + 1, hp > 70, offset = vs / 10)
  expect_equal(coef(inner(70))[, "carb"], coef(expected))
  fits <- gpuGlmMany(~., data = mtcars[c("wt", "hp")], responses = outcomes)
  expect_equal(coef(fits), coef(lm(outcomes ~ wt + hp, mtcars)))
  expect_equal(coef(update(fits, ~wt)), coef(lm(outcomes ~ wt, mtcars)))
  predictor <- mtcars$wt
  fits <- gpuGlmMany(mtcars$mpg ~ predictor, predictors = unname(outcomes))
  expect_identical(
    dimnames(fits$se),
    list(c("(Intercept)", "predictor", "predictor.1"), c("1", "2"))
  )
})

test_that("wrong calls are refused by name", {
  values <- as.matrix(mtcars[1:3])
  many <- function(formula = ~wt, ...) gpuGlmMany(formula, data = mtcars, ...)
  expect_input_error(many(), "exactly one")
  expect_input_error(
    many(responses = values, resamples = values),
    "not `responses` and `resamples`"
  )
  expect_input_error(many(responses = values[-1, ]), "each of the 32 rows of `data`, but is 31 x 3")
  expect_input_error(many(responses = t(values)), "Transpose")
  expect_input_error(many(responses = values[, 0]), "must have rows and columns")
  expect_input_error(many(responses = values[32:1, ]), "row names of `data` in another order")
  expect_input_error(many(responses = format(values)), "`responses` must be numeric")
  expect_input_error(gpuGlmMany(~ mtcars$wt, responses = values[-1, ]), "lengths differ.*responses")
  expect_input_error(many(mpg ~ wt, responses = values), "one-sided")
  expect_input_error(many(predictors = values), "must have a response")
  expect_input_error(many(3, responses = values), "must be a formula")
  expect_input_error(many(~0, responses = values), "no coefficient")
  expect_input_error(many(~ log(vs), responses = values), "infinite")
  expect_input_error(many(mpg ~ wt, binomial, predictors = values), "y values")
  expect_input_error(many(responses = values, start = 1), "`start` must be 2")
  expect_input_error(many(responses = values, wieghts = 1), "unused argument")
  expect_input_error(gpuGlmMany(~wt, , mtcars, values, weights = -wt), "negative")
  expect_input_error(gpuGlmMany(~wt, , mtcars, values, subset = wt < 0), "no complete rows")
  expect_input_error(gpuGlmMany(~wt, , chunks_of(mtcars, 9), values), "in memory")
  expect_warning(many(responses = values, trace = TRUE), "`trace` will be disregarded")
})

test_devices("random types and shapes give fits or an input error", {
  cells <- c(0, 1, 1, 2, 0.5, -1, NA, Inf, 1e300)
  odd <- list(NA, "a", list(1), factor(1:3), sum, Sys.Date(), array(1, c(3, 1, 1)), 1i, 1:3)
  outcomes <- replicate(600, {
    n <- sample(c(0, 1, 3, 3, 6), 1)
    draw <- function(count) sample(cells, count, TRUE, c(9, 9, 9, 5, 5, 1, 1, 0.3, 0.3))
    values <- if (runif(1) < 0.2) sample(odd, 1)[[1]] else matrix(draw(2 * n), n)
    role <- sample(roles, 1)
    formula <- sample(c(y ~ x, y ~ 1, y ~ 0 + x, y ~ factor(x), y ~ 0 + offset(x)), 1)[[1]]
    arguments <- list(
      if (role == "responses") formula[-2] else formula,
      sample(list(gaussian, binomial, poisson, Gamma, quasi), 1)[[1]],
      data.frame(x = draw(n), y = draw(n))
    )
    call <- c(arguments, stats::setNames(list(values), role))
    class(tryCatch(suppressWarnings(do.call(gpuGlmMany, call)), error = identity))[1]
  })
  expect_setequal(outcomes, c("gpuGlmMany", "gpurs_error_input"))
})
