skip_if_not_installed("future")
skip_on_cran()

test_devices("workers fit their own files, and parse them once", {
  local_workers()
  data <- transform(iris, Species = as.character(Species), long = Sepal.Length > 6)
  counted <- local_counted_csv(data, 3)
  files <- counted$csv$files
  power <- 2
  bent <- function(x) x^power
  formula <- Sepal.Width ~ Species * bent(Petal.Width)
  expect_as_joined(gpuLm(formula, gpuCsv(files)), lm(formula, data))
  expect_as_joined(gpuLm(Sepal.Width ~ ., gpuCsv(files)), lm(Sepal.Width ~ ., data))
  expect_as_joined(gpuGlm(formula, Gamma, counted$csv), glm(formula, Gamma, data))
  expect_identical(sort(counted$shares()), c(50, 100))

  cat("1,oops,1,1,\"a\",TRUE\n", file = files[3], append = TRUE)
  expect_input_error(gpuLm(formula, gpuCsv(files)), "part3.csv.*line 52")
})

test_devices("under every plan, workers share one file and a glm parses each row once", {
  withr::local_options(parallelly.fork.enable = TRUE)
  data <- panel_data(1200)
  data$name <- paste0("\"", data$firm, "\",\n1,2,\n")
  formula <- count ~ g + x + offset(log(w))
  expected <- glm(formula, poisson, data)
  # A forked child cannot use the card.
  for (plan in c("multisession", if (device == "cpu" && .Platform$OS.type == "unix") "multicore")) {
    local_workers(plan)
    counted <- local_counted_csv(data, 1, nThread = 1)
    fit <- gpuGlm(formula, poisson, counted$csv)
    expect_as_joined(fit, expected)
    shares <- counted$shares()
    expect_identical(sum(shares), 1200)
    expect_equal(shares, c(600, 600), tolerance = 0.1)
    expect_equal(drop1(fit), drop1(expected))
    skip_if_not_installed("sandwich")
    expect_equal(vcov(fit, cluster = ~ name + year), sandwich::vcovCL(expected, ~ name + year))
    expect_equal(vcov(fit, type = "HC3"), sandwich::vcovHC(expected))
  }
})

test_that("workers have this process's options", {
  local_workers()
  withr::local_options(gpurs.device = "cpu", gpurs.float64 = "native", OutDec = ",")
  withr::local_envvar(GPURS_THREADS = "1")
  files <- gpuCsv(local_csv_files(warpbreaks, 2))
  checked_term <- function(x) {
    stopifnot(
      identical(getOption("gpurs.float64"), "native"),
      identical(getOption("gpurs.threads", Sys.getenv("GPURS_THREADS")), "1")
    )
    paste(x == "A", 0.5)
  }
  formula <- breaks ~ checked_term(wool)
  expect_equal(coef(gpuLm(formula, files)), coef(lm(formula, warpbreaks)))
})

test_that("a worker that cannot see this process's folder returns its chunks", {
  withr::local_options(gpurs.device = "cpu")
  model <- new_blueprint(quote(f()), list2env(list(formula = breaks ~ wool)), environment())
  share <- new_partition(as_source(chunks_of(warpbreaks, 20)), model, file.path(tempfile(), "1"))
  share$hands_over <- TRUE
  parts <- store_partition(share, NULL)$total$parts
  expect_identical(unlist(lapply(parts, function(part) part$given$y$value)), warpbreaks$breaks)
  expect_false(dir.exists(share$folder))
})

test_that("a shared file may be compressed, and its lines and spellings are those of the whole", {
  withr::local_options(gpurs.device = "cpu")
  local_workers()
  data <- panel_data(300)
  lines <- readLines(local_csv_files(data))
  file <- withr::local_tempfile(fileext = ".csv.gz")
  withr::with_connection(list(zipped = gzfile(file, "w")), writeLines(lines, zipped))
  expect_as_joined(gpuLm(y ~ x + flag, gpuCsv(file, chunkBytes = 900)), lm(y ~ x + flag, data))

  # Excerpts of one record go to the two workers in turn.
  spelt <- local_text_files(paste(c("y,f", paste0(1:24, c(",TRUE", ",false"))), collapse = "/"))
  expect_equal(coef(gpuLm(y ~ f, gpuCsv(spelt, chunkBytes = 1)))[2], c(fTRUE = -1))
  writeLines(replace(lines, 250, "1,2"), file)
  expect_input_error(gpuLm(y ~ x, gpuCsv(file, chunkBytes = 900)), "line 250 ")
})

test_that("every excerpt has one owner, and the shares are even", {
  for (trial in 1:20) {
    sizes <- round(10^runif(sample(6, 1), 5, 6))
    files <- file.path(withr::local_tempdir(), seq_along(sizes))
    Map(writeBin, lapply(sizes, raw), files)
    workers <- sample(2:7, 1)
    # A row for each slot of each file.
    owned <- sapply(divide_source(gpuCsv(files), workers), function(csv) {
      own <- matrix(FALSE, slots_per_worker * workers, length(files))
      own[, match(csv$files, normalizePath(files))] <- sapply(csv$turns, function(turns) {
        rep_len(turns$slots %or% TRUE, nrow(own))
      })
      c(own)
    })
    expect_true(all(rowSums(owned) == 1))
    loads <- colSums(owned * rep(sizes, each = slots_per_worker * workers))
    expect_lt(max(loads) / mean(loads), 1.3)
  }
})

test_that("a lost worker is an error, never a fit on part of the data", {
  skip_on_os("windows")
  local_workers()
  die <- function(chunk) {
    if (chunk$Species[1] == "virginica") {
      tools::pskill(Sys.getpid(), tools::SIGKILL)
    }
    chunk
  }
  csv <- gpuCsv(local_csv_files(iris, 3), die)
  expect_error(gpuLm(Sepal.Width ~ Species, csv), "worker was lost", class = "gpurs_error_device")
})

test_that("workers leave no files, whether the fit ends well or not", {
  withr::local_options(gpurs.device = "cpu", parallelly.fork.enable = TRUE)
  withr::defer(store_limits$host <- NULL)
  store_limits$host <- 0
  files <- local_csv_files(warpbreaks, 2)
  left <- function() dir(tempdir(), "^gpurs")
  local_workers("multicore")
  expect_true(gpuGlm(breaks ~ tension, poisson, gpuCsv(files, nThread = 1))$converged)
  expect_length(left(), 0)

  local_workers()
  on_workers <- function(code) {
    start <- function(k) future::future(code, substitute = FALSE, globals = FALSE)
    unlist(future::value(lapply(1:2, start)))
  }
  on_workers(quote(assign("host", 0, asNamespace("gpurs")$store_limits)))
  expect_input_error(gpuGlm(-breaks ~ tension, poisson, gpuCsv(files)), "negative")
  cat("1,2\n", file = files[2], append = TRUE)
  expect_input_error(gpuGlm(breaks ~ tension, poisson, gpuCsv(files)), "line 29")
  expect_length(on_workers(quote(dir(tempdir(), "^gpurs"))), 0)
})
