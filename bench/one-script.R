# Runs a script as its user would, and saves the seconds of its analysis, its peak memory and its
# `result`.
#
#   Rscript bench/one-script.R SCRIPT plain|gpurs RESULT [SAMPLES]
#
# SAMPLES is a file for Rprof().
local({
  arguments <- commandArgs(TRUE)
  if (arguments[2] == "gpurs") {
    library(gpurs)
    useGpu()
  }
  run <- function(code) {
    writeLines(code, file <- tempfile(fileext = ".R"))
    source(file)
  }
  lines <- readLines(arguments[1])
  is_analysis <- seq_along(lines) > match("# --- analysis ---", lines)
  run(lines[!is_analysis])
  # Forks count too, for the pages that are theirs alone.
  totals <- tempfile()
  system2("bench/fork-memory.sh", c(Sys.getpid(), totals), FALSE, FALSE, wait = FALSE)
  Rprof(if (length(arguments) > 3) arguments[4], interval = 0.01, gc.profiling = TRUE)
  seconds <- system.time(run(lines[is_analysis]))[["elapsed"]]
  Rprof(NULL)
  peak <- as.double(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)))
  gb <- c(peak, max(peak, scan(totals, quiet = TRUE))) * 1024 / 1e9
  saveRDS(list(seconds = seconds, own_gb = gb[1], gb = gb[2], result = result), arguments[3])
})
