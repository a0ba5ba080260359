# Runs the examples of the stats and MASS help pages, and MASS's scripts, with and without useGpu().
# It compares the value, warnings, messages and error of every expression.
#
#   Rscript tools/examples.R [--all] [PATTERN]
#
# Most of these calls are small enough to be left to R. With --all, gpurs runs those too.
library(gpurs)
arguments <- commandArgs(TRUE)
pattern <- c(setdiff(arguments, "--all"), "")[1]
least <- if ("--all" %in% arguments) 0 else gpurs:::reach$least

examples_of <- function(package) {
  pages <- tools::Rd_db(package)
  names(pages) <- paste0(package, "::", sub("[.]Rd$", "", basename(names(pages))))
  lapply(pages[grepl(pattern, names(pages))], function(page) {
    file <- tempfile()
    tools::Rd2ex(page, file, commentDonttest = FALSE)
    attach_it <- call("library", package)
    if (file.exists(file)) c(attach_it, parse(file, keep.source = FALSE, encoding = "UTF-8"))
  })
}
scripts <- dir(system.file("scripts", package = "MASS"), full.names = TRUE)
names(scripts) <- paste0("scripts::", basename(scripts))
scripts <- lapply(scripts[grepl(pattern, names(scripts))], function(file) {
  # Numbers that are typed after scan() become its argument.
  text <- gsub(
    "scan[(][)]\n([0-9 .\n]+)\n",
    "scan(text = '\\1')\n",
    paste(readLines(file), collapse = "\n")
  )
  parse(text = text, keep.source = FALSE)
})
pieces <- Filter(length, c(examples_of("stats"), examples_of("MASS"), scripts))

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
  if (is.list(x) && !is.null(x[["qr"]]) && !is.null(x[["effects"]])) {
    x$effects <- abs(as.matrix(x$effects)[seq_len(x$rank), ])
    x$R <- NULL
  }
  if (inherits(x, "try-error")) conditionMessage(attr(x, "condition")) else x
}

outcome <- function(expression) {
  said <- character()
  hear <- function(condition) {
    said <<- c(said, conditionMessage(condition))
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  run <- function() {
    found <- withVisible(eval(expression, globalenv()))
    if (found$visible) {
      print(found$value)
    }
    portable(found$value)
  }
  error <- NULL
  shown <- capture.output(
    value <- tryCatch(
      withCallingHandlers(run(), warning = hear, message = hear),
      error = function(condition) error <<- conditionMessage(condition)
    )
  )
  list(value = value, said = said, error = error, shown = shown)
}

# In a fork, so that each piece begins afresh.
outcomes <- function(code, is_on) {
  parallel::mcparallel(silent = TRUE, {
    dir.create(folder <- tempfile())
    setwd(folder)
    pdf(NULL)
    options(show.error.messages = FALSE)
    set.seed(1)
    assign("least", least, gpurs:::reach)
    useGpu(is_on)
    structure(lapply(code, outcome), taken = gpurs:::reach$taken)
  })
}

clocks <- c("system.time", "proc.time", "date", "microbenchmark")

verdict <- function(ours, theirs, expression) {
  if (
    any(
      all.names(expression) %in%
        c(clocks, "search", "library", "apropos", "objects", "tempfile")
    )
  ) {
    ours[c("value", "shown")] <- theirs[c("value", "shown")]
  }
  if (identical(ours, theirs)) {
    return(if (is.null(ours$error)) "identical" else "the same error")
  }
  same <- all.equal(theirs$value, ours$value, tolerance = 1e-6)
  if (!identical(ours$error, theirs$error)) {
    structure("another error", detail = c(theirs$error, "", ours$error))
  } else if (!identical(ours$said, theirs$said)) {
    structure("other warnings", detail = c(theirs$said, "", ours$said))
  } else if (isTRUE(same)) {
    "equal to 1e-6"
  } else {
    structure("different", detail = same)
  }
}

# The examples use the workspace, and may clear it.
compare_all <- function(pieces) {
  lapply(setNames(nm = names(pieces)), function(name) {
    both <- parallel::mccollect(lapply(c(TRUE, FALSE), outcomes, code = pieces[[name]]))
    verdicts <- Map(verdict, both[[1]], both[[2]], pieces[[name]])
    for (k in which(!vapply(verdicts, function(v) is.null(attr(v, "detail")), NA))) {
      cat(
        name,
        ": ",
        verdicts[[k]],
        ": ",
        strtrim(deparse1(pieces[[name]][[k]]), 110),
        "\n",
        sep = ""
      )
      writeLines(paste("    ", strtrim(head(attr(verdicts[[k]], "detail"), 4), 170)))
    }
    structure(unlist(verdicts), taken = attr(both[[1]], "taken"))
  })
}
harness <- list2env(as.list(globalenv()), parent = globalenv())
for (name in ls(harness)) {
  if (is.function(harness[[name]])) environment(harness[[name]]) <- harness
}
local(envir = harness, {
  rm(list = ls(globalenv()), envir = globalenv())
  found <- compare_all(pieces)
  sources <- sub("::.*", "", names(found))
  cat("\n", R.version.string, "\n", sep = "")
  print(rbind(pieces = table(sources), t(table(rep(sources, lengths(found)), unlist(found)))))
  cat("Pieces of work that gpurs did:", sum(vapply(found, attr, 0, "taken")), "\n")
  quit(status = any(unlist(found) %in% c("another error", "other warnings", "different")))
})
