test_that("fits in the first stored format open whole", {
  withr::local_options(gpurs.device = "cpu")
  stored <- readRDS(test_path("fixtures", "fits-version-1.rds"))
  file <- local_csv_files(stored$data)
  for (name in names(stored$fits)) {
    fit <- stored$fits[[name]]
    expected <- stored$results[[name]]
    expect_equal(list(vcov = vcov(fit), aic = AIC(fit)), expected[1:2])
    expect_output(print(summary(fit, correlation = TRUE)), "Correlations")
    warnings <- capture_warnings(limits <- confint(fit))
    expect_identical(c(is.numeric(limits), any(grepl("Wald's", warnings))), c(TRUE, name == "glm"))
    if (name == "multinom") {
      expect_equal(predict(fit, mtcars, "probs"), expected$predicted)
    } else {
      for (newdata in list(gpuCsv(file), stored$data, data.table::fread(file))) {
        expect_equal(unname(suppressWarnings(predict(fit, newdata))), expected$predicted)
      }
    }
  }
})

test_that("fits in chunks of the first format gain what they can, and ask for the rest", {
  withr::local_options(gpurs.device = "cpu")
  stored <- readRDS(test_path("fixtures", "fits-version-1.rds"))
  # That version left doubled quotes in its labels.
  data <- transform(stored$data, g = gsub("\"", "\"\"", g))
  fits <- list(ours = stored$fits$lm, theirs = lm(formula(stored$fits$lm), data))
  expect_alike(
    fits,
    expression(
      anova(fit),
      anova(fit, lm(y ~ x, data)),
      drop1(fit, test = "F"),
      extractAIC(fit),
      predict(fit, data, interval = "prediction"),
      family(fit)$family
    )
  )
  glm <- stored$fits$glm
  smaller <- glm(k ~ log(x), poisson, data, offset = y / 9)
  expect_equal(anova(glm, smaller)$Deviance[2], deviance(glm) - deviance(smaller))
  for (use in expression(vcov(fit, type = "HC1"), summary(fit, cluster = ~g), add1(fit, ~ .^2))) {
    for (fit in stored$fits[c("lm", "glm")]) {
      expect_input_error(eval(use), "earlier version.*Fit it again")
    }
  }
  expect_input_error(anova(glm), "earlier version")
  expect_input_error(drop1(glm), "earlier version")
  csv <- gpuCsv(local_csv_files(data))
  expect_as_joined(update(fits$ours, . ~ x, data = csv), lm(y ~ x, data))

  skip_if_not_installed("broom")
  skip_if_not_installed("emmeans")
  expect_alike(
    fits,
    expression(
      broom::tidy(fit, conf.int = TRUE),
      as.data.frame(emmeans::emmeans(fit, ~g, data = data))
    )
  )
  expect_named(broom::glance(glm), names(broom::glance(smaller)))
})

test_that("fits of the second format open whole", {
  withr::local_options(gpurs.device = "cpu")
  stored <- readRDS(test_path("fixtures", "fits-version-2.rds"))
  data <- stored$coded(stored$data)
  # These rows lack a level, and by themselves would have another unit of time.
  csv <- gpuCsv(local_csv_files(stored$data[1:12, ]), stored$coded)
  expected <- list(
    lm = lm(formula(stored$fits$lm), data),
    glm = glm(formula(stored$fits$glm), poisson, data)
  )
  for (name in names(expected)) {
    fit <- stored$fits[[name]]
    expect_as_joined(fit, expected[[name]])
    expect_equal(predict(fit, csv), unname(predict(expected[[name]]))[1:12])
    expect_equal(
      predict(fit, data, se.fit = TRUE)[1:2],
      predict(expected[[name]], data, se.fit = TRUE)[1:2]
    )
  }
  expect_equal(drop1(stored$fits$lm), drop1(expected$lm))
  expect_equal(vcov(stored$fits$multinom), vcov(gpuMultinom(gear ~ wt, mtcars)))
})

