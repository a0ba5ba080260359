#' Fit the choice of device to this machine
#'
#' Under `options(gpurs.device = "auto")` each call runs where it is predicted to
#' be faster. The predictions work without calibration. `gpuCalibrate()` improves
#' them by timing every kind of operation on both devices.
#'
#' The result is stored under `tools::R_user_dir("gpurs", "config")`, in a file
#' for this card, processor and BLAS, and later sessions use it. Delete the file
#' to return to the defaults. A file that is damaged or from another machine is
#' ignored. If it cannot be written, the calibration lasts for this session.
#'
#' @param seconds About how long to take.
#' @return Invisibly, a data frame of the timings: `operation`, `device`,
#'   `seconds`, and the seconds `predicted` from them. Its attribute `file` is
#'   where the calibration is stored, or `NA`.
#' @examples
#' \dontrun{
#' gpuCalibrate()
#' }
#' @export
gpuCalibrate <- function(seconds = 20) {
  entry_point({
    deadline <- Sys.time() +
      check_number(seconds, "seconds", is.finite(seconds) && seconds > 0, "positive")
    on.exit(end_progress())
    info <- gpuInfo()
    if (!info$available) {
      message("Only the CPU is timed, as there is no usable GPU: ", info$reason, ".")
    }
    timings <- time_workloads(c("cpu", if (info$available) "gpu"), deadline, seconds)
    groups <- split(timings, vapply(timings, function(at) paste(at$operation, at$device), ""))
    corrections <- lapply(groups, fit_corrections)
    file <- store_calibration(c(info$devices$name, "")[getGpuId() + 1L], corrections)
    predicted <- function(at) sum(at$terms * corrections[[paste(at$operation, at$device)]])
    row <- \(at) data.frame(at[c("operation", "device", "seconds")], predicted = predicted(at))
    invisible(structure(do.call(rbind, lapply(timings, row)), file = file))
  })
}

# Goes through every workload at each size in turn, so that stopping early leaves none out. A
# workload stops growing once it is slow on the CPU, where the choice is no longer in doubt.
time_workloads <- function(devices, deadline, seconds) {
  timings <- list()
  sizes <- native_workloads()
  growing <- seq_along(sizes)
  for (level in seq_len(max(lengths(sizes)))) {
    for (number in growing) {
      left <- -seconds_since(deadline)
      if (left < 0 && length(timings)) {
        return(timings)
      }
      show_progress(min(1, 1 - left / seconds))
      began <- Sys.time()
      size <- sizes[[number]][[level]]
      for (columns in size$columns) {
        timings <- c(timings, time_trial(number, size$rows, columns, devices))
      }
      if (level == length(sizes[[number]]) || (level > 1L && seconds_since(began) > seconds / 60)) {
        growing <- setdiff(growing, number)
      }
    }
  }
  timings
}

# A timing of one workload on each device.
time_trial <- function(number, rows, columns, devices) {
  old <- options(gpurs.device = "cpu")
  on.exit(options(old))
  trial <- checked(native_trial_open(number, rows, columns))
  on.exit(native_trial_close(trial), add = TRUE)
  lapply(devices, function(device) {
    # Only the part that the model predicts is timed.
    seconds <- Inf
    time_on(device, function() {
      checked(native_trial_run(trial))
      run <- native_last_run()
      seconds <<- min(seconds, run$seconds[4] - run$seconds[1])
    })
    c(native_last_run()[c("operation", "terms")], list(device = device, seconds = seconds))
  })
}

# A positive factor for each term, which minimises the squared logarithms of predicted over measured
# times. A penalty keeps the factor of a term that the timings say little about near one.
fit_corrections <- function(timings) {
  shares <- do.call(rbind, lapply(timings, function(at) at$terms / at$seconds))
  loss <- function(logs) sum(log(shares %*% exp(logs))^2) + 0.01 * sum(logs^2)
  exp(stats::optim(numeric(ncol(shares)), loss, method = "L-BFGS-B", lower = -7, upper = 7)$par)
}

# The stored format: a list of this `version`, the `machine`, and `corrections`, which holds six
# factors under names such as "Product gpu".
calibration_version <- 1L

unsaved_calibration <- new.env(parent = emptyenv())

describe_machine <- function(card) {
  cpu <- native_processor_models()
  c(
    card = card,
    cpu = paste(length(cpu), "x", c(cpu, R.version$arch)[1]),
    blas = unname(extSoftVersion()["BLAS"])
  )
}

calibration_file <- function(machine) {
  checksum <- function(sum, byte) (sum * 257 + byte) %% 2147483647
  key <- Reduce(checksum, as.integer(charToRaw(toString(machine))), 0)
  file.path(tools::R_user_dir("gpurs", "config"), sprintf("calibration-%08x.rds", as.integer(key)))
}

# Returns the file, or NA if it cannot be written.
store_calibration <- function(card, corrections) {
  machine <- describe_machine(card)
  calibration <- list(version = calibration_version, machine = machine, corrections = corrections)
  file <- calibration_file(machine)
  draft <- paste0(file, ".", Sys.getpid())
  write <- function() {
    dir.create(dirname(file), showWarnings = FALSE, recursive = TRUE)
    saveRDS(calibration, draft)
    file.rename(draft, file)
  }
  saved <- tryCatch(suppressWarnings(write()), error = function(error) FALSE)
  unlink(draft)
  unsaved_calibration[[file]] <- if (!saved) calibration
  native_forget_calibration()
  switch_replacements()
  if (!saved) {
    warn("cannot write ", file, ", so the calibration lasts for this session only")
  }
  if (saved) file else NA_character_
}

# Called by the dispatcher, which takes any error here to mean that there is no calibration.
stored_calibration <- function(card) {
  machine <- describe_machine(card)
  file <- calibration_file(machine)
  calibration <- unsaved_calibration[[file]]
  if (is.null(calibration) && file.exists(file)) {
    calibration <- suppressWarnings(readRDS(file))
  }
  is_current <- identical(calibration$version, calibration_version)
  if (is_current && identical(calibration$machine, machine)) calibration$corrections
}

# The same for each card that has any, for code that cannot ask.
stored_calibrations <- function() {
  files <- dir(tools::R_user_dir("gpurs", "config"), "^calibration-.*rds$", full.names = TRUE)
  read <- function(file) tryCatch(suppressWarnings(readRDS(file))$machine, error = \(error) NULL)
  machines <- c(lapply(files, read), eapply(unsaved_calibration, `[[`, "machine"))
  cards <- unique(unlist(lapply(Filter(is.character, machines), `[`, 1L), use.names = FALSE))
  stored <- function(card) tryCatch(stored_calibration(card), error = function(error) NULL)
  stats::setNames(lapply(cards, stored), cards)
}
