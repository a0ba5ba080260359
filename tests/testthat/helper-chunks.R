# Writes the rows of `data` to `count` files, in order.
local_csv_files <- function(data, count = 1, env = parent.frame()) {
  testthat::skip_if_not_installed("data.table")
  files <- file.path(
    withr::local_tempdir(.local_envir = env),
    paste0("part", seq_len(count), ".csv")
  )
  parts <- split(data, ceiling(seq_len(nrow(data)) * count / nrow(data)))
  for (k in seq_len(count)) {
    utils::write.csv(parts[[k]], files[k], row.names = FALSE)
  }
  files
}

chunks_of <- function(data, rows) {
  done <- 0
  function(reset) {
    picks <- intersect(done + seq_len(rows), seq_len(nrow(data)))
    done <<- if (reset) 0 else done + rows
    if (length(picks)) data[picks, , drop = FALSE]
  }
}

expect_as_joined <- function(ours, theirs, tolerance = 1e-8) {
  facts <- function(fit) {
    fields <- c("coefficients", "aliased", "df", "cov.unscaled")
    more <- if (is.null(fit$family)) {
      "sigma"
    } else {
      c("dispersion", "null.deviance", "df.null", "iter")
    }
    c(
      list(coef(fit), vcov(fit), fit$rank, deviance(fit), nobs(fit), df.residual(fit), AIC(fit)),
      unclass(summary(fit))[c(fields, more)]
    )
  }
  testthat::expect_equal(facts(ours), suppressWarnings(facts(theirs)), tolerance = tolerance)
}

# Writes each text to a file of its own, with `/` for the end of a line.
local_text_files <- function(..., env = parent.frame()) {
  testthat::skip_if_not_installed("data.table")
  texts <- c(...)
  files <- file.path(withr::local_tempdir(.local_envir = env), paste0(seq_along(texts), ".csv"))
  for (k in seq_along(texts)) {
    writeLines(gsub("/", "\n", texts[k], fixed = TRUE, useBytes = TRUE), files[k], useBytes = TRUE)
  }
  files
}

# A function source that gives these data frames.
frames_source <- function(frames) {
  given <- 0
  function(reset) {
    given <<- if (reset) 0 else given + 1
    if (given %in% seq_along(frames)) frames[[given]]
  }
}

# The coefficients must be the same in both orders of the files, in whole files and in tiny chunks.
expect_coefficients <- function(formula, files, expected, ...) {
  for (order in unique(list(files, rev(files)))) {
    for (bytes in c(500, 1e6)) {
      found <- coef(gpuLm(formula, gpuCsv(order, ..., chunkBytes = bytes)))
      testthat::expect_equal(if (is.null(names(expected))) unname(found) else found, expected)
    }
  }
}

local_workers <- function(strategy = "multisession", env = parent.frame()) {
  testthat::skip_if_not_installed("future")
  old <- future::plan(strategy, workers = 2)
  withr::defer(future::plan(old), env)
}

# The fit of a call of lm() or glm() as `theirs`, and as `ours` from `source`.
both_fits <- function(call, data, source = chunks_of(data, 20)) {
  call$data <- data
  theirs <- eval(call, parent.frame())
  call[[1]] <- if (identical(call[[1]], quote(lm))) quote(gpuLm) else quote(gpuGlm)
  call$data <- source
  list(ours = eval(call, parent.frame()), theirs = theirs)
}

# Each tool must give the same value and the same warnings for both.
expect_alike <- function(fits, tools, tolerance = 1e-7) {
  for (tool in tools) {
    found <- lapply(fits, function(fit) outcome(eval(tool, list(fit = fit), parent.frame(3))))
    testthat::expect_false(is.null(found$theirs$value), label = deparse1(tool))
    label <- paste(deparse1(tool), "of", deparse1(formula(fits$ours)))
    testthat::expect_equal(found$ours, found$theirs, tolerance = tolerance, label = label)
  }
}

