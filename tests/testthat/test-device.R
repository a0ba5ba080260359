test_that("the package loads silently, and small work starts nothing", {
  seen <- in_new_process(
    function() {
      before <- gpuLastRun()
      gpuSolve(diag(10))
      maps <- if (file.exists("/proc/self/maps")) readLines("/proc/self/maps")
      list(before, gpuLastRun()$device, any(grepl("libcuda", maps)))
    },
    env = c(GPURS_DEVICE = "auto")
  )
  expect_identical(seen, list(NULL, "cpu", FALSE))
  output <- system2(
    file.path(R.home("bin"), "Rscript"),
    c("-e", shQuote("message(0); library(gpurs); message(1)")),
    stdout = TRUE,
    stderr = TRUE
  )
  # R itself may have something to say as it starts.
  expect_identical(output[cumsum(output == "0") > 0], c("0", "1"))
})

test_that("without a visible card, auto uses the CPU and gpu says why not", {
  seen <- in_new_process(
    function() {
      product <- as.matrix(crossprod(gpuMatrix(matrix(1, 300, 300))))
      options(gpurs.device = "gpu")
      list(gpuInfo(), product[1], tryCatch(gpuCrossprod(1), error = identity))
    },
    env = c(GPURS_DEVICE = "auto", CUDA_VISIBLE_DEVICES = "")
  )
  expect_false(seen[[1]]$available)
  expect_output(print(seen[[1]]), "No usable GPU: .*driver")
  expect_identical(seen[[2]], 300)
  expect_s3_class(seen[[3]], c("gpurs_error_device", "gpurs_error"))
  expect_identical(conditionMessage(seen[[3]]), seen[[1]]$reason)
})

test_devices("the last run is described", {
  gpuCrossprod(volcano)
  run <- gpuLastRun()
  expect_identical(run$device, device)
  expect_named(run$seconds, c("startup", "upload", "compute", "download"))
  expect_identical(run$seconds[["upload"]] > 0, device == "gpu")
  expect_output(print(run), paste("Ran on the", toupper(device)))
})

test_devices(
  "large work moves to the GPU, and a loop does once it has paid for the start",
  devices = "gpu",
  {
    devices <- in_new_process(
      function() {
        x <- matrix(rnorm(3000 * 100), 3000)
        vapply(
          1:200,
          function(step) {
            gpuDist(x, "canberra")
            gpuLastRun()$device
          },
          ""
        )
      },
      env = c(GPURS_DEVICE = "auto", GPURS_THREADS = "4")
    )
    expect_identical(rle(devices)$values, c("cpu", "gpu"))
  }
)

test_that("options beat environment variables, and bad values are named", {
  withr::local_envvar(GPURS_THREADS = "3", GPURS_DEVICE = "cpu")
  expect_identical(gpuInfo()$threads, 3L)
  expect_identical(withr::with_options(list(gpurs.threads = 1), gpuInfo()$threads), 1L)
  bad <- list(
    gpurs.device = "tpu",
    gpurs.float64 = "half",
    gpurs.float64 = TRUE,
    gpurs.threads = 0,
    gpurs.threads = 1.5,
    gpurs.memory = "lots",
    gpurs.memory = 1:2
  )
  for (k in seq_along(bad)) {
    expect_input_error(withr::with_options(bad[k], gpuCrossprod(1)), names(bad)[k])
  }
  expect_input_error(withr::with_envvar(c(GPURS_MEMORY = "-1"), gpuCrossprod(1)), "GPURS_MEMORY")
})

test_that("cards are chosen by number", {
  expect_identical(chooseGpu(0), 0L)
  expect_identical(getGpuId(), 0L)
  expect_error(chooseGpu(99), "99", class = "gpurs_error_device")
  expect_input_error(chooseGpu(-1), "deviceId")
})

test_devices("the number of threads does not change the bits", {
  x <- gaussian_matrix(20000, 12)
  y <- rpois(20000, 2)
  results <- function() list(c(gpuDist(x[1:500, ])), gpuGlm.fit(x, y, family = poisson())[1:6])
  expect_identical(
    withr::with_options(list(gpurs.threads = 1), results()),
    withr::with_options(list(gpurs.threads = 2), results())
  )
})

test_that("OMP_THREAD_LIMIT bounds the default number of threads", {
  withr::local_envvar(OMP_THREAD_LIMIT = "1", GPURS_THREADS = "")
  expect_identical(gpuInfo()$threads, 1L)
})
