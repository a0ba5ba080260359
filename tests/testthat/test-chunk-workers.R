skip_if_not_installed("future")
skip_on_cran()

test_devices("workers fit their own files, and parse them once", {
  local_workers()
  data <- transform(iris, Species = as.character(Species), long = Sepal.Length > 6)
  files <- local_csv_files(data, 3)
  log <- withr::local_tempdir()
  note <- function(chunk) {
    cat(nrow(chunk), "\n", file = file.path(log, Sys.getpid()), append = TRUE)
    chunk
  }
  power <- 2
  bent <- function(x) x^power
  formula <- Sepal.Width ~ Species * bent(Petal.Width)
  expect_as_joined(gpuLm(formula, gpuCsv(files)), lm(formula, data))
  expect_as_joined(gpuLm(Sepal.Width ~ ., gpuCsv(files)), lm(Sepal.Width ~ ., data))
  expect_as_joined(gpuGlm(formula, Gamma, gpuCsv(files, note)), glm(formula, Gamma, data))
  read <- vapply(
    setdiff(dir(log), Sys.getpid()),
    function(id) sum(scan(file.path(log, id), quiet = TRUE)),
    1
  )
  expect_identical(sort(unname(read)), c(50, 100))

  cat("1,oops,1,1,\"a\",TRUE\n", file = files[3], append = TRUE)
  expect_input_error(gpuLm(formula, gpuCsv(files)), "part3.csv.*line 52")
})

test_that("workers that keep nothing between steps give the same fit", {
  withr::local_options(gpurs.device = "cpu", parallelly.fork.enable = TRUE)
  local_workers("multicore")
  formula <- breaks ~ factor(tension)
  csv <- gpuCsv(local_csv_files(warpbreaks, 2), nThread = 1)
  expect_as_joined(
    gpuGlm(formula, poisson, csv),
    glm(formula, poisson, transform(warpbreaks, tension = as.character(tension)))
  )
})

test_that("a lost worker is an error, never a fit on part of the data", {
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
