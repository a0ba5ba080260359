#' k-means clustering
#'
#' Equals [kmeans()]: for the same seed it gives the same clusters, iterations
#' and warnings, and leaves the generator in the same state. On x86-64 the
#' centres and the clusters' sums of squares agree bit for bit.
#'
#' Lloyd's algorithm runs on the GPU if two copies of `x` fit there, or on all of
#' the CPU's threads. The other two move one point at a time, so each start has
#' one thread of the CPU, and the starts run side by side.
#'
#' @param x A numeric matrix, data frame or [gpuMatrix()], with one point per
#'   row. Values must be finite.
#' @param centers The number of clusters, whose first centres are then drawn from
#'   the rows, or a matrix of distinct first centres.
#' @param iter.max The most iterations of a start.
#' @param nstart The number of starts, if `centers` is a number.
#' @param algorithm As in [kmeans()]. `"Forgy"` is `"Lloyd"`.
#' @param trace If it is set, [kmeans()] does the work and prints its steps.
#' @return An object of class `kmeans`.
#' @examples
#' set.seed(1)
#' fit <- gpuKmeans(iris[1:4], 3, nstart = 10)
#' table(fit$cluster, iris$Species)
#' @export
gpuKmeans <- function(
  x,
  centers,
  iter.max = 10L,
  nstart = 1L,
  algorithm = c("Hartigan-Wong", "Lloyd", "Forgy", "MacQueen"),
  trace = FALSE
) {
  entry_point({
    x <- as_points(x, "x")
    check_not_empty(x)
    if (missing(centers)) {
      abort_argument("centers", "must be a number or a matrix")
    }
    choices <- eval(formals(gpuKmeans)$algorithm)
    algorithm <- if (identical(algorithm, choices)) choices[1L] else algorithm
    algorithm <- sub("Forgy", "Lloyd", match_choice(algorithm, "algorithm", choices))
    iterations <- check_order(iter.max, "iter.max", .Machine$integer.max - 1)
    if (!isFALSE(trace) && check_number(trace + 0, "trace") > 0) {
      record_handover("stats", "it alone can trace its steps")
      stats::kmeans(x, on_host(centers), iter.max, nstart, algorithm, trace)
    } else {
      starts <- naming_cells(first_centres(x, centers, nstart), list(x = x))
      fit_kmeans(x, starts, algorithm, iterations)
    }
  })
}

# An array of coordinates by clusters by starts. Rows are drawn as kmeans() draws them.
first_centres <- function(x, centers, nstart) {
  starts <- check_order(nstart, "nstart", .Machine$integer.max)
  are_distinct <- function(rows) length(checked(native_distinct_rows(rows))) == nrow(rows)
  as_starts <- function(rows, starts) {
    array(as.double(t(rows)), c(ncol(x), nrow(rows) / starts, starts))
  }
  if (length(centers) != 1L) {
    centers <- as_points(centers, "centers")
    check_finite(centers, "centers")
    if (ncol(centers) != ncol(x) || nrow(centers) > nrow(x) || !nrow(centers)) {
      abort_shape("centers", centers, "must have the columns of `x` and no more rows")
    }
    if (!are_distinct(centers)) {
      abort_argument("centers", "has rows that are not distinct")
    }
    return(as_starts(centers, 1L))
  }
  k <- check_order(c(centers), "centers", nrow(x), "the rows of `x`")
  drawn <- if (starts == 1L) x[sample.int(nrow(x), k), , drop = FALSE]
  if (is.null(drawn) || !are_distinct(drawn)) {
    rows <- checked(native_distinct_rows(x))
    if (length(rows) < k) {
      abort_argument("centers", "is ", k, ", but `x` has only ", length(rows), " distinct rows")
    }
    drawn <- x[rows[replicate(starts, sample.int(length(rows), k))], , drop = FALSE]
  }
  as_starts(drawn, starts)
}

fit_kmeans <- function(x, starts, algorithm, iterations) {
  k <- ncol(starts)
  algorithm <- if (k == 1L) "MacQueen" else algorithm
  transfers <- algorithm == "Hartigan-Wong"
  if (transfers && k == nrow(x)) {
    abort_input("Hartigan and Wong's algorithm needs fewer centres than rows")
  }
  found <- naming_cells(checked(native_kmeans(x, starts, k, algorithm, iterations)), list(x = x))
  faults <- vapply(seq_along(found$iterations), report_start, 0L, found, transfers, iterations)
  fault <- faults[found$best]
  within <- sum(found$withinss)
  structure(
    list(
      cluster = stats::setNames(found$cluster, rownames(x)),
      centers = matrix(found$centers, k, byrow = TRUE, dimnames = list(seq_len(k), colnames(x))),
      totss = found$totss,
      withinss = found$withinss,
      tot.withinss = within,
      betweenss = found$totss - within,
      size = found$size,
      iter = found$iterations[found$best],
      ifault = if (transfers || fault) fault
    ),
    class = "kmeans"
  )
}

# Gives the conditions that kmeans() gives for a start, and returns its `ifault`. Only Hartigan and
# Wong's algorithm `transfers`.
report_start <- function(start, found, transfers, iterations) {
  say <- function(text, count) warning(sprintf(text, count), call. = FALSE, domain = NA)
  report_empty <- function() {
    text <- "empty cluster: try a better set of initial centers"
    if (found$has_empty_cluster[start]) (if (transfers) abort_input else warn_as_stats)(text)
  }
  report_empty()
  if (found$has_cycled[start]) {
    text <- gettext("Quick-TRANSfer stage steps exceeded maximum (= %d)", domain = "R-stats")
    say(text, min(50 * length(found$cluster), .Machine$integer.max))
  }
  is_late <- found$iterations[start] > iterations
  if (is_late) {
    texts <- paste0("did not converge in %d iteration", c("", "s"))
    say(ngettext(iterations, texts[1L], texts[2L], domain = "R-stats"), iterations)
  }
  report_empty()
  2L * is_late + 4L * found$has_cycled[start]
}
