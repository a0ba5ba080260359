# The benchmark. It checks each result, then times it: the median of three calls after a warm-up.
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
    c("analyses", "linear", "decompositions", "models", "many", "clustering", "pairs", "sparse")
  } else {
    "cpu"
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

seconds <- function(work) {
  gc()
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
  if (length(flag("only")) && !grepl(flag("only"), job)) {
    return(invisible())
  }
  result <- first <- NULL
  memory <- peak_memory(function() first <<- seconds(function() result <<- work()))
  startup <- gpuLastRun()$seconds[["startup"]]
  if (!isTRUE(check(result))) {
    stop("wrong result: ", job)
  }
  result <- NULL
  time <- if (repeats > 0) median(replicate(repeats, seconds(work))) else first
  run <- gpuLastRun()
  row <- data.frame(
    job,
    device = run$device,
    seconds = time,
    target,
    first,
    startup,
    as.list(run$seconds[-1]),
    peak_gb = memory,
    base = NA,
    base_gb = NA
  )
  if (!is.null(base) && (always_base || length(flag("base")))) {
    row$base_gb <- peak_memory(function() row$base <<- seconds(base))
    if (always_base) {
      row$base <- median(c(row$base, replicate(2, seconds(base))))
    }
    row$base <- row$base / share
  }
  results[[job]] <<- row
  cat(sprintf("%-52s %9.4f s  (%s)\n", job, time, toString(sprintf("%.3f", run$seconds[-1]))))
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
