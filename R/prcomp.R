#' Principal components
#'
#' Equals [prcomp()], for a matrix or for a formula. It takes the singular values
#' of the data, never of their cross-product, so small components keep their
#' accuracy. Data at least four times as long as wide need not fit on the GPU.
#'
#' @inheritSection gpuEigen Signs
#' @param x A matrix, data frame or [gpuMatrix()] with finite values, or a formula
#'   without a response.
#' @param ... The other arguments of [prcomp()], in its order: `retx`, `center`,
#'   `scale.`, `tol` and `rank.`, and before them for a formula `data`, `subset`
#'   and `na.action`.
#' @inheritParams gpuEigen
#' @return An object of class `prcomp`. Its scores `x` are a [gpuMatrix()] if the
#'   data are.
#' @examples
#' summary(gpuPrcomp(USArrests, scale. = TRUE))
#' gpuPrcomp(~ Ozone + Wind + Temp, airquality, rank. = 2)
#' @export
gpuPrcomp <- function(x, ..., useSingle = FALSE) {
  entry_point({
    single <- allows_single(useSingle)
    if (!missing(x) && !inherits(x, "formula")) {
      return(principal_components(x, ..., single = single))
    }
    call <- match.call(envir = parent.frame())
    names(call)[names(call) == "x"] <- "formula"
    request <- list(call = match.call(formula_components, call), caller = parent.frame())
    if (missing(x)) {
      formula_components(..., request = request, single = single)
    } else {
      formula_components(x, ..., request = request, single = single)
    }
  })
}

# `request` has the user's `call`, and the environment of its `caller`.
formula_components <- function(formula, data = NULL, subset, na.action, ..., request, single) {
  if (missing(formula) || length(formula) != 2L) {
    abort_argument("x", "must be a matrix, or a formula without a response")
  }
  frame <- model_frame(request$call, environment(), request$caller)
  terms <- attr(frame, "terms")
  is_used <- rowSums(as.matrix(attr(terms, "factors"))) > 0
  unsuited <- names(Filter(Negate(is.numeric), frame[which(is_used)]))
  if (length(unsuited)) {
    abort_input("principal components need numeric variables, but `", unsuited[1], "` is not")
  }
  attr(terms, "intercept") <- 0L
  fit <- principal_components(stats::model.matrix(terms, frame), ..., single = single)
  fit$call <- request$call
  fit$na.action <- attr(frame, "na.action")
  fit[["x"]] <- if (!is.null(fit[["x"]])) stats::napredict(fit$na.action, fit[["x"]])
  fit
}

# nolint start: object_name_linter. The arguments are prcomp()'s.
principal_components <- function(
  x,
  retx = TRUE,
  center = TRUE,
  scale. = FALSE,
  tol = NULL,
  rank. = NULL,
  ...,
  single
) {
  chkDots(..., which.call = -2L)
  x <- check_not_empty(as_number_matrix(x, "x", complex = TRUE))
  retx <- check_flag(retx, "retx")
  center <- check_per_column(center, "center", x)
  scale. <- check_per_column(scale., "scale.", x)
  tol <- if (!is.null(tol)) check_number(tol, "tol")
  count <- min(dim(x), if (!is.null(rank.)) check_order(rank., "rank.", Inf))
  check_cells(x)
  standard <- if (!is.complex(x)) column_standard(x, center, scale.)
  if (is.null(standard)) {
    return(through_host("prcomp", list(x, retx, center, scale., tol, rank.)))
  }
  # nolint end
  check_standard(standard, x)
  data <- standardised(x, standard)
  found <- checked(native_svd(data, 0L, count, single, FALSE))
  sdev <- found$d / sqrt(max(1, nrow(x) - 1))
  kept <- seq_len(min(count, if (!is.null(tol)) sum(sdev > sdev[1L] * tol)))
  names <- sprintf("PC%d", kept)
  fit <- list(
    sdev = sdev,
    rotation = `dimnames<-`(found$v[, kept, drop = FALSE], list(colnames(x), names)),
    # R reports what an earlier scale() left on the data, too.
    center = standard$center %or% attr(x, "scaled:center") %or% FALSE,
    scale = standard$scale %or% attr(x, "scaled:scale") %or% FALSE
  )
  if (retx) {
    sizes <- c(dim(x), length(kept))
    scores <- unrecorded(checked(
      native_product(data, FALSE, fit$rotation, FALSE, sizes, single, isS4(x))
    ))
    shape <- list(dim = sizes[-2L], dimnames = joined_dimnames(x, 1L, fit$rotation, 2L))
    fit$x <- as_result(scores, isS4(x), is_single(x), shape)
  }
  structure(fit, class = "prcomp")
}

check_standard <- function(standard, x) {
  if (!all(is.finite(standard$center)) || anyNA(standard$scale)) {
    abort_input("`center` and `scale.` must have finite values")
  }
  if (any(standard$scale == 0)) {
    place <- which(standard$scale == 0)[[1L]]
    fault <- " is constant or has a scale of zero, so it cannot be given unit variance"
    abort_input("column ", describe_place(place, colnames(x)), fault, fields = list(places = place))
  }
}
