#' What this machine offers
#'
#' Looks for the NVIDIA driver, its cards and the CUDA libraries. The first CUDA
#' that both the driver and the card can run is used. It is looked for under
#' `CUDA_HOME` and `CUDA_PATH`, among what [gpuInstallCuda()] has fetched, on the
#' loader's path, in the active conda or Python environment, under `/usr/local`,
#' and among pip's `nvidia-*` packages.
#'
#' @return A list: `available`; `reason`, which says what is missing and the
#'   cure, or is `NA`; `devices`, a data frame; the `versions` of the driver and
#'   libraries; the CPU `threads`; R's `blas`; `faer`, which is `TRUE` if that is
#'   the slow reference one and gpurs uses the faer library instead; `blasLevel`,
#'   which says whether [useGpu()] can reach the BLAS and LAPACK on this system; and
#'   `notEmulated`, which says why float64 cannot be emulated (see [gpurs-package]),
#'   or is `NA`.
#' @examples
#' gpuInfo()
#' @export
gpuInfo <- function() {
  entry_point({
    info <- checked(native_info(TRUE))
    cards <- data.frame(id = seq_along(info$name) - 1L, name = info$name, memory = info$memory)
    cards[c("capability", "singleToDouble")] <- list(info$architecture / 10, info$single_to_double)
    found <- list(
      available = !length(info$problems),
      reason = if (length(info$problems)) paste(info$problems, collapse = "; ") else NA_character_,
      devices = cards,
      versions = vapply(info$versions, identity, ""),
      threads = checked(native_settings())$threads,
      blas = unname(extSoftVersion()["BLAS"]),
      faer = native_algebra()$faer,
      blasLevel = native_algebra()$redirected,
      notEmulated = info$not_emulated %or% if (nrow(cards)) NA_character_ else "it needs a GPU"
    )
    structure(found, class = "gpuInfo")
  })
}

#' @export
print.gpuInfo <- function(x, ...) {
  chkDots(...)
  cards <- x$devices
  rates <- sprintf("float64 at 1/%.0f of float32's rate", cards$singleToDouble)

  writeLines(c(
    if (!x$available) paste0("No usable GPU: ", x$reason, "."),
    sprintf("GPU %d: %s, %.0f GB, %s", cards$id, cards$name, cards$memory / 1e9, rates),
    if (length(x$versions)) paste("CUDA:", toString(paste(names(x$versions), x$versions))),
    if (x$available && length(x$notEmulated)) {
      why <- x$notEmulated
      paste0("float64 ", if (is.na(why)) "can be emulated" else paste("cannot be emulated:", why))
    },
    paste0("CPU: ", x$threads, " threads", if (nzchar(x$blas)) ", BLAS ", x$blas),
    if (isTRUE(x$faer)) "R has the slow reference BLAS, so gpurs uses the faer library instead.",
    if (isFALSE(x$blasLevel)) {
      "The BLAS level of useGpu() is off on this system, so packages' compiled code gains nothing."
    }
  ))
  invisible(x)
}

#' Where the last operation ran, and why
#'
#' @return `NULL` before the first operation. Otherwise a list: `device`, which
#'   is `"gpu"` or `"cpu"`; the `reason`; the `seconds` spent on `startup`,
#'   `upload`, `compute` and `download`; the seconds `predicted` for each device,
#'   with `NA` for a GPU that has not been looked for; whether those were
#'   `calibrated`; for a sparse product or a search for neighbours on the GPU,
#'   the `kernel`; and the share of the arithmetic in NVIDIA's libraries that was
#'   `emulated`.
#'   Computing that overlaps a transfer counts as the transfer,
#'   and work queued for a [gpuMatrix()] may still be running.
#' @examples
#' x <- gpuCrossprod(volcano)
#' gpuLastRun()
#' @export
gpuLastRun <- function() {
  entry_point({
    run <- native_last_run()
    if (is.null(run)) {
      return(NULL)
    }
    seconds <- stats::setNames(run$seconds, c("startup", "upload", "download", "total"))
    found <- list(
      device = if (run$on_gpu) "gpu" else "cpu",
      reason = paste(c(run$reason, sprintf("it ran %s", run$note)), collapse = "; "),
      seconds = c(seconds[1:2], compute = max(0, seconds[[4]] - sum(seconds[1:3])), seconds[3]),
      predicted = stats::setNames(run$predicted, c("cpu", "gpu")),
      calibrated = run$calibrated,
      kernel = run$kernel %or% NA_character_,
      emulated = run$operations[2] / max(1, run$operations[1])
    )
    structure(found, class = "gpuLastRun")
  })
}

#' @export
print.gpuLastRun <- function(x, ...) {
  chkDots(...)
  listed <- function(seconds) {
    toString(sprintf("%s %.3g s", names(seconds), seconds)[!is.na(seconds)])
  }
  writeLines(c(
    paste0("Ran on the ", toupper(x$device), ": ", x$reason, "."),
    if (!is.na(x$kernel)) paste0("Kernel: ", x$kernel),
    if (isTRUE(x$emulated > 0)) {
      sprintf("float64: %.3g%% of the arithmetic was emulated", 100 * x$emulated)
    },
    paste0("Spent: ", listed(x$seconds)),
    paste0("Predicted", if (x$calibrated) " from calibration", ": ", listed(x$predicted))
  ))
  invisible(x)
}

# Starts the card while R makes the frame of a large fit, if the fit may run there. The columns of
# the design are guessed, which decides nothing but when the card starts.
expect_fit <- function(formula, data, iterated) {
  if (!inherits(data, "data.frame") || .row_names_info(data, 2L) < 2e4 || !is.call(formula)) {
    return()
  }
  used <- all.vars(formula)
  width <- function(x) if (is.character(x)) 10 else max(nlevels(x), NCOL(x))
  widths <- vapply(.subset(data, names(data) %in% used | "." %in% used), width, 0)
  checked(native_expect_fit(.row_names_info(data, 2L), min(sum(widths), 1e4), iterated))
}

#' Choose among several GPUs
#'
#' Card 0 is the default, and may be chosen even on a machine without a GPU.
#'
#' @param deviceId The card's number in [gpuInfo()], counted from zero.
#' @return The number of the card in use, invisibly from `chooseGpu()`.
#' @examples
#' chooseGpu(0)
#' getGpuId()
#' @export
chooseGpu <- function(deviceId = 0) {
  entry_point({
    id <- check_count(deviceId, "deviceId", 0L)
    count <- if (id > 0L) length(checked(native_info(FALSE))$name) else 1L
    if (id >= count) {
      fault <- sprintf("there is no GPU number %d: gpuInfo() lists %d, counted from 0", id, count)
      abort("device", fault, fields = list(id = id, count = count))
    }
    invisible(native_card(id))
  })
}

#' @rdname chooseGpu
#' @export
getGpuId <- function() native_card(-1L)
