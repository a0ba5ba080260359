# Runs pieces of one package, each in a fork of its own, and saves what each expression gave.
#
#   Rscript tools/packages/outcomes.R MODE PACKAGE FOLDER SECONDS
#
# The pieces are those in FOLDER/pieces.rds. MODE is "gpurs" for useGpu() with every size threshold
# at zero, or else any name for plain R.
arguments <- commandArgs(TRUE)

# A value without what cannot be compared between processes.
portable <- function(x) {
  if (is.function(x) || is.environment(x) || inherits(x, c("proc_time", "trellis"))) {
    return(class(x))
  }
  if (is.language(x)) {
    return(deparse(x))
  }
  described <- attributes(x <- without_arbitrary(x))
  described <- described[sort(as.character(names(described)))]
  if (typeof(x) == "S4") {
    return(lapply(described, portable))
  }
  is_plain <- names(described) %in% c("names", "dimnames")
  described[!is_plain] <- lapply(described[!is_plain], portable)
  attributes(x) <- NULL
  if (is.list(x)) {
    x <- setNames(lapply(x, portable), described[["names"]])
  }
  list(values = x, attributes = described)
}

# In a balanced design, rounding chooses the signs of a QR decomposition, in base R too.
without_arbitrary <- function(x) {
  if (inherits(x, "qr") && is.double(x$qr)) {
    return(list(abs(qr.R(x)[seq_len(x$rank), , drop = FALSE]), x$pivot, attributes(x$qr)$dimnames))
  }
  if (is.list(x) && !is.null(.subset2(x, "qr")) && is.numeric(.subset2(x, "effects"))) {
    x$effects <- abs(as.matrix(x$effects)[seq_len(x$rank), ])
    x$R <- NULL
  }
  # The same goes for mgcv's square root of a covariance matrix.
  if (inherits(x, "gam") && is.double(x$rV)) {
    x$rV <- tcrossprod(x$rV)
  }
  # gpurs's search for a mixed model takes another path to the same optimum.
  if (inherits(x, "merMod")) {
    x@optinfo <- x@optinfo[c("optimizer", "val")]
  }
  if (inherits(x, "summary.merMod")) {
    x$optinfo <- NULL
  }
  if (inherits(x, c("mvr", "rma"))) {
    x <- unclass(x)[!names(x) %in% c("fit.time", "time")]
  }
  if (inherits(x, "try-error")) conditionMessage(attr(x, "condition")) else x
}

outcome <- function(expression, is_on) {
  said <- character()
  hear <- function(condition) {
    said <<- c(said, conditionMessage(condition))
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  run <- function() {
    code <- if (is_on) gpurs:::handed(expression, globalenv(), 1L, NULL) else expression
    found <- withVisible(eval(code, globalenv()))
    if (found$visible) {
      print(found$value)
    }
    found$value
  }
  error <- NULL
  capture.output(
    value <- tryCatch(
      withCallingHandlers(run(), warning = hear, message = hear),
      error = function(condition) error <<- conditionMessage(condition)
    )
  )
  list(value = portable(value), said = said, error = error)
}

run_piece <- function(piece, is_on) {
  dir.create(folder <- tempfile())
  file.copy(dir(c(piece$folder, character()), full.names = TRUE), folder, recursive = TRUE)
  setwd(folder)
  for (packed in dir(pattern = "[.]gz$")) {
    system2("gunzip", c("-kq", shQuote(packed)))
  }
  pdf(NULL)
  options(show.error.messages = FALSE)
  attach(
    list(q = function(...) NULL, quit = function(...) NULL),
    name = "staying",
    warn.conflicts = FALSE
  )
  set.seed(1)
  has_searched <- FALSE
  if (is_on) {
    note <- as.call(list(function() has_searched <<- TRUE))
    suppressMessages(trace(
      "search_mixed",
      exit = note,
      print = FALSE,
      where = asNamespace("gpurs")
    ))
  }
  found <- lapply(piece$code, outcome, is_on)
  if (is_on) {
    attr(found, "has_searched") <- has_searched
    gpurs:::raise_blas_failures()
    attr(found, "taken") <- gpurs:::acceleration$taken > 0 ||
      any(gpurs:::native_seconds_spent() > 0)
  }
  found
}

run_pieces <- function(mode, package, folder, seconds) {
  Sys.setenv(GPURS_STOP_ON_BUG = "true", TZ = "UTC")
  if (mode == "gpurs") {
    # This is useGpu() but for starting the card, which a fork could then not use.
    loadNamespace("gpurs")
    gpurs:::switch_replacements(scopes = 1L, takes_all = !nzchar(Sys.getenv("GPURS_USUAL_SIZES")))
  }
  suppressPackageStartupMessages(library(package, character.only = TRUE))
  pieces <- readRDS(file.path(folder, "pieces.rds"))
  for (name in names(pieces)) {
    file <- file.path(folder, paste0(mode, "-", make.names(name), ".rds"))
    # A piece that quits removes it.
    dir.create(tempdir(), showWarnings = FALSE)
    job <- parallel::mcparallel(silent = TRUE, {
      saveRDS(run_piece(pieces[[name]], mode == "gpurs"), paste0(file, "~"), compress = FALSE)
      file.rename(paste0(file, "~"), file)
    })
    ended <- parallel::mccollect(job, wait = FALSE, timeout = as.double(seconds))
    if (is.null(ended)) {
      tools::pskill(job$pid, tools::SIGKILL)
      suppressWarnings(parallel::mccollect(job))
    }
    if (!file.exists(file)) {
      saveRDS(if (is.null(ended)) "too slow" else paste("stopped:", toString(ended[[1]])), file)
    }
  }
}

# The pieces use the workspace, and may clear it.
harness <- list2env(as.list(globalenv()), parent = globalenv())
for (name in ls(harness)) {
  if (is.function(harness[[name]])) environment(harness[[name]]) <- harness
}
local(envir = harness, {
  rm(list = ls(globalenv()), envir = globalenv())
  do.call(run_pieces, as.list(arguments))
})
