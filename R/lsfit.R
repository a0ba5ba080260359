#' Least squares from matrices
#'
#' Equals [lsfit()], so [ls.print()] and [ls.diag()] take the result. As there,
#' the coefficients of a collinear design are in pivoted order.
#'
#' @param x,y,wt,intercept,yname As for [lsfit()].
#' @param tolerance The `tol` of [gpuLm.fit()].
#' @inheritParams gpuLm
#' @return What `lsfit()` returns.
#' @examples
#' ls.print(gpuLsfit(stack.x, stack.loss))
#' @export
gpuLsfit <- function(
  x,
  y,
  wt = NULL,
  intercept = TRUE,
  useSingle = FALSE,
  tolerance = gpuLm.defaultTol(useSingle),
  yname = NULL
) {
  entry_point({
    x <- as_number_matrix(x, "x")
    y <- on_host(as_number_matrix(y, "y"))
    check_response(y, x)
    tol <- if (missing(tolerance)) gpuLm.defaultTol() else check_number(tolerance, "tolerance")
    yname <- yname %or% if (ncol(y) > 1L) numbered_names("Y", y)
    wt <- decoded(wt)
    complete <- complete_rows(x, y, wt)
    design <- matrix_design(if (all(complete)) x else x[complete, , drop = FALSE], intercept)
    if (nrow(design) < ncol(design)) {
      abort_input("there are only ", nrow(design), " complete rows for ", ncol(design), " columns")
    }
    response <- y[complete, , drop = FALSE]
    w <- check_weights(wt[complete], "wt", nrow(design))
    scale <- if (!is.null(w)) sqrt(w)
    fit <- least_squares(design, response, tol, allows_single(useSingle, x), scale = scale)

    residuals <- array(NA_real_, dim(y), if (!is.null(yname)) list(NULL, yname))
    residuals[complete, ] <- if (is.null(w)) {
      fit$residuals
    } else {
      unweighted_residuals(fit, design, response, w, NULL)
    }
    coefficients <- fit$coefficients[fit$pivot, , drop = FALSE]
    coefficients[is.na(coefficients)] <- 0
    dimnames(coefficients) <- list(colnames(design), yname)
    collinear <- fit$rank < ncol(design)
    if (collinear) {
      warn(gettext("'X' matrix was collinear", domain = "R-stats"))
    }
    dimnames(fit$qr) <- list(if (!collinear) rownames(design), colnames(design)[fit$pivot])
    qt <- matrix(fit$effects, ncol = ncol(y), dimnames = list(rownames(response), yname))
    decomposition <- c(list(qt = drop(qt)), fit[c("qr", "qraux", "rank", "pivot")], tol = tol)
    c(
      list(
        coefficients = if (is.null(yname)) coefficients[, 1] else coefficients,
        residuals = if (is.null(yname)) drop(residuals) else residuals
      ),
      if (!is.null(wt)) list(wt = replace(rep(NA, nrow(y)), complete, w)),
      list(intercept = intercept, qr = structure(decomposition, class = "qr"))
    )
  })
}

complete_rows <- function(x, y, wt) {
  if (!is.null(wt) && (!is.numeric(wt) || length(wt) != nrow(y))) {
    abort_argument("wt", "must be numeric, with a value for each of the ", nrow(y), " rows")
  }
  complete <- stats::complete.cases(y, wt, if (!is_finite_throughout(x)) on_host(x))
  dropped <- sum(!complete)
  if (dropped > 0L) {
    warn(dropped, " missing value", if (dropped > 1L) "s", " deleted")
  }
  complete
}

# A name for each column. A lone column needs no number.
numbered_names <- function(letter, x) {
  if (ncol(x) == 1L) letter else sprintf("%s%d", letter, seq_len(ncol(x)))
}

# The columns of `x` under lsfit's names, after a column of ones if one is wanted.
matrix_design <- function(x, intercept) {
  intercept <- check_flag(intercept, "intercept")
  names <- colnames(x) %or% numbered_names("X", x)
  columns <- lapply(seq_len(ncol(x)), function(column) list(list(x, column)))
  names <- c(if (intercept) "Intercept", names)
  new_design(nrow(x), c(if (intercept) list(list()), columns), rownames(x), names)
}
