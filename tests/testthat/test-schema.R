# The answer must not depend on where the data was cut.
skip_if_not_installed("data.table")

trips <- function(minutes) {
  start <- as.POSIXct("2020-01-01 08:00:00", "UTC") + 3600 * seq_along(minutes)
  data.frame(y = minutes, start = start, end = start + 60 * minutes)
}

test_that("levels stand in the order that they have on all the rows", {
  data <- data.frame(y = 1:6, mon = rep(c("Jan", "Feb", "Mar"), each = 2))
  files <- local_csv_files(data, 3)
  month <- function(x, ...) droplevels(factor(x, month.abb, ...))
  for (ordered in c(TRUE, FALSE)) {
    tidy <- function(d) transform(d, mon = month(mon, ordered = ordered))
    expect_coefficients(y ~ mon, files, coef(lm(y ~ mon, tidy(data))), tidy)
  }
  expect_equal(
    coef(gpuLm(y ~ droplevels(factor(mon, month.abb, ordered = TRUE)), gpuCsv(files)))[[2]],
    2 * sqrt(2)
  )

  # A function's chunks may not show the order.
  cut_up <- function(rows, ...) {
    frames_source(lapply(rows, function(k) transform(data[k, ], mon = month(mon, ...))))
  }
  for (order in list(list(1:2, 3:4, 5:6), list(3:4, 1:2, 5:6), list(c(1:2, 5:6), 3:4))) {
    expect_input_error(gpuLm(y ~ mon, cut_up(order, ordered = TRUE)), "levels of `mon` cannot")
  }
  expect_input_error(gpuLm(y ~ mon, cut_up(list(1:2, 3:4, 5:6))), "levels of `mon` cannot")
  expect_equal(coef(gpuLm(y ~ mon, cut_up(list(4:6, 1:3), ordered = TRUE)))[[2]], 2 * sqrt(2))
  expect_equal(coef(gpuLm(y ~ I(mon == "Jan"), cut_up(list(1:2, 3:4, 5:6))))[[2]], -3)
})

test_that("a factor that is made chunk by chunk has all its levels", {
  files <- local_text_files("y,g/1,a/2,b", "y,g/4,a/5,c")
  expect_coefficients(y ~ relevel(factor(g), "b"), files, c(2, 0.5, 3))
  expect_coefficients(y ~ factor(g, labels = c("A", "B", "C")), files, c(2.5, -0.5, 2.5))
  expect_coefficients(y ~ g, files, c(2, 0.5, 3), function(d) {
    within(d, g <- relevel(factor(g), "b"))
  })
  expect_coefficients(y ~ g, files, c(2.5, -0.5, 2.5), colClasses = c(g = "factor"))
  codes <- unname(coef(lm(c(1, 2, 4, 5) ~ c(1, 2, 1, 3))))
  expect_coefficients(y ~ as.integer(factor(g)), files, codes)
  expect_coefficients(y ~ g, files, codes, function(d) transform(d, g = as.integer(as.factor(g))))
  expect_input_error(gpuLm(y ~ relevel(factor(g), "z"), gpuCsv(files)), "relevel.*existing level")
  expect_input_error(gpuLm(y ~ factor(g, labels = 1:2), gpuCsv(files)), "invalid 'labels'")

  fit <- gpuLm(y ~ as.integer(factor(g)), gpuCsv(files))
  expect_equal(unname(predict(fit, data.frame(g = "c"))), sum(codes * c(1, 3)))
  expect_input_error(predict(fit, data.frame(g = "aa")), "new levels.*aa")
})

test_that("calls that read alike keep their own levels", {
  data <- data.frame(
    y = sin(1:9),
    g = c("b", "c", "b", "c", "b", "a", "d", "a", "c"),
    h = 9:1 %/% 2
  )
  code <- function(x) as.integer(factor(x))
  for (formula in c(
    y ~ code(g) + code(paste(h)),
    y ~ relevel(factor(g), "b"):as.integer(factor(g)),
    y ~ reorder(g, y)
  )) {
    expect_equal(coef(gpuLm(formula, chunks_of(data, 3))), coef(lm(formula, data)))
  }
})

test_that("a time difference has one unit, in the fit and in predictions", {
  parts <- list(trips(c(2, 5, 9)), trips(c(0.5, 4, 7)))
  files <- c(local_csv_files(parts[[1]]), local_csv_files(parts[[2]]))
  taken <- function(d) transform(d, took = end - start, count = as.numeric(difftime(end, start)))
  for (formula in c(y ~ took, y ~ count, y ~ I(end - start), y ~ as.numeric(end - start))) {
    expect_coefficients(formula, files, c(0, 1 / 60), taken)
    fit <- gpuLm(formula, gpuCsv(files, taken))
    expect_equal(predict(fit, gpuCsv(files[1], taken)), c(2, 5, 9))
  }
  expect_equal(unname(predict(fit, parts[[1]])), c(2, 5, 9))
  fit <- gpuLm(y ~ took, frames_source(lapply(parts, taken)))
  expect_equal(coef(fit)[[2]], 1 / 60)
  expect_equal(unname(predict(fit, data.frame(took = as.difftime(1, units = "hours")))), 60)
  expect_input_error(predict(fit, data.frame(took = 1)), "`took` was fitted as duration")
})

