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
