# Fits a fare model to nine synthetic files in the shape of monthly taxi trips, beside fread alone.
#
#   Rscript bench/files.R [ROWS] [FOLDER]
#
# Each file is one block of generated rows written over and over, so the fit to all the files must
# have the coefficients of lm() on that block. Every step runs in a process of its own.
arguments <- commandArgs(TRUE)
rows <- as.double(c(arguments, 92e6)[1])
folder <- tempfile("trips", c(arguments[-1], tempdir())[1])
dir.create(folder)

set.seed(1)
n <- round(rows / 900)
began <- as.POSIXct("2009-01-01", "UTC") + sample(3e6, n, TRUE)
distance <- rexp(n, 1 / 3)
stamp <- function(time) format(time, "%Y-%m-%d %H:%M:%S")
place <- function(centre) signif(centre + rnorm(n, sd = 0.03), 15)
block <- data.frame(
  vendor = sample(c("CMT", "DDS", "VTS"), n, TRUE),
  pickup_time = stamp(began),
  dropoff_time = stamp(began + 200 * distance),
  passengers = sample(6, n, TRUE),
  distance = signif(distance, 15),
  pickup_lon = place(-74),
  pickup_lat = place(40.7),
  rate_code = sample(4, n, TRUE),
  dropoff_lon = place(-74),
  dropoff_lat = place(40.7),
  payment = sample(c("Cash", "Credit", "No Charge"), n, TRUE),
  fare = signif((2.5 + 2.4 * distance + rnorm(n)) * ifelse(runif(n) < 0.001, 100, 1), 15),
  surcharge = sample(c(0, 0.5, 1), n, TRUE),
  tax = 0.5,
  tip = round(rexp(n) * (rlogis(n) < distance / 3 - 1), 2),
  tolls = 4.15 * (runif(n) < 0.05),
  total = signif(2.5 + 2.6 * distance, 15)
)
body <- file.path(folder, "block")
data.table::fwrite(block, body, col.names = FALSE)
write_files <- function(label, copies) {
  files <- file.path(folder, paste0(label, 1:9, ".csv"))
  parallel::mclapply(1:9, mc.cores = parallel::detectCores(), function(k) {
    writeLines(paste(if (k %% 2) names(block) else toupper(names(block)), collapse = ","), files[k])
    file.append(files[k], rep(body, copies))
  })
  files
}
all <- write_files("all", 100)
tenth <- write_files("tenth", 10)

tidy <- function(trips) {
  names(trips) <- tolower(names(trips))
  used <- trips[c(
    "fare",
    "tip",
    "distance",
    "passengers",
    "surcharge",
    "tolls",
    "vendor",
    "payment"
  )]
  list2DF(lapply(used, `[`, which(trips$fare > 0 & trips$fare < 100)))
}
fare <- fare ~ distance + passengers + surcharge + tolls + vendor + payment
tipped <- update(fare, tip > 0 ~ .)

# Memory is the sum of the peaks of the process and its workers, which are started beforehand.
timed <- function(job, work, files, expected = NULL, workers = 0) {
  found <- callr::r(
    function(work, files, shared, workers) {
      library(gpurs)
      list2env(shared, globalenv())
      processes <- Sys.getpid()
      if (workers > 0) {
        cluster <- parallelly::makeClusterPSOCK(workers)
        future::plan(future::cluster, workers = cluster)
        options(gpurs.threads = ceiling(parallel::detectCores() / workers))
        processes <- c(processes, unlist(parallel::clusterCall(cluster, Sys.getpid)))
      }
      seconds <- system.time(value <- work(files))[["elapsed"]]
      peaks <- grep(
        "^VmHWM",
        unlist(lapply(sprintf("/proc/%d/status", processes), readLines)),
        value = TRUE
      )
      list(
        value = value,
        seconds = seconds,
        gb = sum(as.double(gsub("\\D", "", peaks))) * 1024 / 1e9
      )
    },
    list(work, files, mget(c("tidy", "fare", "tipped"), globalenv()), workers)
  )
  stopifnot(all.equal(found$value, expected, tolerance = 1e-6))
  cat(sprintf("%-28s %7.2f s %6.2f GB\n", job, found$seconds, found$gb))
}
cat(sprintf("%.0f rows, %.1f GB\n", 900 * n, sum(file.size(all)) / 1e9))
read <- function(files) {
  for (file in files) {
    data.table::fread(file, nThread = parallel::detectCores(), showProgress = FALSE)
  }
}
linear <- function(files) coef(gpuLm(fare, gpuCsv(files, tidy)))
logistic <- function(files) coef(gpuGlm(tipped, binomial, gpuCsv(files, tidy)))
expected <- list(coef(lm(fare, tidy(block))), coef(glm(tipped, binomial, tidy(block))))
timed("fread alone", read, all)
timed("gpuLm", linear, all, expected[[1]])
timed("gpuLm, a tenth of the rows", linear, tenth, expected[[1]])
timed("gpuGlm, logistic", logistic, all, expected[[2]])
timed("gpuLm, three workers", linear, all, expected[[1]], 3)
timed("gpuGlm, three workers", logistic, all, expected[[2]], 3)
unlink(folder, recursive = TRUE)
