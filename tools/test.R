# Runs the R tests on the installed package. An argument selects files by name.
filter <- commandArgs(TRUE)
Sys.setenv(NOT_CRAN = "true")
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter)) filter,
  package = "gpurs",
  load_package = "installed",
  reporter = testthat::SummaryReporter$new(max_reports = 40L, omit_dots = TRUE),
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error | results$warning > 0
skipped <- results$skipped & !failed
cat(sum(!failed & !skipped), "passed,", sum(failed), "failed,", sum(skipped), "skipped\n")
quit(status = any(failed))
