# A driver and toolkits that only tell their versions.

skip_without_compiler <- function() {
  testthat::skip_on_cran()
  testthat::skip_if(
    Sys.which("cc") == "" || Sys.info()[["sysname"]] != "Linux",
    "needs cc on Linux"
  )
}

build_library <- function(file, code) {
  dir.create(dirname(file), FALSE, TRUE)
  system2("cc", c("-shared -fPIC -w -x c - -o", shQuote(file)), input = code)
}

# Makes a toolkit's folder, and returns it. Its libraries also have the `routines` named.
fake_toolkit <- function(major, minor, routines = character(), env = parent.frame()) {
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
        sprintf("int nvrtcVersion(int *a, int *b) { *a = %d; *b = %d; return 0; }", major, minor),
        sprintf("int %s() { return 0; }", routines)
      )
    )
    file.symlink(paste0(file, ".", versions[[name]]), c(file, paste0(file, ".", major, ".", minor)))
  }
  home
}

# The variables of a process that has a driver for CUDA 13, this card, and the toolkits given. The
# driver runs the C code `starting` when it starts.
fake_cuda <- function(capability, home, on_path = home, starting = "", env = parent.frame()) {
  driver <- withr::local_tempdir(.local_envir = env)
  build_library(
    file.path(driver, "libcuda.so.1"),
    c(
      "#include <stdio.h>\n#include <unistd.h>",
      paste("int cuInit() {", starting, "return 0; } int cuDeviceGet() { return 0; }"),
      "int cuDevicePrimaryCtxRetain() { return 999; }",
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
  # A toolkit has such a stub, for linking against.
  build_library(file.path(driver, "libcuda.so"), "int cuInit() { return 34; }")
  path <- paste(driver, file.path(on_path, "lib64"), Sys.getenv("LD_LIBRARY_PATH"), sep = ":")
  c(CUDA_HOME = home, LD_LIBRARY_PATH = path, GPURS_DEVICE = "auto")
}
