skip_on_cran()
skip_if_not(has_forks(), "needs Linux")
skip_if_not_installed("sandwich")

# Has even the smallest files read by three forks.
local_forks <- function(env = parent.frame()) {
  old <- as.list(fork_limits)
  list2env(list(bytes = 0, threads = 2, seconds = 1), fork_limits)
  withr::defer(list2env(old, fork_limits), env)
  withr::local_options(gpurs.threads = 3, .local_envir = env)
  skip_if(checked(native_settings())$threads < 2L, "needs two threads")
}

other_children <- child_processes()

expect_nothing_left <- function() {
  expect_length(dir(tempdir(), "^gpurs"), 0)
  expect_identical(setdiff(child_processes(), other_children), character())
}

test_devices("forks give the fits in memory, and parse each row once", {
  local_forks()
  data <- panel_data(900)
  counted <- local_counted_csv(data, 2, chunkBytes = 4000)
  expect_true(gpuGlm(count ~ g + splines::ns(x, 2), poisson, counted$csv)$converged)
  expect_identical(sum(counted$shares()), 900)
  counted <- local_counted_csv(data, 2, chunkBytes = 4000)
  expect_as_joined(gpuLm(y ~ x, counted$csv), lm(y ~ x, data))
  expect_identical(sum(counted$shares()), 900)
  data[1:400, c("name", "gappy")] <- NA
  counted <- local_counted_csv(data, 2, chunkBytes = 4000)
  expect_source_of(counted$csv, data, y ~ g + poly(x, 2) + flag + as.integer(factor(year)))
  expect_source_of(gpuCsv(counted$csv$files, chunkBytes = 4000), data, y ~ name + gappy)
  expect_nothing_left()
  skip_if_not_installed("arrow")
  files <- local_parquet_files(list(data), chunk_size = 100)
  expect_source_of(gpuParquet(files), data, y ~ name + gappy + scale(x))
})

test_devices("forks parse the rows of a wide linear model, and this process factors them", {
  local_forks()
  data <- panel_data(3000)
  # Chunks are narrow, but together they are not. The first lack a column.
  data$cell <- paste0("c", c(sample(5, 1000, TRUE), sample(200, 2000, TRUE)))
  data$gappy[1:400] <- NA
  data$w[7:9] <- 0
  counted <- local_counted_csv(data, 2, chunkBytes = 40000)
  for (call in expression(
    lm(y ~ cell + x),
    lm(flag ~ cell + g * x + offset(z), weights = w),
    lm(count ~ 0 + cell + flag + gappy, subset = x > 1.5)
  )) {
    fits <- both_fits(call, data, counted$csv)
    expect_gte(sum(counted$shares()), 3000)
    expect_as_joined(fits$ours, fits$theirs)
    expect_nothing_left()
  }
  csv <- gpuCsv(local_csv_files(data))
  expect_as_joined(gpuLm(y ~ name:g:flag, csv), lm(y ~ name:g:flag, data))
  expect_input_error(gpuLm(g ~ cell, counted$csv), "response must be one numeric")
})

withr::local_options(gpurs.device = "cpu")

test_that("no fork reads for a card that is demanded and absent", {
  skip_if(gpuInfo()$available, "needs a machine without a GPU")
  local_forks()
  withr::local_options(gpurs.device = "gpu")
  counted <- local_counted_csv(panel_data(600), 3)
  expect_error(gpuLm(y ~ x, counted$csv), class = "gpurs_error_device")
  expect_length(counted$shares(), 0)
})

test_that("no fork lingers once another package has taken over the signal of their end", {
  skip_if_not_installed("callr")
  local_forks()
  csv <- gpuCsv(local_csv_files(panel_data(600), 3))
  gpuLm(y ~ x, csv)
  callr::r(function() NULL)
  children <- function() {
    states <- lapply(Sys.glob("/proc/[0-9]*/stat"), read_words)
    unlist(lapply(states, function(words) if (Sys.getpid() %in% words[3]) words[1]))
  }
  before <- children()
  gpuLm(y ~ x, csv)
  expect_length(setdiff(children(), before), 0)
})

test_that("forks do not send back what lies around the formula", {
  local_forks()
  csv <- gpuCsv(local_csv_files(panel_data(600), 3))
  around <- new.env()
  pool <- new_pool(csv, list(formula = eval(quote(y ~ x), around), env = around))
  withr::defer(pool$close())
  answers <- pool$ask(function(partition) partition$blueprint$terms)
  expect_gt(length(answers), 1L)
  for (terms in answers) {
    expect_true(identical(environment(terms), around))
  }
})

test_that("text without a transform needs more bytes for forks", {
  local_forks()
  files <- local_csv_files(panel_data(600))
  fork_limits$bytes <- file.size(files) / 2
  expect_identical(count_forks(gpuCsv(files)), 0)
  expect_gt(count_forks(gpuCsv(files, identity)), 1)
  fork_limits$bytes <- file.size(files) / 10
  expect_gt(count_forks(gpuCsv(files)), 1)
})

