# Repeats a replaced call in base R, and measures how far the results differ.

# The value of `expr`, which makes a model frame and so runs the user's code. While a call is being
# compared, its frames are kept, and its repetition gets them without evaluating `expr`.
once <- function(expr) {
  frames <- acceleration$frames
  if (is.null(frames)) {
    return(expr)
  }
  acceleration$frames <- NULL
  on.exit(acceleration$frames <- frames)
  if (acceleration$is_suspended && length(frames$kept)) {
    value <- frames$kept[[1L]]
    frames$kept <- frames$kept[-1L]
    return(value)
  }
  began <- clock()
  frames$kept <- c(frames$kept, list(expr))
  frames$seconds <- frames$seconds + clock() - began
  expr
}

# Prepares to repeat the call of `f` in `frame`. The result is a function of our value, which gives
# the `base` seconds and the `difference`.
repetition <- function(frame, f, row) {
  names <- supplied_names(frame, f)
  unforced <- intersect(names, row$unforced)
  arguments <- c(
    mget(setdiff(names, unforced), frame),
    stats::setNames(vector("list", length(unforced)), unforced),
    if ("..." %in% names(formals(f))) eval(quote(list(...)), frame)
  )
  caller <- call_from(frame, parent.frame)
  frames <- acceleration$frames <- list2env(list(kept = list(), seconds = 0))
  seed <- random_seed()
  function(ours) {
    # Without a frame, the data was of a kind that R cannot take.
    if (length(unforced) && !length(frames$kept)) {
      return(list())
    }
    final_seed <- random_seed()
    suspend <- function(is_suspended) {
      acceleration$is_suspended <- is_suspended
      intercept_routines()
    }
    suspend(TRUE)
    on.exit({
      suspend(FALSE)
      set_seed(final_seed)
    })
    set_seed(seed)
    seconds <- frames$seconds
    theirs <- unrecorded(silently({
      began <- clock()
      value <- do.call(f, arguments, TRUE, caller)
      seconds <- seconds + clock() - began
      value
    }))
    gap <- if (inherits(theirs, "error")) {
      Inf
    } else if (identical(ours, theirs)) {
      0
    } else {
      largest_gap(row$compared(ours, arguments), row$compared(theirs, arguments))
    }
    list(base = seconds, difference = gap)
  }
}

# The value of `expr` or its error, with nothing shown.
silently <- function(expr) {
  utils::capture.output(value <- unless_failing(suppressWarnings(suppressMessages(expr)), identity))
  value
}

# The largest difference in any vector of a result, relative to the largest value in that vector.
# Another shape, other labels or other missing values differ infinitely.
largest_gap <- function(ours, theirs) {
  labels <- function(x) list(length(x), dim(x), names(x), dimnames(x))
  if (!is.list(theirs) && !is.atomic(theirs)) {
    return(0)
  }
  if (!identical(labels(ours), labels(theirs))) {
    return(Inf)
  }
  if (is.list(theirs)) {
    return(max(0, unlist(Map(largest_gap, unclass(ours), unclass(theirs)))))
  }
  if (!is.numeric(theirs) || !is.numeric(ours)) {
    return(if (identical(as.vector(ours), as.vector(theirs))) 0 else Inf)
  }
  weights <- attr(theirs, "gpurs_firmness")
  ours <- as.vector(ours, "double")
  theirs <- as.vector(theirs, "double")
  if (!is.null(weights)) {
    rows <- length(theirs) / max(1L, length(weights))
    agreement <- .colSums(ours * theirs, rows, length(weights))
    ours <- theirs + (ours * rep(sign(agreement), each = rows) - theirs) * rep(weights, each = rows)
  }
  is_finite <- is.finite(theirs)
  kinds <- function(x) replace(x[!is_finite], is.na(x[!is_finite]), NA)
  if (!identical(is.finite(ours), is_finite) || !identical(kinds(ours), kinds(theirs))) {
    return(Inf)
  }
  gap <- max(0, abs(ours - theirs)[is_finite])
  if (gap == 0) 0 else gap / max(abs(theirs[is_finite]), abs(ours[is_finite]))
}

