# Kernels and calibrations of the tests stay out of the user's own folders.
withr::local_envvar(
  R_USER_CACHE_DIR = Sys.getenv("R_USER_CACHE_DIR", tempfile("cache")),
  R_USER_CONFIG_DIR = tempfile("config"),
  .local_envir = teardown_env()
)
