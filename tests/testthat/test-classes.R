# What a column's class says counts as it does in R, at every size.

# As SPSS's files are read: 99 is declared missing. Without haven, a class of ours does the same.
with_missing_code <- function(x, rows) {
  x <- replace(x, rows, 99)
  if (requireNamespace("haven", quietly = TRUE)) {
    return(haven::labelled_spss(x, c(refused = 99), na_values = 99))
  }
  registerS3method("is.na", "coded", function(x) unclass(x) %in% c(99, NA))
  registerS3method("[", "coded", function(x, ...) structure(NextMethod(), class = "coded"))
  structure(x, class = "coded")
}

# The same table with codes, and with NA in their places.
coded_tables <- function(n) {
  plain <- data.frame(x = rnorm(n), z = runif(n), w = runif(n), g = gl(3, 1, n))
  plain$y <- plain$x + rnorm(n)
  coded <- plain
  for (name in c("x", "w", "y")) {
    rows <- sample(n, 5)
    coded[[name]] <- with_missing_code(plain[[name]], rows)
    plain[[name]][rows] <- NA
  }
  list(coded = coded, plain = plain)
}

test_devices("declared missing values are missing in every model", {
  calls <- expression(
    coef(gpuLm(y ~ x + g, d)),
    coef(gpuLm(z ~ g, d, weights = w)),
    coef(gpuGlm(z > 0.5 ~ x, binomial, d)),
    coef(at_any_size(withGpu(lm(z ~ x + g, d)))),
    coef(at_any_size(withGpu(glm(z > 0.5 ~ x, binomial, d)))),
    coef(gpuLm(y ~ x, chunks_of(d, nrow(d) / 2), weights = w)),
    coef(gpuGlm(z > 0.5 ~ x, binomial, chunks_of(d, nrow(d) / 2))),
    coef(gpuMultinom(g ~ x, d)),
    coef(gpuGlmMany(~x, gaussian, d, responses = d[c("y", "w")])),
    coef(gpuGlmMany(z ~ g, gaussian, d, predictors = d$x)),
    fitted(gpuBoost(y ~ x + z, gaussian, d, 3, weights = w)),
    gpuPrcomp(~ x + z, d)$sdev,
    gpuCor(d$x, d$z, method = "spearman")$coefficients
  )
  for (n in c(100, 17000)) {
    tables <- coded_tables(n)
    for (call in calls) {
      found <- lapply(tables, function(d) eval(call))
      expect_equal(found$coded, found$plain, label = paste(n, deparse1(call)))
    }
  }
  expect_input_error(gpuMi(tables$coded[c("x", "z")]), "missing")
  expect_input_error(gpuGranger(tables$coded[c("x", "z")], lag = 1), "missing")
})

test_devices("a fit to labelled numbers scores plain ones, and the other way round", {
  tables <- coded_tables(200)
  for (d in tables) {
    fits <- list(gpuBoost(z ~ x, gaussian, d, 3), gpuLm(z ~ x, chunks_of(d, 100)))
    for (fit in fits) {
      expect_identical(predict(fit, tables$coded), predict(fit, tables$plain))
    }
  }
  # Fits that were saved earlier have the class as the column's kind.
  fit <- gpuBoost(z ~ x, gaussian, tables$coded, 3)
  expected <- predict(fit, tables$plain)
  for (stage in c("data", "terms")) {
    fit$types[[stage]]$x[c("kind", "form")] <- list("coded", list("coded", 1L, NULL))
  }
  expect_identical(lapply(tables, predict, object = fit), list(coded = expected, plain = expected))
})

test_devices("names and levels need not be ASCII, and number formats change nothing", {
  skip_if_not(l10n_info()[["UTF-8"]], "needs UTF-8")
  d <- data.frame(
    y = rnorm(300),
    x = rnorm(300),
    o = runif(300),
    f = c("\u00e4", "\u00dfb", "\u65e5")
  )
  names(d)[2:4] <- c("gr\u00f6\u00dfe", "\u00e9tendue", "\u533a\u57df")
  formula <- reformulate(c(names(d)[c(2, 4)], sprintf("offset(%s)", names(d)[3])), "y")
  results <- function() {
    source <- chunks_of(d, 100)
    linear <- gpuLm(formula, source)
    trees <- gpuBoost(formula, gaussian, d, 2)
    many <- gpuGlmMany(formula[-2], gaussian, d, responses = d$y)
    capture.output(linear, summary(linear), trees, summary(trees), many, summary(many))
    list(
      coef(linear),
      coef(gpuGlm(formula, gaussian, source)),
      coef(many)[, 1],
      coef(update(linear, . ~ . - 1)),
      predict(linear, d),
      drop1(linear)$RSS,
      predict(trees, d),
      predict(gpuBoost(formula, gaussian, source, 2), d)
    )
  }
  expected <- results()
  expect_equal(expected[1:3], rep(list(coef(lm(formula, d))), 3))
  expect_identical(expected[[7]], expected[[8]])
  withr::local_options(OutDec = ",", scipen = -5, digits = 3)
  expect_identical(expect_no_condition(results()), expected)
})
