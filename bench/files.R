# Fits fare models to nine synthetic files in the shape of monthly taxi trips, beside fread alone.
# With arrow, the same trips are fitted from Parquet files.
# Smaller jobs follow: workers on one file, a million clusters, and a wide file.
#
#   Rscript bench/files.R [ROWS] [FOLDER] [PATTERN]
#
# Each file is one block of generated rows written over and over, so the fit to all the files must
# have the coefficients of lm() on that block. Every job whose name has the pattern runs, in a
# process of its own.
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
write_files <- function(label, copies, count) {
  files <- file.path(folder, paste0(label, seq_len(count), ".csv"))
  parallel::mclapply(seq_len(count), mc.cores = parallel::detectCores(), function(k) {
    writeLines(paste(if (k %% 2) names(block) else toupper(names(block)), collapse = ","), files[k])
    file.append(files[k], rep(body, copies))
  })
  files
}
all <- write_files("all", 100, 9)
one <- write_files("one", 100, 1)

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
with_zone <- function(trips) transform(trips, zone = sprintf("%.1f %.1f", pickup_lat, pickup_lon))
with_place <- function(trips) {
  names(trips) <- tolower(names(trips))
  trips$place <- as.character(0:249)[floor(trips$pickup_lat * 1e5) %% 250 + 1]
  trips[c("fare", "distance", "place")]
}
fare <- fare ~ distance + passengers + surcharge + tolls + vendor + payment
tipped <- update(fare, tip > 0 ~ .)
priced <- function(trips) {
  names(trips) <- tolower(names(trips))
  used <- trips[setdiff(names(trips), c("dropoff_time", "tax", "tip", "total"))]
  list2DF(lapply(used, `[`, which(trips$fare > 0 & trips$fare < 100)))
}

# The gigabytes that a process and all its descendants hold. A page that several share counts once.
gigabytes <- function(process) {
  handle <- process$as_ps_handle()
  pids <- vapply(c(list(handle), ps::ps_children(handle, TRUE)), ps::ps_pid, 1L)
  read <- function(pid) {
    # Catching the warning instead would leave its connection open.
    file <- sprintf("/proc/%d/smaps_rollup", pid)
    tryCatch(suppressWarnings(readLines(file)), error = function(error) NULL)
  }
  sum(as.double(gsub("\\D", "", grep("^Pss:", unlist(lapply(pids, read)), value = TRUE)))) *
    1024 /
    1e9
}

# Times each of the named `steps` in one new process. A step is a function of the files and of the
# value of the step before. `check` is given the last value. Memory is looked at twice a second.
timed <- function(files, steps, check = function(value) TRUE, workers = 0) {
  if (!grepl(c(arguments[-(1:2)], "")[1], names(steps)[1])) {
    return(invisible())
  }
  run <- function(steps, files, shared, workers) {
    library(gpurs)
    loadNamespace(if (grepl("parquet$", files[1])) "arrow" else "data.table")
    list2env(shared, globalenv())
    if (workers > 0) {
      future::plan(future::multisession, workers = workers)
      options(gpurs.threads = ceiling(parallel::detectCores() / workers))
    }
    value <- NULL
    for (job in names(steps)) {
      seconds <- system.time(value <- steps[[job]](files, value))[["elapsed"]]
      cat(sprintf("%-36s %7.2f s\n", job, seconds))
    }
    value
  }
  shared <- c("tidy", "fare", "tipped", "with_zone", "with_place", "priced", "block")
  shared <- mget(shared, globalenv())
  process <- callr::r_bg(run, list(steps, files, shared, workers), stdout = "", stderr = "")
  peak <- 0
  while (process$is_alive()) {
    peak <- max(peak, tryCatch(gigabytes(process), error = function(error) 0))
    process$wait(500)
  }
  cat(sprintf("%-36s %7.2f GB\n", "  at most", peak))
  stopifnot(check(process$get_result()))
}
equals <- function(expected) function(value) all.equal(value, expected, tolerance = 1e-6)
has_coefficients_of <- function(expected) function(fit) equals(coef(expected))(coef(fit))

