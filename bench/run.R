# The benchmark. It checks each result, then times it: the median of three calls after a warm-up, or
# of 51 in a row if they take under 10 ms.
#
#   Rscript bench/run.R [GROUP...] [--only=PATTERN] [--base] [--peers] [--out=FILE]
#
# The groups are the files in bench/groups. --base adds base R's times, which take minutes, and
# --peers adds CuPy's and PyTorch's.
library(gpurs)
options(width = 200)
arguments <- commandArgs(TRUE)
flag <- function(name) {
  sub("^[^=]*=", "", grep(paste0("^--", name, "(=|$)"), arguments, value = TRUE))
}
groups <- grep("^--", arguments, value = TRUE, invert = TRUE)
if (!length(groups)) {
  groups <- if (gpuInfo()$available) {
    c("analyses", "linear", "decompositions", "models", "many", "clustering", "pairs", "sparse") |>
      c("emulation", "first", "trees", "packages", "mixed", "cox", "cells", "scripts")
  } else {
    c("cpu", "mixed", "cox", "cells", "scripts")
  }
}

# Standard normal values. Drawing billions would take longer than the benchmark, so they repeat,
# with a prime period that keeps rows and columns distinct.
set.seed(1)
pool <- rnorm(10000019)
normal <- function(rows, cols = 1) {
  x <- rep_len(c(pool[-seq_len(start <- sample(1e6, 1))], pool[seq_len(start)]), rows * cols)
  dim(x) <- c(rows, cols)
  x
}

seconds <- function(work, collect = TRUE) {
  if (collect) {
    gc()
  }
  began <- Sys.time()
  work()
  as.double(Sys.time() - began, units = "secs")
}

# The most resident memory that `work` adds, in GB.
peak_memory <- function(work) {
  status <- function(field) {
    as.double(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
  }
  gc()
  cat("5", file = "/proc/self/clear_refs")
  before <- status("^VmRSS")
  work()
  (status("^VmHWM") - before) * 1024 / 1e9
}

agrees <- function(ours, theirs, tolerance = 1e-8) {
  isTRUE(all.equal(ours, theirs, tolerance = tolerance, check.attributes = FALSE))
}

results <- list()

is_wanted <- function(job) !length(flag("only")) || grepl(flag("only"), job)

# Adds a row to the table, with NA in the columns that are not given.
record <- function(job, values) {
  columns <- c("device", "seconds", "target", "first", "startup", "upload", "compute", "download")
  more <- c("emulated", "peak_gb", "card_gb", "base", "base_gb")
  row <- as.list(stats::setNames(nm = c(columns, more)))
  row[] <- NA
  row[names(values)] <- values
  results[[job]] <<- data.frame(job, row)
  stages <- toString(sprintf("%.3f", unlist(row[c("upload", "compute", "download")])))
  cat(sprintf("%-52s %9.4f s  (%s)\n", job, row$seconds, stages))
}

# `check` is given the result. `base` is timed if --base was given or `always_base` is set. It may
# do only a `share` of a loop, and its time is then scaled up.
measure <- function(
  job,
  work,
  check,
  base = NULL,
  target = NA,
  repeats = 3,
  always_base = FALSE,
  share = 1
) {
  if (!is_wanted(job)) {
    return(invisible())
  }
  result <- first <- NULL
  gpurs:::native_take_most_held()
  memory <- peak_memory(function() first <<- seconds(function() result <<- work()))
  on_card <- gpurs:::native_take_most_held() / 1e9
  startup <- gpuLastRun()$seconds[["startup"]]
  if (!isTRUE(check(result))) {
    stop("wrong result: ", job)
  }
  result <- NULL
  time <- if (repeats > 0) median(replicate(repeats, seconds(work))) else first
  if (repeats > 0 && time < 0.01 && !always_base) {
    time <- median(replicate(51, seconds(work, collect = FALSE)))
  }
  run <- gpuLastRun()
  row <- c(
    run[c("device", "emulated")],
    as.list(run$seconds[-1]),
    list(seconds = time, target = target, first = first, startup = startup),
    list(peak_gb = memory, card_gb = on_card)
  )
  if (!is.null(base) && (always_base || length(flag("base")))) {
    row$base_gb <- peak_memory(function() row$base <<- seconds(base))
    if (always_base) {
      row$base <- median(c(row$base, replicate(2, seconds(base))))
    }
    row$base <- row$base / share
  }
  record(job, row)
}

# `ours` is to be `times` as fast as `theirs`, which is also the check, or to take `target` seconds.
beside <- function(job, ours, theirs, times = NA, target = NA, part = identity, tolerance = 1e-7) {
  if (is_wanted(job)) {
    expected <- base <- NULL
    memory <- peak_memory(function() base <<- seconds(function() expected <<- part(theirs())))
    check <- function(found) agrees(part(found), expected, tolerance)
    measure(job, ours, check, target = if (is.na(times)) target else base / times)
    results[[job]][c("base", "base_gb")] <<- list(base, memory)
  }
}

for (group in groups) {
  options(gpurs.device = if (group == "cpu") "cpu" else "gpu")
  source(file.path("bench/groups", paste0(group, ".R")), local = new.env())
}

table <- do.call(rbind, results)
table$met <- ifelse(is.na(table$target), "", ifelse(table$seconds <= table$target, "yes", "MISSED"))
if (length(flag("peers"))) {
  peers <- read.csv(text = system2("python3", "bench/peers.py", stdout = TRUE, input = table$job))
  table <- cbind(table, peers[match(table$job, peers$job), -1])
}
print(gpuInfo())
print(format(table, digits = 1, nsmall = 3, scientific = FALSE), row.names = FALSE, right = FALSE)
if (length(flag("out"))) {
  write.csv(table, flag("out"), row.names = FALSE)
}
