# What the native code asks of R while it works. See src/rust/src/session.rs.

progress <- new.env(parent = emptyenv())

wants_progress <- function() isTRUE(getOption("gpurs.progress", interactive()))

# `fraction` is NA if it is not known.
show_progress <- function(fraction, status = "") {
  if (!wants_progress()) {
    return()
  }
  if (is.null(progress$bar)) {
    progress$bar <- cli::cli_progress_bar(
      format = paste(
        "gpurs {cli::pb_spin}",
        if (!is.na(fraction)) "{cli::pb_bar} {cli::pb_percent}",
        "{cli::pb_status}"
      ),
      total = 1000,
      auto_terminate = FALSE,
      .auto_close = FALSE,
      .envir = progress
    )
  }
  cli::cli_progress_update(
    set = floor(1000 * max(0, fraction, na.rm = TRUE)),
    status = status,
    id = progress$bar,
    force = TRUE,
    .envir = baseenv()
  )
}

seconds_since <- function(time) as.double(Sys.time() - time, units = "secs")

end_progress <- function() {
  bar <- progress$bar
  progress$bar <- NULL
  if (!is.null(bar)) cli::cli_progress_done(id = bar, .envir = baseenv())
}

collect_garbage <- function(everything) gc(verbose = FALSE, full = everything)

kernel_cache_folder <- function() file.path(tools::R_user_dir("gpurs", "cache"), "kernels")

# R puts a wrapper around a shared vector whose attributes change. These have one, if any do.
wrapped_vectors <- function() {
  lapply(list(double(1000L), logical(1000L)), `attributes<-`, list(changed = TRUE))
}

# Evaluates a lesser step of an operation, which gpuLastRun() should not report in its place.
unrecorded <- function(expr) {
  run <- native_save_run()
  value <- expr
  native_restore_run(run)
  value
}