test_that("dates among times are times, in one zone", {
  files <- local_text_files(
    "y,t/1,2020-01-01/2,2020-01-02",
    "y,t/3,2020-01-03 00:00:00/4,2020-01-04 00:00:00"
  )
  expect_coefficients(y ~ t, files, c(-18261, 1 / 86400))
  fit <- gpuLm(y ~ t, frames_source(lapply(files, data.table::fread)))
  expect_equal(coef(fit)[[2]], 1 / 86400)
  expect_equal(unname(predict(fit, data.frame(t = as.Date("2020-01-09")))), 9)
  fit <- gpuLm(y ~ t, gpuCsv(files[1]))
  expect_equal(predict(fit, gpuCsv(files)), 1:4)

  hours <- data.frame(y = 1:6, t = as.POSIXct("2020-01-01", "UTC") + 3600 * 1:6)
  elsewhere <- transform(hours, t = `attr<-`(t, "tzone", "EST5"))
  fit <- gpuLm(y ~ as.numeric(format(t, "%H")), frames_source(list(hours[1:3, ], elsewhere[4:6, ])))
  expect_equal(unname(predict(fit, elsewhere)), 1:6)
})

test_that("text is text in every chunk, whatever it starts as", {
  data <- data.frame(y = 1:600, g = rep(c("NA", "DE", "NA"), each = 200))
  file <- local_csv_files(data)
  expect_coefficients(y ~ g, file, c("(Intercept)" = 300.5, gNA = 0))
  expect_identical(nobs(gpuLm(y ~ g, gpuCsv(file, chunkBytes = 500))), 600)

  data$g <- c(rep(c("01", "2"), 100), rep(c("a", "b"), 200))
  write.csv(data, file, quote = FALSE, row.names = FALSE)
  expect_coefficients(y ~ g, file, coef(lm(y ~ g, data)))
  starts <- function(d) transform(d, zero = startsWith(g, "0"))
  expect_coefficients(y ~ zero, file, coef(lm(y ~ zero, starts(data))), starts)

  few <- local_text_files("y,g/1,\"NA\"/2,\"NA\"/3,\"NA\"", "y,g/4,1/6,1")
  expect_coefficients(y ~ g, few, c("(Intercept)" = 5, gNA = -3))
  expect_input_error(gpuLm(y ~ g, gpuCsv(few[c(1, 2, 2)])), "1.csv.*\"NA\" on line 2")

  files <- local_text_files("y,s/1,true/2,false/3,true", "y,s/1,true/4,unknown/6,unknown")
  expect_coefficients(y ~ s, files, c("(Intercept)" = 2, strue = -1 / 3, sunknown = 3))
  typed <- frames_source(lapply(files, data.table::fread))
  expect_input_error(gpuLm(y ~ s, typed), "chunk 2: `s` has the text \"true\"")
  typed <- frames_source(list(data.frame(y = 1:2, g = 1:2), data.frame(y = 4:5, g = c("1", "a"))))
  expect_equal(coef(gpuLm(y ~ g, typed)), c("(Intercept)" = 2.5, g2 = -0.5, ga = 2.5))
})

test_that("logicals may be spelt in several ways", {
  expect_coefficients(y ~ s, local_text_files("y,s/1,TRUE/2,FALSE", "y,s/3,true/6,false"), c(4, -2))
  data <- data.frame(y = sin(1:400), s = c(rep(c("TRUE", "FALSE"), 150), rep("true", 100)))
  file <- local_csv_files(data)
  expect_coefficients(y ~ s, file, coef(lm(y ~ s, transform(data, s = as.logical(s)))))
})

test_that("whole numbers among fractions are doubles", {
  files <- local_text_files("y,x/1,100000/2,200000", "y,x/4,100000/8,0.5")
  data <- data.frame(y = c(1, 2, 4, 8), x = c(1e5, 2e5, 1e5, 0.5))
  for (formula in c(y ~ factor(x), y ~ I(x * x))) {
    expect_no_warning(expect_coefficients(formula, files, coef(lm(formula, data))))
  }
})

test_that("a source is read again only when that changes the result", {
  data <- data.frame(y = sin(1:6), x = c(NA, NA, 1, 2, 3.5, 4), g = c("b", "b", "b", "c", "a", "c"))
  parts <- lapply(split(data, rep(1:3, each = 2)), type.convert, as.is = TRUE)
  resets <- function(formula) {
    count <- 0
    source <- frames_source(parts)
    fit <- gpuLm(formula, function(reset) {
      count <<- count + reset
      source(reset)
    })
    expect_equal(coef(fit), coef(lm(formula, data)))
    count
  }
  expect_identical(c(resets(y ~ x + factor(g)), resets(y ~ sqrt(x))), c(1, 2))

  once <- frames_source(parts)
  expect_input_error(
    gpuLm(y ~ sqrt(x), function(reset) if (!reset) once(FALSE)),
    "other rows after `reset = TRUE`"
  )
  parts[[3]]$x <- Sys.Date()
  expect_input_error(gpuLm(y ~ x, frames_source(parts)), "`x`.*integer in chunk 2.*date in chunk 3")
})

