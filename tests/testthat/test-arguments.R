test_that("no method passes over an argument in silence", {
  withr::local_options(gpurs.device = "cpu")
  chunked <- gpuLm(mpg ~ wt, chunks_of(mtcars, 20))
  multinom <- gpuMultinom(gear ~ wt, mtcars)
  many <- gpuGlmMany(~wt, data = mtcars, responses = mtcars[1:2])
  boosted <- gpuBoost(mpg ~ wt, gaussian, mtcars, 2)
  withr::local_pdf(NULL)
  x <- gpuMatrix(diag(2))
  objects <- list(
    many,
    summary(many),
    boosted,
    summary(boosted),
    chunked,
    summary(chunked),
    multinom,
    summary(multinom),
    x,
    gpuInfo(),
    gpuLastRun()
  )
  if (requireNamespace("data.table", quietly = TRUE)) {
    objects <- c(objects, list(gpuCsv(local_csv_files(cars))))
  }
  registered <- getNamespaceInfo("gpurs", "S3methods")
  # These hand their arguments to R's own method, or to another package's.
  handing <- c("as.data.frame", "mean", "Math", "Summary", "[<-", "recover_data", "emm_basis")
  handing <- c(
    handing,
    "coeftest",
    "coefci",
    "waldtest",
    "linearHypothesis",
    "Anova",
    "print.gpuMatrix"
  )
  registered <- registered[!registered[, 1] %in% handing & !registered[, 3] %in% handing, ]
  checked <- 0
  for (object in objects) {
    for (name in unlist(registered[registered[, 2] == class(object)[1], 3])) {
      if ("..." %in% names(formals(name))) {
        arguments <- c(list(object), if (startsWith(name, "predict")) list(mtcars), bogus = 1)
        seen <- outcome(list(capture.output(do.call(name, arguments))))
        expect_true(is.null(seen$value) || any(grepl("bogus", seen$warnings)), label = name)
        checked <- checked + 1
      }
    }
  }
  expect_gt(checked, 25)
  expect_warning(crossprod(x, bogus = 1), "bogus")
  expect_input_error(colSums(x, dims = 2), "`dims`")
})

test_that("every exported function is an entry point", {
  exported <- mget(
    grep("^[a-z]+[A-Z]", getNamespaceExports("gpurs"), value = TRUE),
    asNamespace("gpurs")
  )
  unwrapped <- names(Filter(function(f) !isS4(f) && !is_entry_point(f), exported))
  expect_setequal(unwrapped, c("withGpu", "useGpu", "gpuProfile", "getGpuId", "gpuLm.defaultTol"))
})

# A call of each function of matrices, in which `as` is applied to each numeric argument.
matrix_calls <- function(as) {
  x <- matrix(c(1, 5, 2, 8, 3, 9, -4, 4, 7, 1, 2, 6), 6)
  y <- c(1, 0, 2, 5, 3, 3)
  w <- c(1, 2, 1, 3, 1, 2)
  list(
    gpuMatMult(as(x), as(t(x))),
    gpuCrossprod(as(x), as(y)),
    gpuTcrossprod(as(x)),
    gpuSolve(as(x[1:2, ]), as(y[1:2])),
    gpuQr(as(x))$qr,
    gpuChol2inv(as(x), 2),
    gpuChol(as(crossprod(x))),
    gpuBacksolve(as(x), as(y)),
    gpuDeterminant(as(x[1:2, ])),
    gpuEigen(as(crossprod(x))),
    gpuSvd(as(x)),
    gpuPrcomp(as(x), center = as(c(1, 2))),
    gpuCov(as(x), as(y)),
    gpuScale(as(x), as(c(1, 2))),
    gpuLm.fit(as(x), as(y), as(w), as(w))$residuals,
    gpuGlm.fit(as(x), as(y), as(w), as(c(0, 0)), offset = as(w), family = poisson())$coefficients,
    gpuGlmMany(y ~ 1, poisson, predictors = as(x), weights = w, start = as(c(0, 0)))$se,
    gpuLsfit(as(x), as(y), as(w))$coefficients,
    c(gpuDist(as(x))),
    gpuDistClust(as(x))$height,
    gpuHclust(dist(x), "average", as(w))$height,
    gpuCor(as(x), as(y)),
    gpuTtest(as(y + 3), as(0 * y)),
    gpuMi(as(x), as(x)),
    gpuGranger(as(x), lag = 1),
    as.matrix(gpuMatrix(as(x))[as(c(2, 1)), ]),
    as.matrix(`[<-`(gpuMatrix(x), , 1, value = as(y)))
  )
}

