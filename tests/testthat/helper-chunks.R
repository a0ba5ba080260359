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