cat(sprintf("%.0f rows, %.1f GB\n", 900 * n, sum(file.size(all)) / 1e9))
read <- function(files, ...) {
  for (file in files) {
    data.table::fread(file, nThread = parallel::detectCores(), showProgress = FALSE)
  }
}
linear <- function(files, ...) gpuLm(fare, gpuCsv(files, tidy))
logistic <- function(files, ...) gpuGlm(tipped, binomial, gpuCsv(files, tidy))
# Every copy of a row is in its cluster, so the covariance too is that of the block.
clustered <- function(files, fit) vcov(fit, type = "HC0", cluster = ~distance)
kept <- tidy(block)
fits <- list(lm(fare, kept), glm(tipped, binomial, kept))
covariance <- sandwich::vcovCL(fits[[1]], kept$distance, "HC0")
timed(all, list("fread alone" = read))
timed(all, list("gpuLm" = linear, "  its clustered errors" = clustered), equals(covariance))
timed(all, list("gpuGlm" = logistic), has_coefficients_of(fits[[2]]))
timed(all[1], list("gpuLm, a ninth of the rows" = linear), has_coefficients_of(fits[[1]]))
alone <- function(files, ...) {
  options(gpurs.fork = FALSE)
  gpuLm(fare, gpuCsv(files, tidy))
}
timed(all, list("gpuLm, without forks" = alone), has_coefficients_of(fits[[1]]))
by_place <- function(files, ...) gpuLm(fare ~ distance + place, gpuCsv(files, with_place))
expected <- has_coefficients_of(lm(fare ~ distance + place, with_place(block)))
timed(all, list("gpuLm with 250 places" = by_place), expected)
boosted <- function(files, ...) {
  fit <- gpuBoost(fare ~ ., data = gpuCsv(files, priced), max_depth = 8)
  print(gpuLastRun())
  fit
}
# With the block's rows weighted by their copies, the trees are the same but for rounding.
has_loss_of_block <- function(fit) {
  data <- priced(data.table::fread(body, col.names = names(block), data.table = FALSE))
  weighted <- gpurs::gpuBoost(fare ~ ., data = data, weights = 900 + 0 * fare, max_depth = 8)
  all.equal(fit$loss, weighted$loss, tolerance = 1e-3)
}
timed(all, list("gpuBoost" = boosted), has_loss_of_block)
untidied <- function(files, ...) gpuLm(fare, gpuCsv(files, col.names = names(block)))
timed(all, list("gpuLm, no transform" = untidied), has_coefficients_of(lm(fare, block)))
unlink(all)

if (requireNamespace("arrow", quietly = TRUE)) {
  parquet <- file.path(folder, paste0(1:9, ".parquet"))
  copies <- rep(list(arrow::arrow_table(block)), 100)
  arrow::write_parquet(do.call(arrow::concat_tables, copies), parquet[1], chunk_size = 2^20)
  file.copy(parquet[1], parquet[-1])
  read_columns <- function(files, ...) {
    for (file in files) {
      arrow::read_parquet(file, col_select = tidyselect::all_of(all.vars(fare)))
    }
  }
  expected <- has_coefficients_of(lm(fare, block))
  timed(parquet, list("Parquet: read_parquet alone" = read_columns))
  timed(parquet, list("Parquet: gpuLm" = \(files, ...) gpuLm(fare, gpuParquet(files))), expected)
  of_dataset <- function(files, ...) gpuLm(fare, arrow::open_dataset(files))
  timed(parquet, list("Parquet: gpuLm of a dataset" = of_dataset), expected)
  unlink(parquet)
}

by_zone <- function(files, ...) gpuLm(fare ~ distance + zone, gpuCsv(files, with_zone))
expected <- has_coefficients_of(lm(fare ~ distance + zone, with_zone(block)))
timed(one, list("One file, a slow transform" = by_zone), expected)
timed(one, list("  on four workers" = by_zone), expected, 4)

panel <- data.frame(id = sample(1e6, 200 * n, TRUE))
panel[c("y", "a", "b", "c")] <- replicate(4, round(rnorm(nrow(panel)), 4), FALSE)
data.table::fwrite(panel, body, nThread = parallel::detectCores())
steps <- list(
  "gpuLm of a panel" = function(files, ...) gpuLm(y ~ a + b + c, gpuCsv(files)),
  "  errors of a million clusters" = function(files, fit) vcov(fit, type = "HC0", cluster = ~id)
)
timed(body, steps, function(found) {
  all.equal(diag(found) * nrow(panel), rep(1, 4), 0.02, check.names = FALSE)
})

wide <- as.data.frame(matrix(round(rnorm(4000 * 2000), 4), 4000))
data.table::fwrite(wide, body)
Sys.setenv(GPURS_DEVICE = "cpu")
in_memory <- function(files, ...) {
  gpuLm(V1 ~ ., data.table::fread(files, nThread = parallel::detectCores()))
}
expected <- has_coefficients_of(gpurs::gpuLm(V1 ~ ., wide))
timed(body, list("Wide: fread and gpuLm in memory" = in_memory), expected)
timed(body, list("Wide: gpuLm of the file" = \(files, ...) gpuLm(V1 ~ ., gpuCsv(files))), expected)
unlink(folder, recursive = TRUE)
