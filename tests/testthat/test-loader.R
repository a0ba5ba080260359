# The choice of CUDA, with a driver and toolkits that only tell their versions. The table of cards
# is in toolkit.rs.
skip_on_cran()
skip_if(Sys.which("cc") == "" || Sys.info()[["sysname"]] != "Linux", "needs cc on Linux")

build_library <- function(file, code) {
  dir.create(dirname(file), FALSE, TRUE)
  system2("cc", c("-shared -fPIC -w -x c - -o", shQuote(file)), input = code)
}

# Makes a toolkit's folder, and returns it.
fake_toolkit <- function(major, minor, env = parent.frame()) {
  home <- withr::local_tempdir(.local_envir = env)
  versions <- c(cublas = major, cusolver = major - 1, cusparse = 12, nvrtc = major)
  for (name in names(versions)) {
    file <- file.path(home, "lib64", paste0("lib", name, ".so"))
    build_library(
      paste0(file, ".", versions[[name]]),
      c(
        sprintf(
          "int %sGetProperty(int part, int *to) { *to = part ? %d : %d; return 0; }",
          name,
          minor,
          major
        ),
        sprintf("int nvrtcVersion(int *a, int *b) { *a = %d; *b = %d; return 0; }", major, minor)
      )
    )
    file.symlink(paste0(file, ".", versions[[name]]), c(file, paste0(file, ".", major, ".", minor)))
  }
  home
}

# What a process sees that has a driver for CUDA 13, this card, and the toolkits given.
seen_with <- function(capability, home, on_path) {
  driver <- withr::local_tempdir()
  build_library(
    file.path(driver, "libcuda.so.1"),
    c(
      "int cuInit() { return 0; } int cuDeviceGet() { return 0; }",
      "int cuDeviceGetName() { return 0; }",
      "int cuDriverGetVersion(int *to) { *to = 13000; return 0; }",
      "int cuDeviceGetCount(int *to) { *to = 1; return 0; }",
      "int cuDeviceTotalMem_v2(long *to) { *to = 1L << 34; return 0; }",
      sprintf(
        "int cuDeviceGetAttribute(int *to, int a) { *to = a == 75 ? %d : 2 * (a != 76); %s }",
        capability,
        "return 0;"
      )
    )
  )
  file.symlink("libcuda.so.1", file.path(driver, "libcuda.so"))
  path <- paste(driver, file.path(on_path, "lib64"), Sys.getenv("LD_LIBRARY_PATH"), sep = ":")
  in_new_process(
    function() {
      info <- gpuInfo()
      warnings <- 0
      if (!info$available) {
        withCallingHandlers(
          replicate(3, gpuMatrix(diag(300))),
          gpurs_warning_device = function(warning) warnings <<- warnings + 1
        )
      }
      list(versions = unique(info$versions[-1]), reason = info$reason, warnings = warnings)
    },
    env = c(CUDA_HOME = home, LD_LIBRARY_PATH = path, GPURS_DEVICE = "auto")
  )
}

test_that("the libraries that are called are those of CUDA_HOME, if the card can run them", {
  twelve <- fake_toolkit(12, 6)
  thirteen <- fake_toolkit(13, 1)
  expect_identical(seen_with(9, twelve, thirteen)$versions, "12.6")
  expect_identical(seen_with(9, thirteen, twelve)$versions, "13.1")
  expect_identical(seen_with(7, thirteen, twelve)$versions, "12.6")
  expect_identical(seen_with(12, twelve, thirteen)$versions, "13.1")

  seen <- seen_with(3, twelve, thirteen)
  expect_match(seen$reason, "^CUDA [^;]* cannot run on a card of compute capability 3.0[^;]*$")
  expect_identical(seen$warnings, 1)
})

test_that("an old cargo on the path does not hide rustup's", {
  script <- test_path("..", "..", "tools", "build-rust.sh")
  skip_if_not(file.exists(script), "needs the sources")
  home <- withr::local_tempdir()
  versions <- c(system = 63, ".cargo/bin" = 99)
  for (folder in names(versions)) {
    dir.create(file.path(home, folder), recursive = TRUE)
    programs <- file.path(home, folder, c("cargo", "rustc"))
    text <- sprintf("#!/bin/sh\necho cargo 1.%d.0 \"$1\"\n[ \"$1\" != build ]", versions[[folder]])
    lapply(programs, writeLines, text = text)
    Sys.chmod(programs, "755")
  }
  withr::local_envvar(HOME = home, CARGO_HOME = NA)
  withr::local_path(file.path(home, "system"))
  withr::local_dir(file.path(dirname(script), "..", "src"))
  output <- suppressWarnings(system2("sh", c("../tools/build-rust.sh", "none"), TRUE, TRUE))
  expect_identical(output[length(output)], "cargo 1.99.0 build")
})
