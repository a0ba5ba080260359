#' Is a GPU worth it for my job?
#'
#' Times operations over a range of sizes in base R and on both of the package's
#' paths, on generated data, and checks that the results agree. `plot()` draws the
#' curves and marks the size from which the GPU is the fastest.
#'
#' A size is a number of rows, `n`:
#'
#' | Operation | Job |
#' |---|---|
#' | `"product"`, `"solve"`, `"cor"` | An `n` by `n` matrix; one right-hand side |
#' | `"qr"`, `"kendall"` | `n / 4` columns |
#' | `"lm"`, `"glm"` | `lm.fit()`, and a logistic `glm.fit()`, on 50 columns |
#' | `"multinom"` | Four classes and 20 columns; no base R time |
#' | `"dist"`, `"distClust"` | 50 columns; average linkage |
#' | `"hclust"`, `"matrixFree"` | 10 columns; average linkage, and Ward's without distances |
#' | `"mi"` | `n / 2` columns; no base R time |
#' | `"sparse"` | 20 non-zeros in each row, times a vector |
#'
#' @param operations Names from the table below.
#' @param sizes Numbers of rows. By default each operation has its own.
#' @param columns The number of columns, if not that of the table.
#' @param useSingle Whether float32 may be used.
#' @param limit A path that has taken this many seconds is left out at larger sizes.
#' @param x A result of `gpuBenchmark()`.
#' @param ... Passed to [matplot()].
#' @return A data frame with a row for each `operation` and `size`: the seconds of
#'   `base`, `cpu` and `gpu`, with `NA` for a path that was not run, and whether
#'   the results `agree`. Starting the GPU is not counted. `plot()` invisibly
#'   returns each operation's crossover, or `NA` if there is none.
#' @examples
#' times <- gpuBenchmark("dist", sizes = c(100, 200, 400))
#' times
#' plot(times)
#' @export
gpuBenchmark <- function(
  operations = c("product", "solve", "lm", "distClust"),
  sizes = NULL,
  columns = NULL,
  useSingle = FALSE,
  limit = 1
) {
  entry_point({
    choices <- available_workloads()
    operations <- unname(vapply(operations, match_choice, "", "operations", choices))
    if (!length(operations) || (!is.null(sizes) && !length(sizes))) {
      abort_input("`operations` and `sizes` must not be empty")
    }
    sizes <- sort(unique(vapply(sizes, check_count, 1L, "sizes", 2L)))
    columns <- if (!is.null(columns)) check_count(columns, "columns")
    single <- allows_single(useSingle)
    limit <- check_number(limit, "limit")
    paths <- c("base", "cpu", if (gpuInfo()$available) "gpu")
    on.exit(end_progress())
    timed <- function(k) {
      show_progress((k - 1) / length(operations))
      benchmark_sizes(operations[k], sizes, columns, single, limit, paths)
    }
    times <- with_own_seed(do.call(rbind, lapply(seq_along(operations), timed)))
    if (any(!times$agree, na.rm = TRUE)) {
      warn("the paths disagree on ", toString(unique(times$operation[which(!times$agree)])))
    }
    structure(times, class = c("gpuBenchmark", "data.frame"))
  })
}

benchmark_sizes <- function(name, sizes, columns, single, limit, paths) {
  sizes <- if (length(sizes)) sizes else workloads[[name]]$sizes
  times <- data.frame(operation = name, size = sizes)
  times[c("base", "cpu", "gpu", "agree")] <- list(NA_real_, NA_real_, NA_real_, NA)
  for (row in seq_along(sizes)) {
    if (!length(paths)) {
      break
    }
    width <- columns %or% workloads[[name]]$columns(sizes[row])
    job <- make_workload(name, sizes[row], width, single)
    reference <- NULL
    for (path in setdiff(paths, if (is.null(job$base)) "base")) {
      timed <- if (path == "base") time_on("cpu", job$base) else time_on(path, job$ours)
      times[row, path] <- timed$seconds
      if (is.null(reference)) {
        reference <- job$part(timed$value)
        next
      }
      tol <- if (single) 1e-3 else 1e-7
      same <- all.equal(reference, job$part(timed$value), tolerance = tol, check.attributes = FALSE)
      times$agree[row] <- isTRUE(same) && !isFALSE(times$agree[row])
    }
    paths <- paths[which(times[row, paths] <= limit)]
  }
  times
}

# The size from which the GPU stays the fastest, interpolated between the sizes on either side.
crossover <- function(times) {
  lead <- log(pmin(times$base, times$cpu, na.rm = TRUE) / times$gpu)
  size <- log(times$size[!is.na(lead)])
  lead <- lead[!is.na(lead)]
  behind <- max(0L, which(lead <= 0))
  if (behind == length(lead)) {
    return(NA_real_)
  }
  exp(if (behind == 0L) size[1] else stats::approx(lead[behind + 0:1], size[behind + 0:1], 0)$y)
}

#' @rdname gpuBenchmark
#' @export
plot.gpuBenchmark <- function(x, ...) {
  panels <- split(x, factor(x$operation, unique(x$operation)))
  old <- graphics::par(mfrow = grDevices::n2mfrow(length(panels)))
  on.exit(graphics::par(old))
  colours <- c(base = "grey40", cpu = "#0072B2", gpu = "#D55E00")
  labels <- c(base = "base R", cpu = "gpurs, CPU", gpu = "gpurs, GPU")
  draw <- function(times) {
    paths <- names(colours)[colSums(!is.na(times[names(colours)])) > 0]
    settings <- list(
      x = times$size,
      y = as.matrix(times[paths]),
      log = "xy",
      type = "o",
      lty = 1,
      pch = 16,
      col = colours[paths],
      main = times$operation[1],
      xlab = "rows",
      ylab = "seconds"
    )
    do.call(graphics::matplot, utils::modifyList(settings, list(...)))
    graphics::legend("topleft", labels[paths], col = colours[paths], lty = 1, pch = 16, bty = "n")
    size <- crossover(times)
    if (!is.na(size)) {
      graphics::abline(v = size, lty = 3)
      graphics::mtext(paste("GPU fastest from", signif(size, 2), "rows"), cex = 0.7)
    }
    size
  }
  invisible(vapply(panels, draw, 1))
}
