# The scripts of bench/scripts, unchanged, under useGpu() and in plain R, whose result is the check.
# Each runs once in a new process on four cores, as on a rented instance, and as many run side by
# side as there is room for. SIZE scales their data.
has_gpu <- gpuInfo()$available
size <- Sys.getenv("SIZE", if (has_gpu) "3" else "1")
# R counts cores from one, and taskset from zero.
cores <- parallel::mcaffinity() - 1
slots <- split(cores, (seq_along(cores) - 1) %/% 4)[seq_len(max(1, length(cores) %/% 4))]
targets <- c(
  cells_kmeans = 7,
  coexpression_modules = 4,
  cohort_cox = 24,
  community_ordination = 40,
  delay_fixed_effects = 10,
  delay_gam = 34,
  genomic_gblup = 3.5,
  gp_likelihood = 5,
  mixed_crossed = 10,
  routes_many_models = 20
)

run_script <- function(mode, file, slot) {
  out <- tempfile(paste(basename(file), mode))
  command <- c("-c", paste(slot, collapse = ","), "Rscript bench/one-script.R", file, mode)
  variables <- paste0(c("SIZE=", "OPENBLAS_NUM_THREADS="), c(size, length(slot)))
  log <- suppressWarnings(system2("taskset", c(command, shQuote(out)), TRUE, TRUE, env = variables))
  if (file.exists(out)) readRDS(out) else stop(file, " failed: ", toString(tail(log, 3)))
}

# A slot takes the next script that no other has claimed.
files <- Filter(is_wanted, dir("bench/scripts", full.names = TRUE))
dir.create(claims <- tempfile())
found <- parallel::mclapply(slots, mc.cores = length(slots), function(slot) {
  lapply(stats::setNames(nm = files), function(file) {
    if (dir.create(file.path(claims, basename(file)), FALSE)) {
      lapply(c(plain = "plain", gpurs = "gpurs"), run_script, file, slot)
    }
  })
})
lapply(Filter(is.character, found), stop)
found <- Filter(length, do.call(c, unname(found)))[files]

gains <- vapply(files, FUN.VALUE = 0, function(file) {
  name <- sub("[.]R$", "", basename(file))
  plain <- found[[file]]$plain
  ours <- found[[file]]$gpurs
  tolerance <- if (name == "cohort_cox") 1e-6 else 1e-4
  if (!isTRUE(all.equal(plain$result, ours$result, tolerance = tolerance))) {
    stop("wrong result: ", file)
  }
  target <- if (has_gpu && size == "3") unname(targets[name]) else NA
  row <- list(seconds = ours$seconds, peak_gb = ours$gb, base = plain$seconds, base_gb = plain$gb)
  record(name, c(row, device = "auto", target = target))
  plain$seconds / ours$seconds
})
cat(sprintf("Scripts gain %.2f to %.2f times", min(gains), max(gains)))
cat(sprintf(", with a geometric mean of %.2f\n", exp(mean(log(gains)))))
