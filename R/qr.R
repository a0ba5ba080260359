#' QR decomposition
#'
#' Equals [qr()], in rank, pivoting, signs and layout, so [qr.coef()],
#' [qr.Q()] and the rest work on the result. As in `qr()`, what is stored for
#' columns past the rank is rounding noise.
#'
#' @param x A numeric matrix, data frame or [gpuMatrix()].
#' @param tol A column is aliased if the earlier ones explain all but this share
#'   of its norm.
#' @inheritParams gpuSolve
#' @return An object of class `qr`.
#' @examples
#' decomposition <- gpuQr(cbind(1, cars$speed, 2 * cars$speed))
#' decomposition$rank
#' qr.coef(decomposition, cars$dist)
#' @export
gpuQr <- function(x, tol = 1e-07, useSingle = FALSE) {
  entry_point({
    x <- as_number_matrix(x, "x", complex = TRUE)
    if (is.complex(x)) {
      return(qr(x))
    }
    fit <- least_squares(x, NULL, check_number(tol, "tol"), allows_single(useSingle, x))
    attributes(fit$qr) <- pivoted_attributes(x, fit$pivot)
    fit[c("coefficients", "effects", "residuals")] <- NULL
    class(fit) <- "qr"
    fit
  })
}

# Regresses `y` on `x`, on the listed rows or all, after multiplying each row by its `scale`.
least_squares <- function(x, y, tol, single, rows = NULL, scale = NULL, detailed = TRUE) {
  checked(native_least_squares(x, y, rows, scale, tol, single, detailed), colnames(x))
}

# The attributes that a decomposition of `x` inherits. Picking rows keeps only shape and names.
pivoted_attributes <- function(x, pivot, rows = NULL, bare = !is.null(rows)) {
  if (is.null(rows) && is.matrix(x) && length(attributes(x)) == 1L) {
    return(attributes(x))
  }
  names <- dimnames(x)
  if (!is.null(names[[2]])) {
    names[[2]] <- names[[2]][pivot]
  }
  if (!is.null(names[[1]]) && !is.null(rows)) {
    names[[1]] <- names[[1]][rows]
  }
  others <- if (!bare && !isS4(x)) attributes(x)
  others[c("dim", "dimnames", if (is.list(x)) c("names", "class"))] <- NULL
  c(list(dim = c(if (is.null(rows)) nrow(x) else length(rows), ncol(x)), dimnames = names), others)
}

# A column for each aliased column of a design, with which the design's product is zero. `r` is its
# triangular factor, in the order of `pivot`.
alias_basis <- function(r, pivot, rank) {
  kept <- seq_len(rank)
  aliased <- setdiff(seq_along(pivot), kept)
  shares <- r[kept, aliased, drop = FALSE]
  if (length(shares)) {
    shares <- backsolve(r, shares, rank)
  }
  unname(rbind(-shares, diag(length(aliased)))[order(pivot), , drop = FALSE])
}