test_that("nThread limits the forks, each of which parses with one thread", {
  local_forks()
  data <- panel_data(600)
  for (threads in 1:2) {
    counted <- local_counted_csv(data, 3, nThread = threads)
    expect_as_joined(gpuLm(y ~ x, counted$csv), lm(y ~ x, data))
    expect_length(counted$shares(), if (threads > 1L) threads else 0L)
  }
  pool <- new_pool(counted$csv, list(formula = y ~ x, env = environment()))
  withr::defer(pool$close())
  expect_equal(pool$ask(function(partition) csv_settings(partition$source)$nThread), list(1, 1))
})

test_that("what a fork cannot do, this process does", {
  local_forks()
  data <- panel_data(600)
  files <- local_csv_files(data, 3)
  home <- Sys.getpid()
  for (mishap in expression(stop("no"), tools::pskill(Sys.getpid(), 9L), Sys.sleep(1000))) {
    csv <- gpuCsv(files, function(d) {
      if (Sys.getpid() != home) {
        eval(mishap)
      }
      d
    })
    expect_as_joined(gpuGlm(count ~ x, poisson, csv), glm(count ~ x, poisson, data))
    expect_nothing_left()
  }
  sampled <- function(d) d[runif(nrow(d)) < 0.5, ]
  expect_equal(
    withr::with_seed(1, coef(gpuLm(y ~ x, gpuCsv(files, sampled)))),
    withr::with_seed(1, coef(lm(y ~ x, sampled(data))))
  )
  data <- panel_data(3000)
  fits <- both_fits(quote(lm(y ~ name:g:flag)), data, gpuCsv(local_csv_files(data, 3)))
  expect_equal(vcov(fits$ours, FALSE, type = "HC0"), sandwich::vcovHC(fits$theirs, "HC0"))
})

test_that("forks refuse what this process refuses, and can be turned off", {
  local_forks()
  counted <- local_counted_csv(panel_data(600), 3)
  files <- counted$csv$files
  withr::with_options(list(gpurs.fork = FALSE), gpuLm(y ~ x, counted$csv))
  expect_length(counted$shares(), 0)
  expect_input_error(gpuLm(y ~ x, gpuCsv(files, \(d) transform(d, x = x - mean(x)))), "`x` depends")
  expect_input_error(gpuLm(y ~ x, gpuCsv(files, function(d) d[none, ])), "part1.csv.*none")
  cat("1,2\n", file = files[3], append = TRUE)
  expect_input_error(gpuBoost(y ~ x, data = gpuCsv(files)), "part3.csv.*line 202")
  expect_nothing_left()
})

test_that("an interrupt leaves no fork, file or connection", {
  local_forks()
  files <- local_csv_files(panel_data(600), 3)
  home <- Sys.getpid()
  connections <- nrow(showConnections())
  for (forks in c(TRUE, FALSE)) {
    withr::local_options(gpurs.fork = forks)
    interrupting <- function(d) {
      if (d$z[1] == last) {
        tools::pskill(home, tools::SIGINT)
        Sys.sleep(60)
      }
      d
    }
    last <- read.csv(files[3])$z[1]
    csv <- gpuCsv(files, interrupting)
    for (fitter in c(gpuGlm, gpuBoost)) {
      ended <- tryCatch(fitter(count ~ scale(x), poisson, csv), interrupt = function(condition) {
        "ended"
      })
      expect_identical(ended, "ended")
      expect_nothing_left()
    }
  }
  expect_identical(nrow(showConnections()), connections)
})

test_that("stored pieces join as their rows would", {
  store <- list2env(list(room = 1500, folder = withr::local_tempdir()))
  parts <- list(
    list(x = 1:2, f = c(NA, NA), m = cbind(a = 1:2, b = 3:4), t = c("a", NA), none = NULL),
    list(
      x = c(0.5, NA),
      f = factor(c("v", "u")),
      m = cbind(a = c(5, 6), b = 7),
      t = c("b", "c"),
      none = NULL
    ),
    list(
      x = c(NA, 7L),
      f = factor(c("w", "v")),
      m = cbind(a = 8:9, b = 0L),
      t = c("", "d"),
      none = NULL
    )
  )
  stored <- lapply(parts, store_values, store = store)
  expect_identical(vapply(stored, function(one) is.null(one$x$file), NA), c(TRUE, FALSE, FALSE))
  expected <- list(
    x = c(1, 2, 0.5, NA, NA, 7),
    f = factor(c(NA, NA, "v", "u", "w", "v")),
    m = do.call(rbind, lapply(parts, `[[`, "m")),
    t = c("a", NA, "b", "c", "", "d"),
    none = NULL
  )
  expect_identical(load_values(stored), expected)
})
