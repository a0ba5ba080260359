#' Where a script's time went
#'
#' Runs code as [withGpu()] does, and records each replaced call and what else
#' took time. The result prints as a table and plots as a timeline.
#'
#' The time outside the replaced calls is sampled by [Rprof()], a hundred times
#' a second, which ends any profiling of your own. Before R 4.3 it cannot see a
#' function that only waits. Calls in forked workers are not recorded.
#'
#' @param expr Code, evaluated where `gpuProfile()` was called.
#' @param ... For `gpuProfile()`, the `packages` and `compare` of [withGpu()].
#'   For `plot()`, graphical parameters.
#' @param x A profile.
#' @return A list of class `gpuProfile`, with the `value` of `expr`, its
#'   `seconds`, three data frames, and the `errors` of gpurs for which R's own code made up.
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
  options <- as_input_error(settings(...))
  caller <- parent.frame()
  record <- new_call_record(check_flag(options$compare, "compare"))
  samples <- tempfile("profile")
  on.exit({
    utils::Rprof(NULL)
    unlink(samples)
  })
  start_sampling(samples)
  value <- accelerated(packages = options$packages, record = record, expr = {
    record$began <- clock()
    profiled_code(expr)
    seconds <- clock() - record$began
    expr
  })
  utils::Rprof(NULL)
  calls <- recorded_calls(record)
  rest <- max(0, seconds - sum(calls$seconds) - record$comparing)
  outside <- sampled_calls(samples, caller, rest)
  if (record$comparing > 0) {
    outside[nrow(outside) + 1L, ] <- list("(comparing)", NA, record$comparing)
  }
  found <- list(value = value, seconds = seconds, calls = calls, outside = outside)
  found[c("blas", "errors")] <- list(recorded_routines(record), record$errors)
  structure(found, class = "gpuProfile")
}

#' @rdname gpuProfile
#' @export
print.gpuProfile <- function(x, ...) {
  chkDots(...)
  calls <- x$calls[x$calls$depth == 0L, ]
  cat(sprintf("%.3f s in all. Replaced calls took %.3f s", x$seconds, sum(calls$total)))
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
plot.gpuProfile <- function(x, ...) {
  calls <- x$calls[x$calls$depth == 0L, ]
  ends <- calls$start + calls$total
  bars <- data.frame(
    label = c(calls$call, rep("other R code", nrow(calls) + 1L)),
    from = c(calls$start, 0, ends),
    to = c(ends, calls$start, x$seconds),
    device = c(calls$device, rep("R", nrow(calls) + 1L))
  )
  labels <- rev(unique(bars$label))
  colours <- c(gpu = "#009E73", cpu = "#0072B2", R = "#999999")
  old <- graphics::par(mar = c(4.1, 2 + 0.5 * max(nchar(labels)), 4.1, 1.1))
  on.exit(graphics::par(old))
  blank <- list(NA, xlim = c(0, x$seconds), ylim = c(0.5, length(labels) + 0.5), yaxt = "n")
  blank <- c(blank, xlab = "Seconds", ylab = "")
  given <- list(...)
  do.call(graphics::plot, c(blank[!names(blank) %in% setdiff(names(given), "")], given))
  heights <- match(bars$label, labels)
  fills <- colours[bars$device]
  graphics::rect(bars$from, heights - 0.35, bars$to, heights + 0.35, col = fills, border = fills)
  graphics::axis(2L, seq_along(labels), labels, las = 1L, tick = FALSE)
  legend <- c("GPU", "CPU, by gpurs", "base R")
  graphics::legend("bottom", legend, fill = colours, horiz = TRUE, bty = "n", inset = 1, xpd = NA)
  invisible(x)
}
