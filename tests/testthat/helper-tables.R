# Random tables, formulas and transforms, and the fit of each division of a table beside lm()'s.

# Columns of text, as they stand in a file. Each may change its ways partway down.
draw_table <- function(n) {
  late <- function() seq_len(n) > sample(c(0, 0, 0.4, 0.8, 0.98), 1) * n
  labels <- function(pool) {
    values <- sample(pool, n, TRUE)
    if (runif(1) < 0.4) values[order(match(values, sample(pool)))] else values
  }
  stamp <- function(time) format(time, "%Y-%m-%d %H:%M:%S")
  start <- as.POSIXct("2020-01-01", "UTC") + 86400 * sample(90, n, TRUE)
  timed <- late()
  start <- start + timed * sample(86399, n, TRUE)
  taken <- ifelse(late(), sample(c(30, 3000), 1), 4000) + sample(900, n, TRUE)
  truth <- sample(list(c("TRUE", "FALSE"), c("true", "false"), c("T", "F")), 1)[[1]]
  table <- data.frame(
    y = as.character(round(rnorm(n), 3)),
    x = as.character(round(runif(n, 1, 9), 2 * late())),
    big = sprintf("%.0f", ifelse(late(), sample(c(1, 1e6), 1), 1) * sample(4e4:6e4, n, TRUE)),
    code = ifelse(
      late() & runif(1) < 0.3,
      labels(c("a", "b", "c", "007")),
      labels(c("1", "2", "10", "007"))
    ),
    mon = labels(month.abb[1:4]),
    text = paste0("\"", labels(c("NA", "Doe, J", "b\"\"c", "two\nlines", "\u00e9t\u00e9")), "\""),
    flag = ifelse(late() & runif(1) < 0.2, labels(c(truth, "unknown")), labels(truth)),
    day = format(as.Date("2020-01-01") + sample(60, n, TRUE)),
    start = ifelse(timed, stamp(start), format(start, "%Y-%m-%d")),
    end = stamp(start + taken)
  )
  for (name in sample(names(table), sample(0:3, 1))) {
    run <- sample(c(1, sample(n, 1)), 1) + seq_len(sample(0.6 * n, 1)) - 1
    table[[name]][run[run <= n]] <- sample(c("", "NA"), 1)
  }
  table$firm <- ifelse(late() & runif(1) < 0.5, labels(c(1:9, "x")), labels(1:12))
  table$wave <- labels(c("0.5", "1", "2"))
  table
}

ordinary_terms <- c(
  c("x", "big", "code", "mon", "text", "flag", "day", "start", "x:mon", "log(x)", "I(x > 5)"),
  c("factor(code)", "ordered(mon)", "relevel(factor(mon), \"Mar\")", "factor(round(x / 4))"),
  c("as.integer(factor(mon))", "interaction(mon, x > 5)", "I(end - start)", "is.na(big)"),
  c("as.numeric(end - start)", "weekdays(day)", "cut(x, c(0, 3, 6, 10))", "I(big * 40000L)"),
  c("ifelse(is.na(x), 0, x)", "ifelse(x > 8, \"high\", 0)", "nchar(text)", "paste(mon, x > 5)"),
  c("poly(x, 2, raw = TRUE)", "splines::ns(x, knots = 5, Boundary.knots = c(1, 9))"),
  c("droplevels(factor(mon, month.abb, ordered = TRUE))", "as.numeric(format(start, \"%H\"))"),
  c("scale(x)", "scale(big):mon", "poly(x, 2)", "poly(day, 3)", "scale(as.numeric(end - start))"),
  c("splines::ns(big, 3)", "splines::bs(big, 5)", "splines::ns(as.numeric(start), 2)")
)

terms_of_all_rows <- c(
  c("ifelse(is.na(x), mean(x, na.rm = TRUE), x)", "I(big / max(big, na.rm = TRUE))"),
  c("pmin(y, quantile(y, 0.99, na.rm = TRUE))", "ave(x, mon)", "cut(x, 3)", "reorder(mon, y)")
)