# Firms over years, with a column of every kind that a model or a cluster may use.
panel_data <- function(n = 240) {
  data <- data.frame(
    firm = sample(30, n, TRUE),
    year = sample(2001:2008, n, TRUE),
    g = sample(c("b", "c", "a"), n, TRUE),
    x = round(runif(n, 1, 3), 3),
    z = round(rnorm(n), 3),
    w = rpois(n, 3) + 1,
    flag = runif(n) < 0.4
  )
  data$name <- paste0("firm \u00e9 ", data$firm)
  data$y <- round(data$x + sin(data$firm) + rnorm(n) * data$x, 3)
  data$count <- rpois(n, exp(data$x / 2 + sin(data$firm) / 3))
  data$size <- round(rgamma(n, 5, 5 / data$x), 3)
  data$gappy <- replace(round(rnorm(n), 3), c(3, 50, n), NA)
  data
}

# A `csv` of the data that notes each chunk that is parsed. `rows()` says how many rows were parsed
# since the last count, and `shares()` how many by each of the other processes.
local_counted_csv <- function(data, count = 2, ..., env = parent.frame()) {
  log <- withr::local_tempdir(.local_envir = env)
  # The trials of a transform give it more rows than are parsed.
  note <- function(chunk) {
    callers <- vapply(sys.calls(), function(call) deparse(call[[1]])[1], "")
    if (!"trial_outputs" %in% callers) {
      cat(nrow(chunk), "\n", file = file.path(log, Sys.getpid()), append = TRUE)
    }
    chunk
  }
  environment(note) <- list2env(list(log = log), parent = globalenv())
  counts <- function(processes) {
    on.exit(unlink(dir(log, full.names = TRUE)))
    vapply(
      file.path(log, processes),
      function(file) sum(scan(file, quiet = TRUE)),
      1,
      USE.NAMES = FALSE
    )
  }
  list(
    csv = gpuCsv(local_csv_files(data, count, env), note, ...),
    rows = function() sum(counts(dir(log))),
    shares = function() counts(setdiff(dir(log), Sys.getpid()))
  )
}

# Writes each data frame or Arrow table to a Parquet file of its own.
local_parquet_files <- function(parts, ..., env = parent.frame()) {
  testthat::skip_if_not_installed("arrow")
  files <- file.path(withr::local_tempdir(.local_envir = env), paste0(seq_along(parts), ".parquet"))
  Map(arrow::write_parquet, parts, files, MoreArgs = list(...))
  files
}

# A connection to a new database of the package named, in which `data` is the table `t`.
local_database <- function(package, data, env = parent.frame()) {
  testthat::skip_if_not_installed(package)
  driver <- if (package == "duckdb") duckdb::duckdb() else RSQLite::SQLite()
  database <- withr::local_db_connection(DBI::dbConnect(driver), .local_envir = env)
  DBI::dbWriteTable(database, "t", data)
  database
}

# Every fit of `source`, and what is asked of it afterwards, must be that of `data`.
expect_source_of <- function(source, data, formula) {
  fits <- both_fits(bquote(lm(.(formula))), data, source)
  expect_as_joined(fits$ours, fits$theirs, 1e-6)
  expected <- suppressWarnings(predict(fits$theirs, data))
  testthat::expect_equal(suppressWarnings(predict(fits$ours, source)), unname(expected))
  testthat::expect_equal(suppressWarnings(predict(fits$ours, data)), expected)
  testthat::expect_equal(
    vcov(fits$ours, FALSE, type = "HC1"),
    sandwich::vcovHC(fits$theirs, "HC1"),
    tolerance = 1e-6
  )
  fits <- both_fits(bquote(glm(.(update(formula, abs(.) ~ .)), quasipoisson)), data, source)
  testthat::expect_equal(coef(fits$ours), coef(fits$theirs), tolerance = 1e-6)
  trees <- lapply(list(source, data), function(data) gpuBoost(formula, data = data, nrounds = 2))
  testthat::expect_equal(predict(trees[[1]], source), unname(fitted(trees[[2]])))
}