test_that("a source of files and its fits, as they were stored, read those files", {
  withr::local_options(gpurs.device = "cpu")
  skip_if_not_installed("sandwich")
  skip_if_not_installed("data.table")
  stored <- readRDS(test_path("fixtures", "files-version-3.rds"))
  data <- readRDS(test_path("fixtures", "fits-version-2.rds"))$data
  withr::local_dir(withr::local_tempdir())
  write.csv(data, rows <- file("rows.csv", "wb"), row.names = FALSE)
  close(rows)
  Sys.setFileTime("rows.csv", .POSIXct(1e9))
  csv <- stored$csv
  data <- csv$transform(data)
  expected <- lm(y ~ x + code + scale(k), data)
  expect_equal(vcov(stored$fit, cluster = ~g), sandwich::vcovCL(expected, data$g))
  expect_equal(predict(stored$fit, csv), unname(fitted(expected)))
  expect_as_joined(update(stored$fit, . ~ . - x), update(expected, . ~ . - x))
  expect_equal(
    predict(stored$trees, csv),
    unname(fitted(gpuBoost(y ~ x + code, data = data, nrounds = 3)))
  )
  unlink("rows.csv")
  expect_as_joined(update(stored$fit, . ~ . - x), update(expected, . ~ . - x))
})

test_that("a fit of a later format is refused", {
  fit <- gpuLm(mpg ~ wt, chunks_of(mtcars, 20))
  expect_identical(upgraded(fit), fit)
  fit$version <- fit$version + 1L
  expect_input_error(predict(fit, mtcars), "later version")
})

test_devices("matrices of the second format open whole", {
  skip_if_not_installed("Matrix")
  stored <- readRDS(test_path("fixtures", "matrices-version-2.rds"))
  x <- as.matrix(head(mtcars, 6)[1:4])
  expected <- list(dense = x, single = x, sparse = round(x) %% 3)
  expect_equal(
    lapply(stored, \(x) as.matrix(crossprod(x))),
    lapply(expected, crossprod),
    tolerance = 1e-6
  )
  expect_identical(unname(vapply(stored, is_single, NA)), c(FALSE, TRUE, FALSE))
})

test_that("fits in chunks of the third format read their source again", {
  withr::local_options(gpurs.device = "cpu")
  skip_if_not_installed("sandwich")
  for (fit in readRDS(test_path("fixtures", "fits-version-3.rds"))) {
    fit_in_memory <- if (is_linear(fit)) lm else function(...) glm(..., family = poisson)
    theirs <- fit_in_memory(formula(fit), data = mtcars)
    expect_equal(drop1(fit), drop1(theirs))
    expect_equal(
      predict(fit, mtcars, se.fit = TRUE)[-2],
      predict(theirs, mtcars, se.fit = TRUE)[-2]
    )
    expect_equal(vcov(fit, cluster = ~gear), sandwich::vcovCL(theirs, mtcars$gear))
  }
})

test_that("a fit that was saved with its origin reads its source in another process", {
  withr::local_options(gpurs.device = "cpu")
  file <- withr::local_tempfile()
  formula <- stats::as.formula("mpg ~ poly(wt, 2) + hp", globalenv())
  saveRDS(fit <- gpuLm(formula, gpuCsv(local_csv_files(mtcars, 2))), file)
  use <- function(fit) list(vcov(fit, cluster = ~cyl), add1(fit, ~ . + qsec))
  environment(use) <- globalenv()
  expect_equal(in_new_process(function(file, use) use(readRDS(file)), list(file, use)), use(fit))
})

test_that("many fits in their first stored format open whole", {
  withr::local_pdf(NULL)
  stored <- readRDS(test_path("fixtures", "many-version-1.rds"))
  fresh <- gpuGlmMany(
    carb ~ wt,
    quasipoisson,
    mtcars,
    predictors = as.matrix(mtcars[c("hp", "am")])
  )
  expect_equal(as.data.frame(stored), as.data.frame(fresh))
  expect_equal(confint(stored), confint(fresh))
  expect_equal(summary(stored)$coefficients, summary(fresh)$coefficients)
  expect_output(print(plot(stored)), "2 fits")
})

