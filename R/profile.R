#' Where a script's time went
#'
#' Runs a script or some code as [withGpu()] does, and ranks its lines by their
#' time. For each it tells what ran there, on which device, why not on the card,
#' and what would help. It adds a few percent to the time at most.
#'
#' Lines are sampled by [Rprof()], a hundred times a second, which ends any profiling of
#' your own. A line's time leaves out that of your own functions, whose lines have rows
#' of their own. Code that is not in a file is counted by its statements.
#'
#' In each statement, only the first 20 brief calls of a function are recorded, and the
#' first 200 small calls of the BLAS. The others count for their lines, and as `outside`.
#' Calls in forks are not recorded. A line's row tells if forks shared its loop, or what
#' kept them from it.
#'
#' @param expr The name of a script, ending in `.R`, which is run by [source()]. Or code,
#'   evaluated where `gpuProfile()` was called.
#' @param ... For `gpuProfile()`, the `packages` and `compare` of [withGpu()].
#'   For `plot()`, graphical parameters.
#' @param x A profile.
#' @param by `"line"` for the longest lines, or `"time"` for a timeline of the replaced calls.
#' @return A list of class `gpuProfile`, with the `value` of `expr`, its
#'   `seconds`, four data frames, and the `errors` of gpurs for which R's own code made up.
#'
#'   `lines` has the `file`, `line`, `code` and `seconds` of each line, with the longest first.
#'   `ran` names what took its time. `device`, `reason` and `advice` are for the first of those.
#'
#'   `calls` has a row for each replaced call, in order:
#'   * `call` is the function, and `depth` counts the replaced calls around it.
#'   * `package` is the one that made the call, or `NA` for your own code.
#'   * `size` has the rows and columns of its matrix or its fit.
#'   * `device` is `"gpu"` or `"cpu"`, or `"R"` if R's own function did the work,
#'     and `reason` says why. Small steps within another call or a package have no row.
#'   * `start` is when it began and `total` is how long it took. `seconds` is
#'     that less the rows within it, so this column can be summed.
#'   * With `compare`, `base` has base R's seconds, and `difference` the largest
#'     relative difference.
#'
#'   `outside` has the `seconds` of each other `call`, and the function of your
#'   own that it was `within`. What the samples do not explain is `"(other)"`.
#'
#'   `blas` counts the `times` and `seconds` of each `routine` of the BLAS and LAPACK
#'   that [useGpu()] covers, by `package`, `device` and `reason`. These seconds are a
#'   part of those above. R's own calls, as for `%*%`, count for the package whose
#'   code made them, or for `"base"` if they are tiny or yours.
#' @examples
#' profile <- gpuProfile({
#'   fit <- lm(mag ~ ., quakes)
#'   drop1(fit)
#'   groups <- kmeans(scale(quakes), 8, nstart = 50, iter.max = 50)
#'   tree <- hclust(dist(scale(quakes)))
#' })
#' profile
#' plot(profile)
#' @export
gpuProfile <- function(expr, ...) {
  settings <- function(packages = NULL, compare = FALSE) {
    list(packages = packages, compare = compare)
  }
  given <- as_input_error(settings(...))
  caller <- parent.frame()
  record <- new_call_record(check_flag(given$compare, "compare"))
  file <- tempfile("profile")
  before <- options(keep.source = TRUE)
  stop_sampling <- start_sampling(file)
  on.exit({
    stop_sampling()
    options(before)
    unlink(file)
  })
  code <- substitute(expr)
  is_block <- is.call(code) && identical(code[[1L]], quote(`{`))
  hand_promise(quote(expr), environment())
  run <- function() {
    record$began <- clock()
    mark_statement(code, 1L)
    value <- profiled_code(expr)
    if (!is_block && is_script(value)) {
      value <- profiled_code(run_script(value))
    }
    record$seconds <- clock() - record$began
    value
  }
  value <- accelerated(run(), given$packages, record)
  stop_sampling()
  seconds <- record$seconds
  calls <- recorded_calls(record)
  rest <- max(0, seconds - sum(calls$seconds) - record$comparing)
  samples <- read_samples(file)
  recorded <- unique(unlist(eapply(record$entries, `[[`, "own")))
  outside <- sampled_calls(samples, caller, setdiff(recorded, record$skipped), rest)
  if (record$comparing > 0) {
    outside[nrow(outside) + 1L, ] <- list("(comparing)", NA, record$comparing)
  }
  lines <- sampled_lines(samples, record, calls)
  found <- list(value = value, seconds = seconds, calls = calls, outside = outside)
  found[c("blas", "errors", "lines")] <- list(recorded_routines(record), record$errors, lines)
  structure(found, class = "gpuProfile")
}

is_script <- function(x) is.character(x) && length(x) == 1L && grepl("[.][Rr]$", x)

run_script <- function(path) {
  if (!utils::file_test("-f", path)) {
    abort_argument("expr", "names the script ", quote_text(path), ", which does not exist")
  }
  source(normalizePath(path))$value
}

# The lines that are worth a look, each with a short label.
longest_lines <- function(x) {
  lines <- utils::head(
    x$lines[x$lines$seconds >= min(0.02 * x$seconds, x$lines$seconds[1L]), ],
    10L
  )
  code <- ifelse(nchar(lines$code) > 60L, paste0(substr(lines$code, 1L, 57L), "..."), lines$code)
  place <- ifelse(is.na(lines$file), "statement ", paste0(basename(lines$file), ", line "))
  cbind(
    lines,
    place = sprintf("%s%d", place, lines$line),
    short = code,
    why = sub("[.] .*", "", lines$reason)
  )
}

