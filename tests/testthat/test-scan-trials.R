# Code whose result in a row depends on other rows gives the fit in memory, or is refused.
skip_if_not_installed("data.table")
withr::local_options(gpurs.device = "cpu")

rows <- withr::with_seed(1, {
  data <- data.frame(
    id = 1:600,
    x = round(rnorm(600), 3),
    g = rep(c("d", "c", "b", "a"), each = 150)
  )
  data$k <- replace(rep(c(1, 2, 4), each = 200), 590, NA)
  transform(data, y = round(x + match(g, letters) + rnorm(600), 3))
})

local_windows <- function(rows, env = parent.frame()) {
  old <- trial_limits$rows
  trial_limits$rows <- rows
  withr::defer(trial_limits$rows <- old, env)
}

# One chunk, several chunks in one window, files that each hold one group, and many windows.
each_division <- function(transform, check) {
  files <- local_csv_files(rows, 4)
  check(gpuCsv(local_csv_files(rows), transform))
  check(gpuCsv(files, transform, chunkBytes = 2000))
  local_windows(100)
  check(gpuCsv(files, transform))
  check(gpuCsv(files, transform, chunkBytes = 700))
}

making <- function(expr) eval(bquote(function(d) within(d, v <- .(expr))), globalenv())

test_that("a column that depends on other rows is refused by name", {
  for (expr in expression(
    (x - mean(x)) / sd(x),
    x / max(x),
    rank(x),
    cumsum(x),
    rev(x),
    c(NA, head(x, -1)),
    seq_along(x),
    ave(x, g),
    ave(x, id %% 300, FUN = length),
    ifelse(is.na(k), median(k, na.rm = TRUE), k),
    pmin(x, quantile(x, 0.999)),
    as.integer(base::factor(g)),
    match(g, unique(g)),
    cut(x, 3),
    splines::ns(x, 3),
    x * c(1, 2)
  )) {
    each_division(making(expr), function(csv) {
      error <- expect_input_error(
        suppressWarnings(gpuLm(y ~ v, csv)),
        "`v` depends on all the rows"
      )
      expect_identical(error$column, "v")
    })
  }
})

test_that("so are rows that are kept because of other rows", {
  for (keep in c(
    function(d) head(d, 100),
    function(d) d[-1, ],
    function(d) d[d$x < quantile(d$x, 0.9), ],
    function(d) d[!duplicated(d$id %% 599), ],
    unique
  )) {
    each_division(keep, function(csv) {
      expect_input_error(gpuLm(y ~ x, csv), "keeps other rows")
      expect_input_error(gpuBoost(y ~ x, data = csv, nrounds = 1), "keeps other rows")
    })
  }
})

test_that("code that treats each row by itself gives the fit in memory", {
  prices <- data.frame(g = letters[1:4], v = c(3, 1, 4, 1.5))
  for (code in c(
    making(quote(as.integer(factor(g)))),
    making(quote(c(cbind(x, id, x^2, sqrt(id), 1) %*% (1 / 3:7)))),
    making(quote(sapply(x, function(one) if (one > 2) "high" else round(one > 0)))),
    function(d) merge(d, prices),
    function(d) transform(d[order(d$x), ], v = x^2, unused = seq_along(x)),
    function(d) transform(rbind(d, d), v = x),
    function(d) `$<-`(d[d$id %% 200 == 7 | d$id > 590, ], "v", 1),
    function(d) `[[<-`(d, "v", value = d$x + stopifnot(!is.unsorted(d$id)) %or% 0),
    function(d) {
      data.table::setorder(
        data.table::set(data.table::setDT(d), j = c("x", "v"), value = list(d$x * 2, d$x)),
        x
      )
    }
  )) {
    expected <- lm(y ~ v + id, code(data.table::copy(rows)))
    each_division(code, function(csv) {
      expect_equal(coef(gpuLm(y ~ v + id, csv)), coef(expected))
    })
  }
})

test_that("a transform that draws a number for each row draws those that it would in memory", {
  sampled <- function(d) d[runif(nrow(d)) < 0.5, ]
  for (formula in c(y ~ x, y ~ scale(x) + as.integer(factor(g)))) {
    expected <- withr::with_seed(2, list(coef(lm(formula, sampled(rows))), runif(1)))
    each_division(sampled, function(csv) {
      expect_equal(withr::with_seed(2, list(coef(gpuLm(formula, csv)), runif(1))), expected)
    })
  }
  each_division(function(d) transform(sampled(d), x = x - mean(x)), function(csv) {
    withr::local_preserve_seed()
    set_seed(NULL)
    expect_input_error(gpuLm(y ~ x, csv), "`x` depends")
  })
})

test_that("rows are mixed across workers, and across files whose names differ", {
  coded <- function(d) making(quote(as.integer(base::factor(g))))(setNames(d, tolower(names(d))))
  files <- c(
    local_csv_files(rows[1:150, ]),
    local_csv_files(setNames(rows, toupper(names(rows)))[451:600, ])
  )
  expect_input_error(gpuLm(y ~ v, gpuCsv(files, coded)), "`v` depends")
  skip_on_cran()
  local_workers()
  expect_input_error(gpuLm(y ~ v, gpuCsv(files, coded)), "`v` depends")
})

test_that("labels of clusters and new data are tried too", {
  csv <- gpuCsv(local_csv_files(rows, 4), making(quote(match(g, unique(g)))))
  expect_input_error(vcov(gpuLm(y ~ x, csv), cluster = ~v), "`v` depends")
  fit <- gpuLm(y ~ v, gpuCsv(csv$files, making(quote(x))))
  expect_input_error(predict(fit, csv), "`v` depends")
})

test_that("a digest knows values and rows, but not their order or type", {
  columns <- list(a = c(1, NA, -0, 2), b = c("x", NA, "y", "x"))
  alike <- list(a = c(2L, 0L, NA, 1L), b = factor(c("x", "y", NA, "x"), c("y", "x")))
  expect_identical(digest_rows(alike), digest_rows(columns))
  halves <- lapply(list(1, 2:4), function(k) digest_rows(lapply(columns, `[`, k)))
  expect_identical(do.call(add_digests, halves), digest_rows(columns))
  moved <- digest_rows(list(a = columns$a[c(3, 2, 1, 4)], b = columns$b))
  expect_identical(unname(unlist(moved) == unlist(digest_rows(columns))), c(TRUE, TRUE, FALSE))
})