test_devices("boosted trees in their first stored format open whole", {
  withr::local_pdf(NULL)
  stored <- readRDS(test_path("fixtures", "boost-version-1.rds"))
  fit <- stored$fit
  expect_identical(fit$version, 1L)
  expect_equal(predict(fit, stored$data, "response"), stored$predicted)
  expect_equal(predict(fit, gpuCsv(local_csv_files(stored$data))), unname(log(stored$predicted)))
  expect_equal(fitted(fit), stored$predicted[names(fitted(fit))])
  expect_equal(summary(fit)$importance, stored$importance)
  expect_output(print(plot(fit)), "5 trees")
  skip_if_not_installed("jsonlite")
  expect_gt(file.size(gpuBoostExport(fit, withr::local_tempfile())), 1000)
})

test_devices("matrices in the first stored format open whole", {
  skip_if_not_installed("Matrix")
  stored <- readRDS(test_path("fixtures", "objects-version-1.rds"))$matrices
  x <- as.matrix(head(mtcars, 6)[1:4])
  expected <- list(dense = x, single = x, sparse = round(x) %% 3, computed = crossprod(x))
  expect_named(stored, names(expected))
  for (name in names(stored)) {
    kept <- stored[[name]]
    expect_true(methods::validObject(kept))
    expect_identical(c(kept@single, is_sparse(kept)), name == c("single", "sparse"))
    expect_equal(as.matrix(kept), expected[[name]])
    expect_equal(as.matrix(kept %*% diag(4)), expected[[name]] %*% diag(4), tolerance = 1e-6)
    expect_equal(colSums(kept), colSums(expected[[name]]))
    expect_output(print(kept), "gpuMatrix")
    if (name != "sparse") {
      uses <- expression(x[2, ], t(x) * 2, x > 3, `[<-`(x, 1, 1, 0), `dimnames<-`(x, NULL), svd(x))
      for (use in c(uses, expression(max(x), length(x), as.data.frame(x), gpuMatrix(x)[[2]]))) {
        expect_equal(plain(eval(use, list(x = kept))), plain(eval(use, list(x = expected[[name]]))))
      }
      expect_identical(is_single(t(kept)), name == "single")
    }
  }
})

test_that("a matrix that is read and used before gpurs loads is a gpuMatrix afterwards", {
  skip_if_not_installed("callr")
  withr::local_options(gpurs.device = "cpu")
  file <- withr::local_tempfile()
  a <- gaussian_matrix(3, 3)
  saveRDS(list(gpuMatrix(a), gpuMatrix(a, useSingle = TRUE)), file)
  restore <- function(file) {
    stored <- readRDS(file)
    before <- lapply(stored, function(x) c(inherits(x, "other"), sum(exp(x))))
    library(gpurs)
    list(before[[1]][[2]], vapply(stored, inherits, NA, "gpuMatrix"), as.matrix(solve(stored[[1]])))
  }
  expect_equal(callr::r(restore, list(file)), list(sum(exp(a)), c(TRUE, TRUE), solve(a)))
})

test_devices("fits in memory that were stored are base R's, and can be updated", {
  stored <- readRDS(test_path("fixtures", "objects-version-1.rds"))$fits
  expected <- list(
    lm = lm(mpg ~ wt + factor(cyl), mtcars, weights = gear),
    glm = glm(am ~ wt, binomial, mtcars)
  )
  uses <- list(
    function(fit) coef(summary(fit)),
    # The default test depends on the version of R that made the family, also for glm's own fits.
    function(fit) anova(fit, test = "Chisq"),
    function(fit) predict(fit, mtcars, se.fit = TRUE),
    function(fit) coef(update(fit, . ~ . + hp))
  )
  for (use in uses) {
    expect_equal(lapply(stored, use), lapply(expected, use))
  }
})