# Those that make a column call it `made`.
table_transforms <- list(
  function(d) d[which(d$x > 2), ],
  function(d) transform(d, made = end - start),
  function(d) transform(d, made = as.numeric(end - start)),
  function(d) within(d, made <- droplevels(factor(mon, month.abb, ordered = TRUE))),
  function(d) within(d, made <- relevel(factor(mon), "Feb")),
  function(d) transform(d, made = factor(code)),
  function(d) transform(d, made = ifelse(x > 8, x, NA)),
  function(d) transform(d, made = startsWith(text, "D")),
  function(d) `$<-`(d[which(d$mon != "Jan"), ], "made", 2)
)

write_table <- function(table, file) {
  lines <- c(paste(names(table), collapse = ","), do.call(paste, c(table, sep = ",")))
  writeLines(enc2utf8(lines), file, useBytes = TRUE)
  file
}

read_whole <- function(file) {
  data <- data.table::fread(
    file,
    sep = ",",
    na.strings = c("NA", ""),
    integer64 = "double",
    data.table = FALSE
  )
  lapply(data, function(x) if (is.character(x)) gsub("\"\"", "\"", x, fixed = TRUE) else x) |>
    list2DF()
}

# What else is asked of a fit. Ours takes the arguments of sandwich's functions in vcov().
table_methods <- list(
  anova = function(fit, data) anova(fit),
  drop1 = function(fit, data) drop1(fit, test = "F"),
  add1 = function(fit, data) add1(fit, ~ . + factor(wave) + scale(as.numeric(day))),
  update = function(fit, data) coef(update(fit, paste(". ~ . -", labels(terms(fit))[1]))),
  step = function(fit, data) step(fit, trace = 0)$anova$AIC,
  tidy = function(fit, data) as.data.frame(broom::tidy(fit, conf.int = TRUE)),
  emmeans = function(fit, data) {
    withr::local_options(show.error.messages = FALSE)
    suppressMessages(as.data.frame(emmeans::emmeans(fit, ~1, weights = "proportional")))[2:3]
  },
  glm = function(fit, data) {
    fitter <- if (inherits(fit, "lm")) glm else gpuGlm
    fit <- do.call(fitter, list(update(formula(fit), abs(y) ~ .), quasipoisson, fit$call$data))
    list(drop1(fit, test = "F"), robust_or_sandwich(fit, sandwich::vcovCL, cluster = ~firm))
  },
  leverage = function(fit, data) {
    stopifnot(!inherits(fit, "lm") || max(hatvalues(fit)) < 0.99)
    robust_or_sandwich(fit, sandwich::vcovHC, type = "HC3")
  },
  intervals = function(fit, data) tail(predict(fit, data, interval = "prediction"), 5),
  robust = function(fit, data) robust_or_sandwich(fit, sandwich::vcovHC, type = "HC1"),
  one_way = function(fit, data) robust_or_sandwich(fit, sandwich::vcovCL, cluster = ~firm),
  two_way = function(fit, data) robust_or_sandwich(fit, sandwich::vcovCL, cluster = ~ firm + wave)
)

robust_or_sandwich <- function(fit, theirs, ...) {
  if (!inherits(fit, "lm")) {
    return(vcov(fit, FALSE, ...))
  }
  # sandwich's products square the condition number, so it is no oracle beyond this.
  stopifnot(rcond(cov2cor(vcov(fit, FALSE))) > 1e-8)
  theirs(fit, ...)
}

# "fitted", "refused", or what is wrong. The `methods` are compared wherever they work in memory.
judge_division <- function(formula, source, expected, newdata, methods) {
  fit <- tryCatch(suppressWarnings(do.call(gpuLm, list(formula, source))), error = identity)
  if (inherits(fit, "error")) {
    return(if (inherits(fit, "gpurs_error_input")) "refused" else conditionMessage(fit))
  }
  if (is.null(expected)) {
    return("fitted what lm() refuses")
  }
  facts <- function(fit) list(coef(fit), nobs(fit), deviance(fit))
  same <- all.equal(facts(fit), facts(expected), tolerance = 1e-6)
  attempt <- function(code) tryCatch(suppressWarnings(code), error = conditionMessage)
  if (isTRUE(same) && !is.null(newdata)) {
    rows <- utils::tail(names(fitted(expected)), 2)
    same <- all.equal(
      attempt(predict(fit, newdata[rows, ])),
      fitted(expected)[rows],
      tolerance = 1e-6
    )
    for (name in if (isTRUE(same)) names(methods)) {
      theirs <- attempt(methods[[name]](expected, newdata))
      found <- if (!is.character(theirs)) {
        all.equal(attempt(methods[[name]](fit, newdata)), theirs, tolerance = 1e-5)
      }
      same <- if (is.character(found)) c(name, found) else same
    }
  }
  if (isTRUE(same)) "fitted" else toString(same)
}