device_names <- c(gpu = "on the GPU", cpu = "on the CPU, by gpurs", R = "by R itself")

print_lines <- function(x) {
  lines <- longest_lines(x)
  for (k in seq_len(NROW(lines))) {
    line <- lines[k, ]
    cat(sprintf(
      "%6.2f s %3.0f%%  %s: %s\n",
      line$seconds,
      100 * line$seconds / x$seconds,
      line$place,
      line$short
    ))
    said <- paste0(
      line$ran,
      ": ",
      device_names[[line$device]],
      if (line$device != "gpu") paste0(", because ", line$why)
    )
    said <- c(said, if (!is.na(line$advice)) paste("What to do:", line$advice))
    writeLines(strwrap(paste0(said, "."), indent = 15L, exdent = 17L, width = getOption("width")))
  }
}

#' @rdname gpuProfile
#' @export
print.gpuProfile <- function(x, ...) {
  chkDots(...)
  calls <- x$calls[x$calls$depth == 0L, ]
  cat(sprintf("%.3f s in all.\n", x$seconds))
  if (NROW(x$lines)) {
    print_lines(x)
  }
  cat(sprintf("\nReplaced calls took %.3f s", sum(calls$total)))
  cat(if (nrow(calls)) ":\n" else ".\n")
  if (nrow(calls)) {
    key <- do.call(paste, calls[c("call", "package", "size", "device", "reason")])
    calls$times <- c(table(key)[key])
    calls$seconds <- c(tapply(calls$total, key, sum)[key])
    columns <- c("call", "package", "size", "times", "seconds", "device", "reason")
    columns <- setdiff(columns, if (all(is.na(calls$package))) "package")
    print_longest(calls[!duplicated(key), columns], "calls")
  }
  cat(sprintf("\nOther R code took %.3f s:\n", sum(x$outside$seconds)))
  outside <- x$outside[c(TRUE, any(!is.na(x$outside$within)), TRUE)]
  writeLines(table_lines(utils::head(outside[order(-outside$seconds), ], 10L)))
  if (NROW(x$blas)) {
    cat(sprintf("\nOf all that, the BLAS and LAPACK took %.3f s:\n", sum(x$blas$seconds)))
    routines <- x$blas[c("routine", "package", "times", "seconds", "device", "reason")]
    routines$times <- format(routines$times, scientific = FALSE)
    print_longest(routines, "blas")
  }
  if (length(x$errors)) {
    writeLines(c("", "Errors of gpurs:", x$errors))
  }
  invisible(x)
}

# Prints the longest rows of a table that is a profile's `part`.
print_longest <- function(calls, part) {
  longest <- sort(utils::head(order(-calls$seconds), 30L))
  writeLines(table_lines(calls[longest, ]))
  if (nrow(calls) > length(longest)) {
    rest <- nrow(calls) - length(longest)
    cat(sprintf("and %d shorter kinds of call, which are in $%s\n", rest, part))
  }
}

#' @rdname gpuProfile
#' @export
plot.gpuProfile <- function(x, ..., by = c("line", "time")) {
  by <- as_input_error(match.arg(by))
  bars <- if (by == "line" && NROW(x$lines)) line_bars(x) else call_bars(x)
  labels <- rev(unique(bars$label))
  colours <- c(gpu = "#009E73", cpu = "#0072B2", R = "#999999")
  old <- graphics::par(mar = c(4.1, 2 + 0.4 * max(nchar(labels)), 4.1, 1.1))
  on.exit(graphics::par(old))
  blank <- list(NA, xlim = c(0, max(bars$to)), ylim = c(0.3, length(labels) + 0.6), yaxt = "n")
  blank <- c(blank, xlab = "Seconds", ylab = "")
  given <- list(...)
  do.call(graphics::plot, c(blank[!names(blank) %in% setdiff(names(given), "")], given))
  heights <- match(bars$label, labels)
  fills <- colours[bars$device]
  graphics::rect(bars$from, heights - 0.12, bars$to, heights + 0.12, col = fills, border = fills)
  graphics::text(0, heights + 0.28, bars$above, adj = 0, cex = 0.7, xpd = NA)
  graphics::text(0, heights - 0.28, bars$below, adj = 0, cex = 0.6, xpd = NA, col = "#555555")
  graphics::axis(2L, seq_along(labels), labels, las = 1L, tick = FALSE, cex.axis = 0.8)
  legend <- c("GPU", "CPU, by gpurs", "base R")
  graphics::legend("bottom", legend, fill = colours, horiz = TRUE, bty = "n", inset = 1, xpd = NA)
  invisible(x)
}

line_bars <- function(x) {
  lines <- utils::head(longest_lines(x), 8L)
  data.frame(
    label = make.unique(lines$place, " "),
    from = 0,
    to = lines$seconds,
    device = lines$device,
    above = paste0(lines$ran, ifelse(lines$device == "gpu", "", paste0(": ", lines$why))),
    below = ifelse(is.na(lines$advice), "", lines$advice)
  )
}

call_bars <- function(x) {
  calls <- x$calls[x$calls$depth == 0L, ]
  ends <- calls$start + calls$total
  data.frame(
    label = c(calls$call, rep("other R code", nrow(calls) + 1L)),
    from = c(calls$start, 0, ends),
    to = c(ends, calls$start, x$seconds),
    device = c(calls$device, rep("R", nrow(calls) + 1L)),
    above = "",
    below = ""
  )
}
