#' Eigenvalues and eigenvectors
#'
#' Equals [eigen()]. A matrix that is not symmetric, or is complex, is left to
#' R's own LAPACK.
#'
#' @section Signs:
#' Vectors have base R's signs, at every order and on both devices, except where
#' R's own sign turns on the last digit of the input. That happens mostly to
#' vectors whose values lie close together. Vectors of equal values are determined
#' only as a space, here as in R.
#'
#' @param x A square matrix, data frame or [gpuMatrix()], with finite values.
#' @param symmetric Whether to take `x` as symmetric, and read only its lower
#'   triangle. By default it is tested as by [isSymmetric()].
#' @param only.values Whether to leave out the vectors.
#' @param EISPACK Defunct, and without effect, as in base R.
#' @param useSingle Whether float32 may be used, which gives each value to about
#'   six digits of the greatest.
#' @return What [eigen()] returns. Real `vectors` are a [gpuMatrix()] if `x` is.
#' @examples
#' gpuEigen(cor(USArrests))
#' @export
gpuEigen <- function(
  x,
  symmetric,
  only.values = FALSE,
  EISPACK = FALSE, # nolint: object_name_linter.
  useSingle = FALSE
) {
  entry_point({
    x <- check_square(as_number_matrix(x, "x", complex = TRUE))
    only.values <- check_flag(only.values, "only.values")
    single <- allows_single(useSingle)
    check_cells(x)
    symmetric <- if (missing(symmetric)) is_symmetric(x) else check_flag(symmetric, "symmetric")
    if (!symmetric || is.complex(x)) {
      found <- through_host("eigen", list(x, symmetric, only.values))
      if (isS4(x) && !only.values) {
        found$vectors <- unrecorded(rewrapped(found$vectors, is_single(x)))
      }
      return(found)
    }
    found <- checked(native_eigen(x, !only.values, single, isS4(x)))
    if (only.values) {
      return(list(values = found$values, vectors = NULL))
    }
    if (isS4(x)) {
      found$vectors <- new_gpu_matrix(found$vectors, is_single(x))
    }
    structure(found, class = "eigen")
  })
}

# isSymmetric()'s verdict: the mean difference between cells and their mirror images, over the cells
# that differ, relative to their mean size. Four rows are also held to eight times that tolerance.
is_symmetric <- function(x) {
  if (is.complex(x)) {
    return(isSymmetric.matrix(unname(x)))
  }
  sums <- if (is_on_card(x)) {
    gaps <- abs(x * 1 - t(x))
    differs <- gaps > 0
    c(sum(differs), sum(gaps), sum(abs(x * differs * 1)))
  } else {
    checked(native_asymmetry(x))
  }
  if (sums[1] == 0) {
    return(TRUE)
  }
  tolerance <- 100 * .Machine$double.eps
  size <- sums[3] / sums[1]
  row_agrees <- function(k) {
    isTRUE(all.equal(as.double(x[k, ]), as.double(x[, k]), tolerance = 8 * tolerance))
  }
  sums[2] / sums[1] / (if (is.finite(size) && size > tolerance) size else 1) <= tolerance &&
    all(vapply(c(1:2, nrow(x) - 0:1), row_agrees, NA))
}
