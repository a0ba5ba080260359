#' Linear models
#'
#' `gpuLm()` equals [lm()], and `gpuLm.fit()` equals [lm.fit()], or [lm.wfit()]
#' when given weights. The results are ordinary R objects with a real QR
#' decomposition, so everything that takes an `lm` takes them. Designs larger
#' than the GPU's memory are fitted there in tiles.
#'
#' A row of tiny weight gets its design row times the coefficients as its
#' fitted value, where `lm()` returns rounding noise.
#'
#' @param data As in base R. For data larger than memory, a source such as [gpuCsv()],
#'   [gpuParquet()] or [gpuQuery()]; the result is then a [gpuChunkedFit].
#' @param formula,subset,weights,na.action,model,qr,singular.ok,contrasts,offset
#'   As for [lm()].
#' @param method `"qr"`, or for `gpuLm()` also `"model.frame"`.
#' @param x,y For `gpuLm()`, whether to return the model matrix and the response.
#'   For `gpuLm.fit()`, that matrix, which may be a [gpuMatrix()], and response.
#' @param w Weights, or `NULL`.
#' @param useSingle Whether to factor in float32 and refine the coefficients and
#'   residuals in float64. A design that is too ill-conditioned for this is
#'   fitted in float64, and [gpuLastRun()] says so.
#' @param tol The tolerance of [gpuQr()]. A design in which float32's default
#'   would alias a column is refitted in float64 at float64's default.
#' @param ... For `gpuLm()`, passed to `gpuLm.fit()`, which disregards others
#'   with a warning.
#' @return What the base R function returns.
#' @examples
#' fit <- gpuLm(mpg ~ wt * factor(cyl), mtcars)
#' anova(fit)
#' gpuLm.fit(cbind(1, cars$speed), cars$dist)$coefficients
#' @export
gpuLm <- function(
  formula,
  data,
  subset,
  weights,
  na.action,
  method = "qr",
  model = TRUE,
  x = FALSE,
  y = FALSE,
  qr = TRUE,
  singular.ok = TRUE,
  contrasts = NULL,
  useSingle = FALSE,
  offset,
  ...
) {
  entry_point({
    call <- match.call()
    if (!missing(formula) && !is.null(known <- attr(formula, "gpurs_fit"))) {
      # update() has made this fit from a larger one, for the call as it left it.
      attr(call$formula, "gpurs_fit") <- attr(formula, "gpurs_fit") <- NULL
      if (identical(call, known$call)) {
        return(known)
      }
    }
    if (!missing(data) && is_source(data)) {
      check_chunk_arguments(call, environment(), "qr")
      return(chunked_lm(call, environment(), parent.frame(), contrasts, singular.ok, ...))
    }
    if (!missing(data) && !missing(formula)) {
      expect_fit(formula, data, FALSE)
    }
    frame <- model_frame(call, environment(), parent.frame())
    if (identical(method, "model.frame")) {
      return(frame)
    }
    terms <- attr(frame, "terms")
    response <- numeric_response(frame)
    weights <- check_weights(stats::model.weights(frame), "weights", nrow(frame))
    offset <- check_per_row(stats::model.offset(frame), "offset", nrow(frame), NCOL(response))
    if (!is.matrix(response)) {
      offset <- as.vector(offset)
    }
    design <- NULL
    if (stats::is.empty.model(terms)) {
      fit <- empty_lm(response, weights, offset)
    } else {
      design <- frame_design(terms, frame, contrasts, if (x) Inf else 2e5)
      fit <- gpuLm.fit(
        design,
        response,
        weights,
        offset,
        method,
        useSingle,
        singular.ok = singular.ok,
        ...
      )
    }
    class(fit) <- c(if (is.matrix(response)) "mlm", "lm")
    extras <- list(
      na.action = attr(frame, "na.action"),
      offset = offset,
      contrasts = attr(design, "contrasts"),
      xlevels = frame_levels(terms, frame),
      call = call,
      terms = terms,
      model = if (model) frame,
      x = if (x) design,
      y = if (y) response
    )
    with_parts(fit, c(extras, if (!qr) list(qr = NULL)))
  })
}

# The fit with these parts set, and without those that are NULL.
with_parts <- function(fit, parts) {
  for (name in names(parts)) {
    fit[[name]] <- parts[[name]]
  }
  fit
}

numeric_response <- function(frame) {
  check_has_response(attr(frame, "terms"))
  if (!is_numeric_response(frame[[1]])) {
    abort_input("the response must be numeric, not of class ", class(frame[[1]])[1])
  }
  stats::model.response(frame, "numeric")
}

empty_lm <- function(y, weights, offset) {
  list(
    coefficients = if (is.matrix(y)) matrix(NA_real_, 0, ncol(y)) else numeric(),
    residuals = if (is.null(offset)) y else y - offset,
    fitted.values = if (is.null(offset)) 0 * y else offset,
    weights = weights,
    rank = 0L,
    df.residual = if (is.null(weights)) NROW(y) else sum(weights != 0)
  )
}

# nolint start: object_name_linter. The name is gputools'.
#' @rdname gpuLm
#' @export
gpuLm.defaultTol <- function(useSingle = FALSE) {
  # nolint end
  if (allows_single(useSingle)) 1e-4 else 1e-7
}