test_devices("numbers of an S4 class are their values", {
  where <- new.env()
  as_matrix <- methods::setClass("PlainMatrix", contains = "matrix", where = where)
  as_vector <- methods::setClass("PlainVector", contains = "numeric", where = where)
  withr::defer(lapply(c("PlainMatrix", "PlainVector"), methods::removeClass, where))
  as <- function(x) if (is.matrix(x)) as_matrix(x) else as_vector(x)
  expect_identical(matrix_calls(as), matrix_calls(identity))

  x <- as(as.matrix(mtcars[c("wt", "hp")]))
  y <- as(mtcars$carb)
  expected <- coef(glm(y@.Data ~ x@.Data, poisson, weights = y@.Data))
  expect_equal(unname(coef(gpuGlm(y ~ x, poisson, weights = y))), unname(expected))
  expect_equal(coef(gpuLm(y ~ x)), coef(lm(y ~ x)))
  expect_input_error(gpuQr(methods::getClass("numeric")))
})

test_devices("64-bit integers are converted or refused, never read as doubles", {
  skip_if_not_installed("bit64")
  as <- function(x) `dim<-`(bit64::as.integer64(x), dim(x))
  expect_identical(matrix_calls(as), matrix_calls(identity))

  plain <- data.frame(x = c(1, 2, 3, 5, NA) * 1e10, y = c(1, 2, 4, 4, 1), k = c(9, 10, 9, 10, 10))
  data <- list2DF(lapply(plain, as))
  expect_identical(gpuCor(data, use = "complete"), gpuCor(plain, use = "complete"))
  for (source in list(data, chunks_of(data, 2))) {
    expect_equal(unname(coef(gpuLm(y ~ x, source))), c(22 / 35, 27 / 35e10))
    for (formula in c(y ~ ., y ~ I(x * 0.35) + factor(k))) {
      fit <- gpuGlm(formula, poisson, source, weights = y)
      expect_equal(coef(fit), coef(glm(formula, poisson, plain, weights = y)))
    }
  }
  expect_equal(predict(fit, data), predict(fit, plain))
  mixed <- frames_source(list(transform(plain[1:2, ], y = as.integer(y)), data[3:5, ]))
  expect_equal(coef(gpuLm(y ~ x, mixed)), coef(lm(y ~ x, plain)))
  fit <- gpuMultinom(k ~ y, data)
  expect_equal(predict(fit, data, "probs"), predict(gpuMultinom(k ~ y, plain), plain, "probs"))

  x <- data$x
  expect_input_error(gpuLm(plain$y ~ scale(x)), "`x` is of class integer64")
  expect_input_error(gpuLm(plain$y ~ data$k), "integer64")
  expect_input_error(gpuDist(cars, "minkowski", as(3)), "`p`.*integer64")
  expect_identical(gpuCrossprod(bit::as.bit(c(TRUE, FALSE, TRUE))), matrix(2))

  # Without bit64, as after readRDS(), nothing but the class says what the bits are.
  seen <- in_new_process(function(data) coef(gpuLm(y ~ log(x) + k, data)), list(data))
  expect_equal(seen, coef(lm(y ~ log(x) + k, plain)))
})