test_that("code that fails on an unlucky chunk is given other rows too", {
  data <- data.frame(y = sin(1:400), x = c(rep(NA, 200), cos(1:200)))
  files <- local_csv_files(data, 2)
  formula <- y ~ splines::ns(x, knots = 0, Boundary.knots = c(-1, 1))
  expect_coefficients(formula, files, coef(lm(formula, data)))
  mark <- function(d) `$<-`(d[!is.na(d$x), ], "one", 1)
  expect_coefficients(y ~ 0 + one + x, files, coef(lm(y ~ 0 + one + x, mark(data))), mark)
})

test_that("a term that depends on other rows is caught in any row", {
  data <- data.frame(y = 1:200, x = replace(1:200, 2, NA), id = c(1:199, 1), z = 1)
  terms <- c(
    "ifelse(is.na(x), mean(x, na.rm = TRUE), x)",
    "pmin(y, quantile(y, 0.999))",
    "duplicated(id)",
    "ave(y, id)",
    "I(y * c(1, 2))",
    "cumsum(z)"
  )
  withr::defer(trial_limits$rows <- 2^18)
  for (window in c(2^18, 32)) {
    trial_limits$rows <- window
    for (term in terms) {
      for (rows in c(7, 100, 200)) {
        expect_error(
          suppressWarnings(gpuLm(paste("y ~", term), chunks_of(data, rows))),
          paste0("`", term, "` depends"),
          fixed = TRUE,
          class = "gpurs_error_input"
        )
      }
    }
    own <- function(x) vapply(x, function(value) max(value, 50), 1)
    expect_equal(coef(gpuLm(y ~ own(x), chunks_of(data, 7))), coef(lm(y ~ own(x), data)))
  }
  w <- rep(1:2, 50)
  expect_input_error(gpuLm(y ~ x, chunks_of(data, 100), weights = w), "weights")

  # With nothing to fill in, the term is exact. Then it is the prediction that must be refused.
  fit <- gpuLm(paste("y ~", terms[1]), chunks_of(data[-2, ], 50))
  expect_equal(coef(fit)[[2]], 1)
  expect_input_error(predict(fit, chunks_of(data, 50)), "depends on all the rows")
})

test_that("workers agree on one schema", {
  skip_on_cran()
  local_workers()
  files <- c(local_csv_files(trips(c(2, 5, 9))), local_csv_files(trips(c(0.5, 4, 7))))
  expect_coefficients(y ~ as.numeric(end - start), files, c(0, 1 / 60))
  expect_equal(coef(gpuGlm(y ~ I(end - start), gaussian, gpuCsv(files)))[[2]], 1 / 60)
  expect_input_error(gpuLm(y ~ I(y / max(y)), gpuCsv(files)), "depends")
  files <- local_text_files("y,g/1,01/2,2", "y,g/4,01/5,c/7,c/9,c/3,c")
  expect_coefficients(y ~ relevel(factor(g), "c"), files, c(6, -3.5, -4))
  expect_input_error(
    gpuLm(y ~ g, gpuCsv(local_text_files("y,g/1,1/2,2", "y,g/4,c"))),
    "2.csv.*line 2"
  )
})

test_that("predictions take the fitted types", {
  fit <- gpuLm(y ~ `a b`, gpuCsv(local_text_files("y,a b/1,1/2,3/4,4")))
  expect_identical(predict(fit, gpuCsv(local_text_files("y,a b/1,/2,"))), c(NA_real_, NA_real_))

  data <- data.frame(
    y = sin(1:12),
    day = as.Date("2020-01-01") + (1:12)^2,
    time = sprintf("2020-01-01T%02d:30:00%s", c(3, 1, 4, 1, 5, 9), c("Z", "+02:00")),
    flag = c("T", "F", "F"),
    code = c("007", "08", "x", "x")
  )
  file <- local_csv_files(data)
  for (formula in c(y ~ day + flag, y ~ time + factor(flag), y ~ code + months(day))) {
    fit <- gpuLm(formula, gpuCsv(file))
    fitted <- fitted(lm(formula, data.table::fread(file)))
    expect_equal(predict(fit, read.csv(file)), fitted)
    expect_equal(predict(fit, read.csv(file, nrows = 2)), fitted[1:2])
    expect_equal(predict(fit, gpuCsv(local_csv_files(data[1:2, ]))), unname(fitted[1:2]))
  }
  expect_input_error(predict(fit, transform(data, code = "y")), "`code` has new levels.*\"y\"")
})
