# Kernels and calibrations of the tests stay out of the user's own folders. An error of gpurs
# is never made up for by R.
withr::local_envvar(
  R_USER_CACHE_DIR = Sys.getenv("R_USER_CACHE_DIR", tempfile("cache")),
  R_USER_CONFIG_DIR = tempfile("config"),
  GPURS_STOP_ON_BUG = "true",
  .local_envir = teardown_env()
)
withr::local_seed(1, .local_envir = teardown_env())
