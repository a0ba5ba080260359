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
#'   `seconds`, and two data frames.
#'
#'   `calls` has a row for each replaced call, in order:
#'   * `call` is the function, and `depth` counts the replaced calls around it.
#'   * `size` has the rows and columns of its matrix or its fit.
#'   * `device` is `"gpu"` or `"cpu"`, or `"R"` if R's own function did the work,
#'     and `reason` says why. Small steps within another call have no row.
#'   * `start` is when it began and `total` is how long it took. `seconds` is
#'     that less the rows within it, so this column can be summed.
#'   * With `compare`, `base` has base R's seconds, and `difference` the largest
#'     relative difference.
#'
#'   `outside` has the `seconds` of each other `call`, and the function of your
#'   own that it was `within`. What the samples do not explain is `"(other)"`.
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
  watch <- new_call_record(check_flag(options$compare, "compare"))
  samples <- tempfile("profile")
  on.exit({
    utils::Rprof(NULL)
    unlink(samples)
  })
  start_sampling(samples)
  watch$began <- clock()
  value <- within_reach(profiled_code(expr), caller, options$packages, watch)
  seconds <- clock() - watch$began
  utils::Rprof(NULL)
  calls <- watched_calls(watch)
  rest <- max(0, seconds - sum(calls$seconds) - watch$comparing)
  outside <- sampled_calls(samples, caller, rest)
  if (watch$comparing > 0) {
    outside[nrow(outside) + 1L, ] <- list("(comparing)", NA, watch$comparing)
  }
  structure(
    list(value = value, seconds = seconds, calls = calls, outside = outside),
    class = "gpuProfile"
  )
}

#' @rdname gpuProfile
#' @export
print.gpuProfile <- function(x, ...) {
  chkDots(...)
  calls <- x$calls[x$calls$depth == 0L, ]
  cat(sprintf("%.3f s in all. Replaced calls took %.3f s", x$seconds, sum(calls$total)))
  cat(if (nrow(calls)) ":\n" else ".\n")
  if (nrow(calls)) {
    key <- do.call(paste, calls[c("call", "size", "device", "reason")])
    calls$times <- c(table(key)[key])
    calls$seconds <- c(tapply(calls$total, key, sum)[key])
    calls <- calls[!duplicated(key), c("call", "size", "times", "seconds", "device", "reason")]
    longest <- sort(utils::head(order(-calls$seconds), 30L))
    writeLines(table_lines(calls[longest, ]))
    if (nrow(calls) > length(longest)) {
      cat("and", nrow(calls) - length(longest), "shorter kinds of call, which are in $calls\n")
    }
  }
  cat(sprintf("\nOther R code took %.3f s:\n", sum(x$outside$seconds)))
  outside <- x$outside[c(TRUE, any(!is.na(x$outside$within)), TRUE)]
  writeLines(table_lines(utils::head(outside[order(-outside$seconds), ], 10L)))
  invisible(x)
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
  graphics::rect(
    bars$from,
    heights - 0.35,
    bars$to,
    heights + 0.35,
    col = colours[bars$device],
    border = colours[bars$device]
  )
  graphics::axis(2L, seq_along(labels), labels, las = 1L, tick = FALSE)
  legend <- c("GPU", "CPU, by gpurs", "base R")
  graphics::legend("bottom", legend, fill = colours, horiz = TRUE, bty = "n", inset = 1, xpd = NA)
  invisible(x)
}
