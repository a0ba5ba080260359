# Runs other packages' examples and tests with and without useGpu(), and compares the value,
# warnings, messages and error of every expression. gpurs takes every call that it can, however
# small, unless GPURS_USUAL_SIZES is set: small fits then take their short ways.
#
#   Rscript tools/packages/compare.R [PATTERN] [--share=N] [--seconds=S] [--keep=FOLDER]
#
# PATTERN selects pieces such as "MASS::lda", and --share every Nth of them. A piece that takes
# plain R over --seconds is left out. --keep names a folder in which plain R's outcomes are kept for
# next time.
#
# A difference is explained if plain R shows one of its kind at the same expression when it is run
# again with other kernels of OpenBLAS, which round otherwise, or if differences.csv gives its
# reason. Any other fails the run.
packages <- c(
  c("stats", "splines", "MASS", "Matrix", "nlme", "mgcv", "survival", "cluster", "nnet", "lme4"),
  c("metafor", "limma", "vegan", "survey", "AER", "irlba", "kernlab", "caret", "psych", "fields"),
  c("spam", "sandwich", "lmtest", "FactoMineR", "pls", "expm", "corpcor", "mvtnorm"),
  c("class", "FNN", "RANN")
)
other_kernels <- c("Nehalem", "Sandybridge", "Prescott")
options(width = 200)
source("tools/packages/pieces.R")
known <- read.csv("tools/packages/differences.csv", colClasses = "character")

arguments <- commandArgs(TRUE)
option <- function(name, otherwise) {
  c(sub("^[^=]*=", "", grep(paste0("^--", name, "="), arguments, value = TRUE)), otherwise)[1]
}
pattern <- c(grep("^--", arguments, value = TRUE, invert = TRUE), "")[1]
seconds <- as.double(option("seconds", 15))
kept <- option("keep", tempfile())

# The outcomes of some pieces in a `mode`, which is "plain", "gpurs" or the name of other kernels.
outcomes <- function(pieces, package, mode) {
  folder <- file.path(normalizePath(kept), package)
  file_of <- function(name) file.path(folder, paste0(mode, "-", make.names(name), ".rds"))
  if (mode == "gpurs") {
    unlink(file_of(names(pieces)))
  }
  wanted <- pieces[!file.exists(file_of(names(pieces)))]
  if (length(wanted)) {
    dir.create(folder, showWarnings = FALSE)
    saveRDS(wanted, file.path(folder, "pieces.rds"))
    settings <- c("OPENBLAS_NUM_THREADS=1", "GPURS_THREADS=2", "NOT_CRAN=false")
    settings <- c(settings, if (mode %in% other_kernels) paste0("OPENBLAS_CORETYPE=", mode))
    limit <- seconds * if (mode == "plain") 1 else 12
    command <- c("tools/packages/outcomes.R", mode, package, shQuote(folder), limit)
    system2("Rscript", command, env = settings, stdin = "/dev/null", stdout = FALSE, stderr = FALSE)
  }
  lapply(stats::setNames(nm = names(pieces)), function(name) function() readRDS(file_of(name)))
}

# These give something else in each process.
unrepeatable <- c(
  "system.time",
  "proc.time",
  "date",
  "Sys.time",
  "search",
  "library",
  "require",
  "apropos"
)
unrepeatable <- c(unrepeatable, "objects", "ls", "tempfile", "tempdir", "sessionInfo", "gc")
unrepeatable <- c(unrepeatable, "loadedNamespaces", "methods")

# For each expression, how two runs of a piece differ, or "".
differences <- function(ours, theirs, code) {
  if (is.character(ours)) {
    return(rep(ours, length(code)))
  }
  # lme4 and nlme stop their searches sooner than gpurs does its own.
  tolerance <- if (isTRUE(attr(ours, "has_searched"))) 2e-3 else 1e-6
  one <- function(ours, theirs, expression) {
    if (!identical(ours$error, theirs$error)) {
      return(paste("error:", toString(theirs$error), "| now:", toString(ours$error)))
    }
    if (identical(ours, theirs) || any(all.names(expression) %in% unrepeatable)) {
      return("")
    }
    # A message may quote numbers that are all rounding noise.
    words <- function(said) gsub("[-+]?[0-9.]+(e[-+]?[0-9]+)?| ", "", said)
    if (!identical(words(ours$said), words(theirs$said))) {
      return(paste("said:", toString(theirs$said), "| now:", toString(ours$said)))
    }
    same <- tryCatch(
      all.equal(theirs$value, ours$value, tolerance = tolerance),
      error = conditionMessage
    )
    text <- gsub("Component|Mean|[\u201c\u201d]|values.: | +", " ", toString(head(same, 2)))
    if (isTRUE(same)) "" else paste("value:", text)
  }
  unlist(Map(one, ours, theirs, code))
}

