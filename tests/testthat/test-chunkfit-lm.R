test_devices("real data split into files gives lm's fit", {
  data <- transform(
    iris,
    Species = as.character(Species),
    wide = Sepal.Width > 3,
    w = rpois(150, 2)
  )
  data$Petal.Width[c(3, 70)] <- NA
  csv <- gpuCsv(local_csv_files(data, 3), chunkBytes = 500)
  knot <- 3
  formulas <- c(
    Sepal.Length ~ .,
    Sepal.Length ~ 1,
    log(Sepal.Length) ~ Species * wide * Petal.Length,
    Sepal.Length ~ 0 + Species:Sepal.Width + wide,
    Sepal.Length ~ Species / factor(round(Petal.Length)),
    Sepal.Length ~ poly(Petal.Length, 2, raw = TRUE) *
      Species +
      scale(Sepal.Width, center = 3, scale = 2),
    Sepal.Length ~ splines::ns(Petal.Length, knots = knot, Boundary.knots = c(1, 7)),
    Sepal.Length ~ ordered(Species) + I(2 * Sepal.Width) + Sepal.Width
  )
  for (formula in formulas) {
    ours <- gpuLm(formula, csv)
    theirs <- lm(formula, data)
    expect_as_joined(ours, theirs)
    fields <- c("r.squared", "adj.r.squared", "fstatistic")
    expect_equal(unname(unclass(summary(ours))[fields]), unname(unclass(summary(theirs))[fields]))
    expect_equal(confint(ours, level = 0.9), confint(theirs, level = 0.9))
    expected <- suppressWarnings(predict(theirs, data, se.fit = TRUE))
    expect_equal(outcome(predict(ours, data)), outcome(predict(theirs, data)))
    expect_equal(
      unname(suppressWarnings(predict(ours, data, se.fit = TRUE))$se.fit),
      unname(expected$se.fit)
    )
    expect_equal(suppressWarnings(predict(ours, csv)), unname(expected$fit))
  }
  expect_identical(gpuLastRun()$device, device)

  call <- quote(lm(
    Sepal.Length ~ Species + offset(Petal.Width),
    data,
    subset = Species != "setosa",
    weights = w,
    offset = Sepal.Width,
    contrasts = list(Species = "contr.sum")
  ))
  theirs <- eval(call)
  call[c(1, 3)] <- expression(gpuLm, csv)
  ours <- eval(call)
  expect_as_joined(ours, theirs)
  expect_equal(predict(ours, data[51:150, ]), predict(theirs, data[51:150, ]))
  expect_output(print(summary(ours)), "1 more were dropped for missing values.*R-squared")
})

test_devices("levels may first appear in any chunk, the baseline included", {
  for (trial in 1:8) {
    data <- data.frame(
      x = rnorm(90),
      code = sample(c(2, 10, 33), 90, TRUE),
      g = sample(letters[2:4], 90, TRUE),
      y = rnorm(90)
    )
    data[88:90, c("g", "code")] <- list("a", 1)
    data$f <- factor(data$g, c("z", "d", "a", "c", "b"))
    for (formula in c(y ~ g * x + factor(code), y ~ f:x + factor(g), y ~ g:factor(code))) {
      expect_as_joined(gpuLm(formula, chunks_of(data, sample(c(3, 40), 1))), lm(formula, data))
    }
  }
})

test_devices("chunks may have far fewer rows than columns", {
  data <- data.frame(
    gaussian_matrix(150, 40),
    g = sample(letters[1:9], 150, TRUE),
    y = rpois(150, 9)
  )
  for (call in expression(lm(y ~ ., weights = y), glm(y ~ ., poisson))) {
    fits <- both_fits(call, data, chunks_of(data, 7))
    expect_as_joined(fits$ours, fits$theirs, 1e-6)
  }
  expect_equal(coef(gpuLm(y ~ ., chunks_of(data[1:30, ], 7))), coef(lm(y ~ ., data[1:30, ])))
})

test_that("one text in two encodings is one level", {
  data <- data.frame(y = (1:6)^2, g = c("\u00e9", iconv("\u00e9", "UTF-8", "latin1"), "a"))
  expect_equal(unname(coef(gpuLm(y ~ g, chunks_of(data, 2)))), unname(coef(lm(y ~ g, data))))
})

