skip_if_not_installed("data.table")
skip_if_not_installed("sandwich")
skip_on_cran()

# GPURS_TEST_TABLES=5000 makes a long run of it.
table_seeds <- seq_len(as.integer(Sys.getenv("GPURS_TEST_TABLES", "40")))

expect_sound_tables <- function(seeds) {
  withr::local_options(gpurs.device = "cpu")
  tried <- lapply(seeds, try_table)
  faults <- stats::setNames(lapply(tried, table_faults), seeds)
  expect_identical(unlist(faults), character())
  Filter(function(one) one$ordinary && one$fits, tried)
}

test_that("every division of a random table gives lm's fit, or every one is refused", {
  ordinary <- expect_sound_tables(table_seeds)
  refused <- vapply(ordinary, function(one) "refused" %in% unlist(one$outcomes), NA)
  expect_lt(mean(refused), 0.15)
})

test_that("so does every division among workers", {
  local_workers()
  expect_gt(length(expect_sound_tables(-table_seeds[table_seeds %% 8 == 0])), 0)
})
