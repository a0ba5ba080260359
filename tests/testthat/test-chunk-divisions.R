skip_if_not_installed("data.table")
skip_on_cran()

# GPURS_TEST_TABLES=5000 makes a long run of it.
test_that("every division of a random table gives lm's fit, or every one is refused", {
  withr::local_options(gpurs.device = "cpu")
  seeds <- seq_len(as.integer(Sys.getenv("GPURS_TEST_TABLES", "40")))
  tried <- lapply(seeds, try_table)
  faults <- stats::setNames(lapply(tried, table_faults), seeds)
  expect_identical(unlist(faults), character())

  ordinary <- Filter(function(one) one$ordinary && one$fits, tried)
  refused <- vapply(ordinary, function(one) "refused" %in% unlist(one$outcomes), NA)
  expect_lt(mean(refused), 0.15)
})
