#' Matrix products
#'
#' `gpuMatMult(a, b)` equals `a %*% b`, and the next two equal [crossprod()]
#' and [tcrossprod()]. `cpuMatMult()` is `gpuMatMult()` kept on the CPU.
#' Products too large for the GPU's memory run there in tiles.
#'
#' @section Sparse matrices:
#' Either operand may be of any sparse class of the Matrix package. It is never
#' made dense, and the product with a dense operand is an ordinary matrix, in
#' float64. The product of two sparse matrices is left to Matrix, and is sparse.
#'
#' One product rarely repays the upload, so keep a matrix that is used again in a
#' [gpuMatrix()]. The GPU has four kernels, and [gpuLastRun()] names the one that
#' ran. The choice is made again at a matrix's third product, so results may
#' change by rounding there. From then on they repeat bit for bit.
#'
#' @param a,b Numeric matrices, vectors, data frames or [gpuMatrix()] objects.
#'   Complex input is handed to base R.
#' @param useSingle Whether float32 may be used where it is faster, which gives
#'   about seven significant digits.
#' @return A matrix, or a [gpuMatrix()] if an operand is one.
#' @examples
#' x <- as.matrix(mtcars)
#' all.equal(gpuCrossprod(x), crossprod(x))
#' gpuMatMult(matrix(1:6, 3), 1:2)
#' @export
gpuMatMult <- function(a, b, useSingle = FALSE) {
  entry_point({
    if (is.null(b)) {
      abort_argument("b", "must be numeric, not NULL")
    }
    product(a, FALSE, b, FALSE, useSingle)
  })
}

#' @rdname gpuMatMult
#' @export
gpuCrossprod <- function(a, b = NULL, useSingle = FALSE) {
  entry_point(product(a, TRUE, b, FALSE, useSingle))
}

#' @rdname gpuMatMult
#' @export
gpuTcrossprod <- function(a, b = NULL, useSingle = FALSE) {
  entry_point(product(a, FALSE, b, TRUE, useSingle))
}

#' @rdname gpuMatMult
#' @export
cpuMatMult <- function(a, b, useSingle = FALSE) {
  entry_point({
    force(a)
    force(b)
    old <- options(gpurs.device = "cpu")
    on.exit(options(old))
    gpuMatMult(a, b, useSingle)
  })
}

# `ta` and `tb` say which operands are transposed. Without `b`, `a` stands on both sides.
product <- function(a, ta, b, tb, single) {
  if (is_sparse(a) || is_sparse(b)) {
    allows_single(single)
    return(sparse_product(a, ta, b, tb))
  }
  a <- as_numbers(a, "a", complex = TRUE)
  b <- if (!is.null(b)) as_numbers(b, "b", complex = TRUE)
  right <- if (is.null(b)) a else b
  sizes <- product_sizes(a, ta, right, tb)
  if (is.complex(a) || is.complex(b)) {
    return(get(product_name(ta, tb), baseenv())(on_host(a), on_host(right)))
  }
  single <- allows_single(single, a, b)
  resident <- isS4(a) || isS4(b)
  result <- checked(native_product(a, ta, b, tb, sizes, single, resident))
  # The names of a one-way table count only in an outer product, and only if it is not transposed.
  if (sizes[2L] == 1L && !tb) {
    a <- if (length(dim(a)) == 1L && !ta) as_column(a) else a
    right <- if (length(dim(right)) == 1L) t(as_column(right)) else right
  }
  names <- joined_dimnames(a, 1L + ta, right, 2L - tb)
  if (!is.null(names)) {
    dimnames(result) <- names
  }
  if (resident) new_gpu_matrix(result, single) else result
}

product_name <- function(ta, tb) c("%*%", "crossprod", "tcrossprod")[1L + ta + 2L * tb]

as_column <- function(x) array(x, c(length(x), 1L), c(dimnames(x) %or% list(NULL), list(NULL)))

# The rows of the result, the inner dimension and the columns. A vector is taken along the inner
# dimension if that fits and across it otherwise, but `tcrossprod` prefers the outer product.
product_sizes <- function(a, ta, b, tb) {
  left <- dim(a)
  right <- dim(b)
  vectors <- c(length(left) != 2L, length(right) != 2L)
  if (ta) {
    left <- left[2:1]
  }
  if (tb) {
    right <- right[2:1]
  }
  if (all(vectors)) {
    inner <- length(a) == length(b) && !tb
    if (inner || tb || length(a) == 1L || length(b) == 1L) {
      return(if (inner) c(1L, length(a), 1L) else c(length(a), 1L, length(b)))
    }
  } else {
    if (vectors[1]) {
      left <- if (length(a) == right[1]) c(1L, length(a)) else c(length(a), 1L)
    }
    if (vectors[2]) {
      right <- if (length(b) == left[2]) c(length(b), 1L) else c(1L, length(b))
    }
    if (left[2] == right[1]) {
      return(c(left, right[2]))
    }
  }
  abort_nonconforming(list(a = a, b = b))
}

# Dimnames from one margin of `a` and one of `b`, or NULL if neither has any.
joined_dimnames <- function(a, a_margin, b, b_margin) {
  rows <- dimnames(a)
  cols <- dimnames(b)
  if (is.null(rows) && is.null(cols)) {
    return(NULL)
  }
  names <- c(
    if (length(rows) == 2L) rows[a_margin] else list(NULL),
    if (length(cols) == 2L) cols[b_margin] else list(NULL)
  )
  if (any(lengths(names))) names
}
