# With GPURS_DEVICE=gpu a missing GPU fails the tests rather than skips them.
skip_without_gpu <- function() {
  testthat::skip_if(Sys.getenv("GPURS_DEVICE") != "gpu" && !gpuInfo()$available, "no usable GPU")
}

# One seeded test for each device, in which `device` is its name.
test_devices <- function(description, code, devices = c("cpu", "gpu")) {
  code <- substitute(code)
  for (device in devices) {
    body <- bquote({
      device <- .(device)
      if (device == "gpu") {
        skip_without_gpu()
      }
      withr::local_options(gpurs.device = device)
      withr::local_seed(1)
      .(code)
    })
    eval(
      bquote(testthat::test_that(.(paste(description, "on the", device)), .(body))),
      parent.frame()
    )
  }
}

# Leaves room for `bytes` on the card until the test ends.
local_device_memory <- function(bytes, env = parent.frame()) {
  gc()
  withr::local_options(gpurs.memory = bytes, .local_envir = env)
}

# Calls `code` in a new R process that has gpurs attached.
in_new_process <- function(code, arguments = list(), env = character(), seconds = 300) {
  testthat::skip_if_not_installed("callr")
  environment(code) <- globalenv()
  attached <- function(code, arguments) {
    library(gpurs)
    do.call(code, arguments)
  }
  callr::r(attached, list(code, arguments), env = c(env, callr::rcmd_safe_env()), timeout = seconds)
}

# Caps the calling process, so that `spare` bytes of addresses are left. Pass it to a new process.
leave_only <- function(spare) {
  gc()
  used <- as.double(gsub("\\D", "", grep("^VmSize", readLines("/proc/self/status"), value = TRUE)))
  system2("prlimit", c("--pid", Sys.getpid(), sprintf("--as=%.0f", 1024 * used + spare)))
}
environment(leave_only) <- baseenv()

# The numbers of the rounds of a property test, which GPURS_TEST_ROUNDS multiplies. That is also the
# seed, so a test draws the same whatever has run before it.
local_rounds <- function(usual, frame = parent.frame()) {
  times <- as.integer(Sys.getenv("GPURS_TEST_ROUNDS", "1"))
  withr::local_seed(times, .local_envir = frame)
  seq_len(usual * times)
}