test_devices("long chunks are reduced in tiles", {
  data <- data.frame(gaussian_matrix(30000, 3), g = gl(2, 15000), y = rnorm(30000))
  local_device_memory(4e5)
  expect_as_joined(gpuLm(y ~ . + I(g == 1), chunks_of(data, 20000)), lm(y ~ . + I(g == 1), data))
})

test_that("a database is read through a chunk function", {
  skip_if_not_installed("RSQLite")
  database <- withr::local_db_connection(DBI::dbConnect(RSQLite::SQLite()))
  DBI::dbWriteTable(database, "births", infert)
  query <- NULL
  withr::defer(DBI::dbClearResult(query))
  rows <- function(reset) {
    if (reset) {
      if (!is.null(query)) {
        DBI::dbClearResult(query)
      }
      query <<- DBI::dbSendQuery(database, "SELECT * FROM births")
    } else if (!DBI::dbHasCompleted(query)) {
      DBI::dbFetch(query, 50)
    }
  }
  data <- transform(infert, education = as.character(education))
  expect_as_joined(gpuLm(age ~ education + parity, rows), lm(age ~ education + parity, data))
  expect_as_joined(
    gpuGlm(case ~ education + induced, binomial, rows),
    glm(case ~ education + induced, binomial, data)
  )
})

test_that("what cannot be computed in chunks is refused by name", {
  data <- data.frame(x = (1:60)^2, year = rep(1:3, each = 20), y = sin(1:60))
  for (term in c(
    "splines::ns(x, knots = median(x))",
    "scale(x, center = min(x))",
    "cut(x, 3)",
    "I(year - mean(year))",
    "rank(x)"
  )) {
    expect_error(
      gpuLm(paste("y ~", term), chunks_of(data, 20)),
      paste0("`", term, "` depends"),
      fixed = TRUE,
      class = "gpurs_error_input"
    )
  }
  source <- chunks_of(data, 20)
  expect_input_error(gpuLm(y ~ x, source, weights = x / sum(x)), "weights.*depends")
  expect_input_error(gpuLm(y ~ x, source, subset = 1:20), "subset")
  expect_input_error(gpuLm(y ~ factor(x %% 3, unique(x %% 3)), source), "order of the levels")
  expect_input_error(gpuLm(y ~ x, source, subset = x < 0), "no complete rows")
  expect_input_error(gpuLm(y ~ log(year - 1), source), "chunk 1.*log\\(year - 1\\).*infinite")
  expect_input_error(residuals(gpuLm(y ~ x, source)), "keeps no rows")
  expect_input_error(gpuLm(y ~ time, source), "no column `time`")
  expect_input_error(gpuLm(y ~ x, source, na.action = na.pass), "na.action")
  expect_input_error(gpuLm(cbind(y, x) ~ year, source), "one numeric column")
  expect_input_error(gpuLm(y ~ x, function(reset) data[0, ]), "NULL after the last")
  expect_input_error(gpuLm(y ~ x, stats::df), "reset")
  many <- data.frame(y = 1:10001, id = paste0("id", 1:10001))
  expect_input_error(gpuLm(y ~ id, chunks_of(many, 2e4)), "`id` has 10001")
  expect_error(gpuLm(y ~ x + I(-x), source, singular.ok = FALSE), class = "gpurs_error_singular")
})

test_that("a saved fit predicts in another process", {
  file <- withr::local_tempfile()
  formula <- stats::as.formula("breaks ~ wool * tension", globalenv())
  saveRDS(gpuLm(formula, chunks_of(warpbreaks, 20)), file)
  expect_equal(
    in_new_process(function(file) predict(readRDS(file), datasets::warpbreaks), list(file)),
    fitted(lm(formula, warpbreaks))
  )
})

test_that("progress shows rows and rate", {
  withr::local_options(cli.progress_show_after = 0, gpurs.progress = TRUE)
  withr::defer(suppressMessages(end_progress()))
  for (fraction in c(NA, 0.5)) {
    shown <- capture_messages(show_rows(5e6, Sys.time() - 4, fraction))
    expect_match(paste(shown, collapse = ""), "5,000,000 rows, [0-9,]+ a second")
  }
})