# Marks columns whose signs are arbitrary. A column is also only as well determined as its value is
# apart from the other `values`, so its difference counts in that proportion.
as_directions <- function(x, values, has_rest = NROW(x) > length(values)) {
  if (!is.double(x) || !is.matrix(x) || !is.double(values)) {
    return(x)
  }
  steps <- abs(diff(c(Inf, values, if (has_rest) 0 else -Inf)))
  apart <- pmin(steps[-1L], steps[-length(steps)]) / max(abs(values), .Machine$double.xmin)
  structure(x, gpurs_firmness = pmin(1, 1e3 * c(apart, numeric(ncol(x)))[seq_len(ncol(x))]))
}

# A function that gives a result with those of its `parts` marked, by its `values`. A centre may be
# all rounding noise, so it is judged beside those.
with_directions <- function(values, parts) {
  function(found, ...) {
    found$center <- if (is.double(found$center)) c(found$center, found[[values]])
    parts <- intersect(parts, names(found))
    found[parts] <- lapply(found[parts], as_directions, found[[values]])
    found
  }
}

eigen_parts <- with_directions("values", "vectors")
svd_parts <- with_directions("d", c("u", "v"))
prcomp_parts <- with_directions("sdev", c("rotation", "x"))
princomp_parts <- with_directions("sdev", c("loadings", "scores"))
cancor_parts <- with_directions("cor", c("xcoef", "ycoef"))

cmdscale_parts <- function(found, ...) {
  found <- if (is.list(found)) found else list(points = found)
  found$points <- as_directions(found$points, colSums(found$points^2))
  found
}

# A product may cancel to rounding noise, so it is judged beside the size of its factors.
product_parts <- function(found, arguments) {
  sizes <- vapply(Filter(is_plain, arguments), function(x) max(0, abs(x[is.finite(x)])), 0)
  list(c(found, prod(sizes)), dimnames(found))
}

# Past the rank a decomposition holds rounding noise. In a balanced design noise chooses its signs.
qr_parts <- function(qr, ...) {
  list(abs(qr.R(qr)[seq_len(qr$rank), , drop = FALSE]), qr$pivot)
}

# Residuals and effects may be all noise, and follow from these.
fit_parts <- function(fit, ...) {
  if (is.data.frame(fit)) {
    return(fit)
  }
  parts <- c("coefficients", "fitted.values", "rank", "df.residual", "iter", "converged")
  deviances <- c(fit[["deviance"]], fit[["null.deviance"]])
  c(fit[intersect(parts, names(fit))], list(deviances), if (!is.null(fit$qr)) qr_parts(fit$qr))
}

# Tells what the comparisons found, with a line for each function.
report_comparison <- function(record) {
  routines <- recorded_routines(record)
  routines[c("call", "total")] <- routines[c("routine", "seconds")]
  calls <- recorded_calls(record)
  calls$times <- rep(1, nrow(calls))
  columns <- c("call", "times", "total", "base", "difference")
  calls <- rbind(calls[columns], routines[columns])
  calls <- calls[!is.na(calls$difference), ]
  if (!nrow(calls)) {
    return(message("gpurs ran no call in place of base R, so there was nothing to compare"))
  }
  by_name <- function(values, f) c(tapply(values, factor(calls$call, unique(calls$call)), f))
  gaps <- by_name(calls$difference, max)
  lines <- table_lines(list(
    call = names(gaps),
    times = sprintf("%.0f", by_name(calls$times, sum)),
    `largest difference` = sprintf("%.1e", gaps),
    `gpurs seconds` = by_name(calls$total, sum),
    `base R seconds` = by_name(calls$base, sum)
  ))
  message(paste(lines, collapse = "\n"))
  real <- gaps[gaps > vapply(names(gaps), \(name) replacements[[name]]$tolerance %or% 1e-6, 0)]
  if (length(real)) {
    warning(warningCondition(
      paste("gpurs differs from base R in", toString(sprintf("%s(), by %.1e", names(real), real))),
      differences = real,
      class = "gpurs_warning_difference"
    ))
  }
}
