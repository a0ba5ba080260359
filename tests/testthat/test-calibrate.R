local_calibration_folder <- function(
  folder = withr::local_tempdir(.local_envir = env),
  env = parent.frame()
) {
  withr::local_envvar(R_USER_CONFIG_DIR = folder, .local_envir = env)
  withr::defer(native_forget_calibration(), env)
  native_forget_calibration()
}

is_calibrated <- function() {
  native_forget_calibration()
  testthat::expect_identical(gpuCrossprod(1:3), matrix(14))
  gpuLastRun()$calibrated
}

test_that("a calibration is stored, and a later session uses it", {
  local_calibration_folder()
  withr::local_seed(1)
  seed <- .Random.seed
  expect_false(is_calibrated())
  timings <- suppressMessages(gpuCalibrate(0.5))
  expect_identical(.Random.seed, seed)
  expect_true(all(timings$seconds > 0 & timings$predicted > 0))
  expect_true(startsWith(attr(timings, "file"), tools::R_user_dir("gpurs", "config")))
  expect_true(is_calibrated())
  expect_true(in_new_process(function() {
    gpuInfo()
    gpuCrossprod(1)
    gpuLastRun()$calibrated
  }))
})

test_that("a stale or damaged calibration is ignored", {
  local_calibration_folder()
  file <- attr(suppressMessages(gpuCalibrate(0.01)), "file")
  sound <- readRDS(file)
  changes <- list(
    list(version = 99L),
    list(machine = c(card = "another")),
    list(corrections = list(`Product cpu` = c(-1, 1, 1, 1, 1, 1))),
    list(corrections = list(`Product cpu` = "text")),
    list(corrections = 1)
  )
  for (change in changes) {
    saveRDS(utils::modifyList(sound, change), file)
    expect_false(is_calibrated())
  }
  writeLines("not a calibration", file)
  expect_silent(expect_false(is_calibrated()))
})

test_that("a calibration in the first format changes the predictions that it covers", {
  local_calibration_folder()
  machine <- describe_machine(c(gpuInfo()$devices$name, "")[1])
  predicted <- function() {
    native_forget_calibration()
    vapply(
      c(gpuCrossprod, gpuDist),
      function(f) list(f(volcano), gpuLastRun())[[2]]$predicted[["cpu"]],
      1
    )
  }
  before <- predicted()
  dir.create(dirname(calibration_file(machine)), recursive = TRUE)
  saveRDS(
    list(version = 1L, machine = machine, corrections = list(`Product cpu` = rep(3, 6))),
    calibration_file(machine)
  )
  expect_equal(predicted() / before, c(3, 1))
})

test_that("every operation finds its corrections in a file of the first release", {
  local_calibration_folder()
  withr::local_options(gpurs.device = "cpu")
  stored <- readRDS(test_path("fixtures", "calibration-version-1.rds"))
  stored$machine <- describe_machine(c(gpuInfo()$devices$name, "")[1])
  dir.create(dirname(calibration_file(stored$machine)), recursive = TRUE)
  saveRDS(stored, calibration_file(stored$machine))
  found <- character()
  for (name in available_workloads()) {
    make_workload(name, 100, 4)$ours()
    run <- native_last_run()
    found <- union(found, key <- paste(run$operation, "cpu"))
    expect_equal(run$predicted[1] / sum(run$terms * stored$corrections[[key]] %or% 1), 1)
  }
  expect_setequal(
    setdiff(found, "Cov cpu"),
    setdiff(names(stored$corrections), if (!requireNamespace("Matrix")) "Sparse cpu")
  )
})

test_that("a calibration that cannot be stored lasts for the session", {
  local_calibration_folder(withr::local_tempfile(lines = "a file, not a folder"))
  expect_warning(timings <- suppressMessages(gpuCalibrate(0.01)), "this session only")
  expect_identical(attr(timings, "file"), NA_character_)
  expect_true(is_calibrated())
  expect_input_error(gpuCalibrate(-1), "seconds")
})

test_that("corrections are recovered from timings", {
  withr::local_seed(1)
  truth <- c(3, 0.2, 1, 8, 0.5, 2)
  timings <- replicate(100, simplify = FALSE, {
    terms <- exp(rnorm(6, sd = 3))
    list(terms = terms, seconds = sum(terms * truth))
  })
  expect_equal(fit_corrections(timings), truth, tolerance = 0.02)
})
