test_that("every operation is timed on each path there is, and the paths agree", {
  times <- gpuBenchmark(available_workloads(), sizes = 200, columns = 4)
  expect_s3_class(times, c("gpuBenchmark", "data.frame"), exact = TRUE)
  expect_identical(times$operation, available_workloads())
  expect_true(all(times$cpu > 0))
  expect_identical(!anyNA(times$gpu), gpuInfo()$available)
  expect_identical(times$operation[is.na(times$base)], c("multinom", "mi"))
  expect_true(all(times$agree[!is.na(times$base) | !is.na(times$gpu)]))
})

test_that("Matrix is loaded only for the sparse product", {
  expect_false(in_new_process(function() {
    gpuBenchmark("dist", 10)
    isNamespaceLoaded("Matrix")
  }))
})

test_that("a slow path is left out at larger sizes", {
  expect_identical(is.na(gpuBenchmark("prod", c(20, 10), limit = 0)$cpu), c(FALSE, TRUE))
})

test_that("the plot finds where the GPU takes the lead for good", {
  withr::local_pdf(NULL)
  times <- data.frame(
    operation = rep(c("crosses", "never", "always", "absent"), each = 3),
    size = c(10, 100, 1000),
    base = c(4, 40, NA),
    cpu = c(1, 10, 100),
    gpu = c(0.5, 20, 50, 200, 200, 200, 0.5, 1, 2, NA, NA, NA)
  )
  class(times) <- c("gpuBenchmark", "data.frame")
  expect_equal(plot(times), c(crosses = sqrt(1e5), never = NA, always = 10, absent = NA))
})

test_that("bad arguments are named", {
  expect_input_error(gpuBenchmark("fft"), "operations")
  expect_input_error(gpuBenchmark("lm", sizes = -1), "sizes")
  expect_input_error(gpuBenchmark(character()), "empty")
})
