# Workers that are other processes, as parallel and future start them. Each task goes to its worker
# within withGpu(), so a worker is left as it was. Forked workers inherit the replacements.

# Comes before a message is sent to a worker.
prepare_task <- function(frame) {
  message <- frame$data
  if (is.list(message) && identical(message$type, "EXEC") && !is_housekeeping(frame)) {
    # The workers have the cores already.
    settings <- replace(options(), "gpurs.fork", FALSE)
    message$data$args <- list(
      message$data$fun,
      message$data$args,
      dirname(getNamespaceInfo(topenv(), "path")),
      settings[startsWith(names(settings), "gpurs.")]
    )
    message$data$fun <- `environment<-`(accelerated_task, globalenv())
    frame$data <- message
  }
  NULL
}

# These packages set their workers up one after another, and would wait for each to load gpurs.
is_housekeeping <- function(frame) {
  is_waiting <- function(n) identical(sys.function(n), parallel::clusterCall)
  calling_package(frame) %in%
    c("future", "parallelly") &&
    any(vapply(seq_len(sys.nframe()), is_waiting, NA))
}

# Runs on a worker, which need not have gpurs.
accelerated_task <- function(task, arguments, library, settings) {
  if (!requireNamespace("gpurs", lib.loc = c(library, .libPaths()), quietly = TRUE)) {
    return(do.call(task, arguments, quote = TRUE))
  }
  # The worker's own settings hold, and so does any change that the task makes.
  settings <- settings[vapply(names(settings), function(name) is.null(getOption(name)), NA)]
  before <- options(settings)
  is_unchanged <- function(name) identical(getOption(name), settings[[name]])
  on.exit(options(before[vapply(names(before), is_unchanged, NA)]))
  gpurs::withGpu(do.call(task, arguments, quote = TRUE))
}
