# Faults of the machine. Each must end in the right answer or a classed error, and the next call
# must work. Interrupts, forks and failed allocations are in test-conditions.R.
skip_on_cran()

# The environment of a process in which the dynamic loader refuses files of this name.
without_library <- function(name, env = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = env)
  writeLines(
    c(
      "#define _GNU_SOURCE",
      "#include <dlfcn.h>",
      "#include <stdlib.h>",
      "#include <string.h>",
      "void *dlopen(const char *file, int flags) {",
      "  void *(*next)(const char *, int) = dlsym(RTLD_NEXT, \"dlopen\");",
      "  return next(file && strstr(file, getenv(\"HIDDEN\")) ? \"/absent\" : file, flags);",
      "}"
    ),
    file.path(folder, "hide.c")
  )
  testthat::skip_if(Sys.which("cc") == "", "no C compiler")
  system2(
    "cc",
    c(
      "-shared",
      "-fPIC",
      shQuote(file.path(folder, "hide.c")),
      "-ldl",
      "-o",
      shQuote(file.path(folder, "hide.so"))
    )
  )
  c(LD_PRELOAD = file.path(folder, "hide.so"), HIDDEN = name, R_USER_CACHE_DIR = folder)
}

test_devices("a missing CUDA library is named, and auto does without it", devices = "gpu", {
  for (library in c("cuBLAS", "cuSOLVER", "NVRTC")) {
    seen <- in_new_process(
      function() {
        work <- function() sum(as.matrix(solve(gpuMatrix(diag(2, 300)))))
        options(gpurs.device = "gpu")
        refusal <- tryCatch(work(), gpurs_error_device = conditionMessage)
        options(gpurs.device = "auto")
        list(work(), refusal, gpuInfo()$reason)
      },
      env = without_library(paste0("lib", tolower(library)))
    )
    expect_identical(seen[[1]], 150)
    expect_match(unlist(seen[2:3]), paste(library, "was not found"))
  }
})

test_devices("the kernel cache is filled, shared, repaired and optional", devices = "gpu", {
  folder <- withr::local_tempdir()
  work <- function() {
    options(gpurs.device = "gpu")
    c(gpurs::gpuDist(datasets::cars))
  }
  expected <- c(dist(cars))
  withr::local_envvar(R_USER_CACHE_DIR = folder)
  for (process in replicate(2, callr::r_bg(work))) {
    process$wait()
    expect_identical(process$get_result(), expected)
  }
  files <- dir(folder, recursive = TRUE, full.names = TRUE)
  expect_match(files, "cubin$")
  sound <- readBin(files[1], "raw", 1e7)
  writeBin(sound[1:500], files[1])
  expect_identical(in_new_process(work), expected)
  expect_identical(file.size(files[1]), as.double(length(sound)))
  expect_identical(in_new_process(work, env = c(R_USER_CACHE_DIR = files[1])), expected)
})

test_devices("under auto, a device fault gives the CPU's answer and one warning", devices = "gpu", {
  x <- gpuMatrix(gaussian_matrix(300, 300))
  y <- rpois(300, 3)
  tall <- x[, 1:5]
  withr::local_options(gpurs.device = "auto")
  withr::defer(native_fail_allocation(0, FALSE))
  for (work in list(function() as.matrix(solve(x)), function() {
    gpuGlm.fit(tall, y, family = poisson())$coefficients
  })) {
    expected <- work()
    for (nth in c(1, 4)) {
      native_fail_allocation(nth, TRUE)
      warnings <- capture_warnings(result <- work())
      expect_equal(result, expected)
      expect_match(warnings, "The CPU was used instead")
      expect_length(warnings, 1)
      expect_identical(gpuLastRun()$device, "cpu")
    }
    expect_identical(work(), expected)
  }
})

test_devices(
  "a card that another process has filled is used as far as it can be",
  devices = "gpu",
  {
    skip_if(
      Sys.getenv("GPURS_TEST_FILL") == "",
      "set GPURS_TEST_FILL=1 to let a test fill the card"
    )
    x <- gaussian_matrix(12000, 4)
    expected <- gpuDistClust(x)$height
    hog <- callr::r_session$new()
    withr::defer(hog$close())
    hog$run(function() {
      library(gpurs)
      options(gpurs.device = "gpu")
      for (side in c(8192, 2048)) {
        block <- gpuMatrix(matrix(0, side, side))
        while (!is.null(more <- tryCatch(block + 1, gpurs_error_memory = function(error) NULL))) {
          assign("held", c(get0("held", globalenv()), more), globalenv())
        }
      }
    })
    seen <- in_new_process(
      function(x) {
        options(gpurs.device = "gpu")
        refusal <- tryCatch(gpuDistClust(x, clustmethod = "median"), error = class)
        options(gpurs.device = "auto")
        list(refusal, gpuDistClust(gpuMatrix(cbind(x, 0, 0)))$height)
      },
      list(x)
    )
    expect_identical(seen[[1]][1:2], c("gpurs_error_memory", "gpurs_error"))
    expect_identical(seen[[2]], expected)
    hog$close()
    expect_identical(gpuDistClust(x)$height, expected)
  }
)

test_that("a cap on host memory gives a memory error, and the next call works", {
  skip_if(Sys.which("prlimit") == "", "no prlimit")
  seen <- in_new_process(
    function(leave_only) {
      x <- matrix(rnorm(3e4 * 2), 3e4)
      gpuDistClust(x[1:500, ])
      leave_only(5e8)
      medians <- function(x) gpuDistClust(x, clustmethod = "median")
      work <- list(gpuDist, medians, gpuTcrossprod, function(x) gpuCor(t(x)))
      c(
        vapply(
          work,
          function(f) tryCatch(class(f(x)), error = function(error) class(error)[1]),
          ""
        ),
        gpuDist(1:2)
      )
    },
    list(leave_only),
    env = c(GPURS_DEVICE = "cpu")
  )
  expect_identical(seen, c(rep("gpurs_error_memory", 4), "1"))
})