# The pieces' differences that plain R does not show too, with other kernels.
beyond_rounding <- function(gaps, pieces, package, plain) {
  for (kernels in other_kernels) {
    open <- names(Filter(function(gap) any(nzchar(gap)), gaps))
    again <- outcomes(pieces[open], package, kernels)
    for (name in open) {
      repeated <- again[[name]]()
      if (!is.character(repeated)) {
        own <- differences(repeated, plain[[name]](), pieces[[name]]$code)
        gaps[[name]][sub(":.*", "", own) == sub(":.*", "", gaps[[name]])] <- ""
      }
    }
  }
  gaps
}

compare_package <- function(package) {
  pieces <- pieces_of(package) # nolint: object_usage_linter. It is sourced.
  pieces <- pieces[grepl(pattern, names(pieces))]
  pieces <- pieces[
    seq_along(pieces) %% as.integer(option("share", 1)) == 1L %% as.integer(option("share", 1))
  ]
  plain <- outcomes(pieces, package, "plain")
  is_run <- !vapply(plain, function(read) identical(read(), "too slow"), NA)
  for (name in names(Filter(function(read) is.character(read()), plain[is_run]))) {
    stop(name, " ", plain[[name]]())
  }
  pieces <- pieces[is_run]
  ours <- outcomes(pieces, package, "gpurs")
  is_taken <- vapply(ours, function(read) isTRUE(attr(read(), "taken")), NA)
  gaps <- Map(
    function(ours, theirs, piece) differences(ours(), theirs(), piece$code),
    ours,
    plain[is_run],
    pieces
  )
  left <- beyond_rounding(gaps, pieces, package, plain)
  count <- function(gaps) sum(nzchar(unlist(gaps)))
  unexplained <- Map(names(left), left, f = function(name, gaps) {
    code <- vapply(pieces[[name]]$code, function(code) deparse(code)[1], "")
    is_known <- vapply(
      code,
      function(code) any(known$piece == name & startsWith(code, known$code)),
      NA
    )
    replace(gaps, is_known, "")
  })
  for (name in names(unexplained)) {
    for (k in which(nzchar(unexplained[[name]]))) {
      cat(name, " [", k, "] ", strtrim(deparse1(pieces[[name]]$code[[k]]), 100), "\n", sep = "")
      cat("    ", strtrim(gsub("\\s+", " ", left[[name]][k]), 220), "\n")
    }
  }
  data.frame(
    package,
    pieces = length(pieces),
    `left out` = sum(!is_run),
    reached = sum(is_taken),
    expressions = length(unlist(gaps)),
    errors = sum(vapply(
      plain[is_run],
      function(read) length(unlist(lapply(read(), `[[`, "error"))),
      0
    )),
    `as R's rounding` = count(gaps) - count(left),
    known = count(left) - count(unexplained),
    unexplained = count(unexplained),
    check.names = FALSE
  )
}

dir.create(kept, showWarnings = FALSE, recursive = TRUE)
if (grepl("^[[:alnum:]|()^]+::", pattern)) {
  packages <- grep(sub("::.*", "$", pattern), packages, value = TRUE)
}
cores <- length(parallel::mcaffinity())
found <- parallel::mclapply(packages, compare_package, mc.cores = cores, mc.preschedule = FALSE)
invisible(lapply(Filter(is.character, found), stop))
table <- do.call(rbind, found)
print(rbind(table, c(package = "all", as.list(colSums(table[-1])))), row.names = FALSE)
quit(status = any(table$unexplained > 0))