# Whether the formula is `ordinary`, whether lm() `fits` it, and the `outcomes` of its divisions.
try_table <- function(seed) {
  withr::local_seed(seed)
  n <- sample(c(40, 160, 260), 1)
  table <- draw_table(n)
  transform <- if (runif(1) < 0.5) sample(table_transforms, 1)[[1]]
  terms <- c(sample(ordinary_terms, sample(3, 1)), if (runif(1) < 0.1) sample(terms_of_all_rows, 1))
  makes <- any(grepl("made", deparse(transform)))
  formula <- reformulate(c(terms, if (makes) "made"), "y", env = globalenv())

  folder <- withr::local_tempdir()
  whole <- write_table(table, file.path(folder, "whole.csv"))
  data <- outcome(do.call(
    if (is.null(transform)) identity else transform,
    list(read_whole(whole))
  ))$value
  expected <- if (!is.null(data)) outcome(do.call(lm, list(formula, data)))$value
  parts <- split(table, findInterval(seq_len(n), sort(sample(2:n, sample(4, 1)))))
  files <- unlist(Map(write_table, parts, file.path(folder, paste0(seq_along(parts), ".csv"))))
  sources <- list(
    gpuCsv(whole, transform),
    gpuCsv(whole, transform, chunkBytes = sample(c(1, 600, 2000), 1, prob = c(1, 4, 4))),
    gpuCsv(files, transform),
    gpuCsv(rev(files), transform, chunkBytes = 1500),
    gpuCsv(sample(files), transform)
  )
  is_ordinary <- all(terms %in% ordinary_terms)
  judge <- function(source) {
    judge_division(formula, source, expected, if (is_ordinary) data, sample(table_methods, 3))
  }
  functions <- if (NROW(data)) lapply(c(sample(5:20, 1), 100), chunks_of, data = data)
  outcomes <- list(files = vapply(sources, judge, ""), functions = vapply(functions, judge, ""))
  raw <- read_whole(whole)
  if (requireNamespace("arrow", quietly = TRUE)) {
    groups <- split(raw, findInterval(seq_len(n), sort(sample(2:n, sample(4, 1)))))
    paths <- local_parquet_files(groups, chunk_size = sample(5:100, 1))
    bytes <- sample(c(500, 5000, 1e6), 2)
    outcomes$parquet <- vapply(
      lapply(bytes, \(x) gpuParquet(paths, transform, chunkBytes = x)),
      judge,
      ""
    )
    outcomes$arrow <- if (is.null(transform)) judge(arrow::open_dataset(paths))
  }
  if (requireNamespace("duckdb", quietly = TRUE)) {
    database <- local_database("duckdb", replace(raw, "day", list(as.Date(as.character(raw$day)))))
    query <- function(bytes) gpuQuery(database, "SELECT * FROM t", transform, chunkBytes = bytes)
    outcomes$query <- vapply(lapply(sample(c(900, 5000, 1e6), 2), query), judge, "")
  }
  list(formula = formula, ordinary = is_ordinary, fits = !is.null(expected), outcomes = outcomes)
}

# What is wrong with a table's outcomes, if anything.
table_faults <- function(tried) {
  faults <- setdiff(unlist(tried$outcomes), c("fitted", "refused"))
  # A term that needs all the rows may fit when they are one chunk.
  compared <- if (tried$ordinary) tried$outcomes else list(tried$outcomes$files[-(1:2)])
  c(faults, if (any(lengths(lapply(compared, unique)) > 1L)) "the division decides")
}