# nolint start: object_name_linter. The name is gputools'.
#' @rdname gpuLm
#' @export
gpuLm.fit <- function(
  # nolint end
  x,
  y,
  w = NULL,
  offset = NULL,
  method = "qr",
  useSingle = FALSE,
  tol = gpuLm.defaultTol(useSingle),
  singular.ok = TRUE,
  ...
) {
  entry_point({
    x <- as_design(x)
    y <- check_response(y, x, keeps_times = TRUE)
    w <- check_weights(w, "w", nrow(x))
    offset <- check_per_row(offset, "offset", nrow(x), NCOL(y))
    if (!identical(method, "qr")) {
      warn("`method` must be \"qr\", which is used instead")
    }
    chkDots(...)
    if (!is.null(offset)) {
      y <- y - if (NCOL(offset) == 1L) as.vector(offset) else offset
    }
    rows <- if (!is.null(w) && min(w) == 0) which(w > 0)
    if (ncol(x) == 0L || identical(rows, integer())) {
      return(fit_of_nothing(x, y, w))
    }
    # Whatever float32's tolerance would alias is beyond float32, and so is judged in float64.
    tol <- if (missing(tol)) gpuLm.defaultTol() else check_number(tol, "tol")
    fit <- least_squares(x, y, tol, allows_single(useSingle, x), rows, if (!is.null(w)) sqrt(w))
    if (fit$rank < ncol(x) && !check_flag(singular.ok, "singular.ok")) {
      abort_aliased(x, fit$coefficients[, 1])
    }
    attributes(fit$qr) <- pivoted_attributes(x, fit$pivot, rows)
    # Here the long parts have one owner, so they take their attributes without a copy.
    if (!is.null(w)) {
      fit$residuals <- unweighted_residuals(fit, x, y, w, rows)
    }
    attributes(fit$residuals) <- attributes(y)
    attributes(fit$effects) <- effect_attributes(fit, x, y, rows)
    new_lm_fit(fit, x, y, w, offset, tol)
  })
}

# `keeps_times` lets dates and times through with their class, as lm.fit() does.
check_response <- function(y, x, keeps_times = FALSE) {
  if (!keeps_times || !inherits(y, c("Date", "POSIXct"))) {
    y <- on_host(as_numbers(y, "y"))
  } else if (inherits(y, "IDate")) {
    # data.table's dates cannot hold fractions.
    class(y) <- "Date"
  }
  if (nrow(x) == 0L) {
    abort_no_rows()
  }
  if (NROW(y) != nrow(x) || NCOL(y) == 0L) {
    abort_nonconforming(list(x = x, y = y))
  }
  if (NCOL(y) == 1L) base::drop(y) else y
}

abort_aliased <- function(x, coefficients) {
  names <- coefficient_names(x)[is.na(coefficients)]
  fault <- "`singular.ok` is FALSE, but other columns already span "
  abort("singular", fault, toString(names, 200), fields = list(aliased = names))
}

# With no column, or no row of any weight, nothing is estimated. Which parts such a fit has, and of
# which types, depends on whether it is weighted.
fit_of_nothing <- function(x, y, w) {
  keep <- function(values) if (ncol(x) == 0L) values else numeric()
  fit <- list(coefficients = rep(NA_real_, ncol(x)), residuals = keep(y))
  fit$fitted.values <- 0 * fit$residuals
  fit$weights <- keep(w)
  c(fit, list(rank = if (is.null(w)) 0 else 0L, df.residual = length(fit$residuals)))
}

# For a design without names the last `rank` are NA, as in glm.fit.
effect_names <- function(pivoted_names, rank, n) {
  names <- character(n)
  if (is.null(pivoted_names)) {
    names[n - rank + seq_len(rank)] <- NA
  } else {
    names[seq_len(rank)] <- pivoted_names[seq_len(rank)]
  }
  names
}

coefficient_names <- function(x) colnames(x, do.NULL = FALSE, prefix = "x")

effect_attributes <- function(fit, x, y, rows) {
  names <- effect_names(coefficient_names(x)[fit$pivot], fit$rank, nrow(fit$qr))
  own <- if (is.matrix(y)) {
    list(dim = c(length(names), ncol(y)), dimnames = list(names, colnames(y)))
  } else {
    list(names = names)
  }
  replace(as.list(if (is.null(rows)) attributes(y)), names(own), own)
}

new_lm_fit <- function(fit, x, y, w, offset, tol) {
  coefficients <- fit$coefficients
  effects <- fit$effects
  residuals <- fit$residuals
  if (is.matrix(y)) {
    dimnames(coefficients) <- list(coefficient_names(x), colnames(y))
  } else {
    attributes(coefficients) <- list(names = coefficient_names(x))
  }
  fitted <- y - residuals
  if (!is.null(offset)) {
    fitted <- fitted + if (NCOL(offset) == 1L) as.vector(offset) else offset
  }
  decomposition <- `class<-`(c(fit[c("qr", "qraux", "pivot")], tol = tol, fit["rank"]), "qr")
  c(
    list(coefficients = coefficients, residuals = residuals),
    if (is.null(w)) {
      list(effects = effects, rank = fit$rank, fitted.values = fitted)
    } else {
      list(fitted.values = fitted, effects = effects, weights = w, rank = fit$rank)
    },
    list(assign = attr(x, "assign"), qr = decomposition, df.residual = nrow(fit$qr) - fit$rank)
  )
}

# Dividing by a tiny weight would magnify rounding errors, so such rows are predicted instead.
unweighted_residuals <- function(fit, x, y, w, rows) {
  if (is.null(rows)) {
    rows <- TRUE
  }
  residuals <- matrix(0, length(w), NCOL(y))
  residuals[rows, ] <- fit$residuals / sqrt(w[rows])
  light <- which(w <= 1e-8 * max(w))
  for (k in seq_len(if (length(light)) NCOL(y) else 0L)) {
    observed <- .subset(y, light + (k - 1) * length(w))
    residuals[light, k] <- observed - linear_predictor(x, fit$coefficients[, k])[light]
  }
  residuals
}
