# Products with the Matrix package's sparse classes, which are never made dense.

is_sparse <- function(x) {
  isS4(x) && has_slots(x) && (if (is_gpu_matrix(x)) isS4(x@values) else inherits(x, "sparseMatrix"))
}

sparse_slots <- function(x) list(x@Dim, x@p, x@i, x@x)

# Any sparse class as a dgCMatrix that is known to be well formed.
as_sparse <- function(x) {
  need_package("Matrix", "a sparse matrix")
  usual <- class(x)[1] == "dgCMatrix" &&
    identical(unname(vapply(sparse_slots(x), typeof, "")), c(rep("integer", 3), "double")) &&
    length(x@Dim) == 2L &&
    isTRUE(all(x@Dim >= 0L))
  if (!usual) {
    unless_failing(methods::validObject(x), function(error) {
      abort_input("the sparse matrix is malformed: ", conditionMessage(error))
    })
    x <- Reduce(methods::as, c("CsparseMatrix", "generalMatrix", "dMatrix"), x)
  }
  checked(native_sparse_check(sparse_slots(x)))
  x
}

new_sparse_gpu_matrix <- function(x, single) {
  if (is_gpu_matrix(x) && native_sparse_is_resident(x@handle)) {
    attr(x, "single") <- single
    return(x)
  }
  values <- as_sparse(on_host(x))
  new(
    "gpuSparseMatrix",
    values = values,
    labels = if (any(lengths(dimnames(values)))) dimnames(values),
    single = single,
    handle = checked(native_sparse_upload(sparse_slots(values)))
  )
}

# As `product()`, for operands of which one at least is sparse.
sparse_product <- function(a, ta, b, tb) {
  if (is_sparse(a) && (is.null(b) || is_sparse(b))) {
    return(product_in_matrix(a, ta, if (is.null(b)) a else b, tb))
  }
  sparse_first <- is_sparse(a)
  dense <- if (sparse_first) as_numbers(b, "b") else as_numbers(a, "a")
  sparse <- if (sparse_first) a else b
  resident <- is_gpu_matrix(sparse) || is_gpu_matrix(dense)
  handle <- if (is_gpu_matrix(sparse)) sparse@handle
  if (!native_sparse_is_resident(handle)) {
    sparse <- as_sparse(on_host(sparse))
  }
  # A dense matrix times a sparse one is the transpose of a product the other way round.
  multiply <- function(transposed, flip_dense, count) {
    operand <- if (flip_dense && length(dim(dense)) == 2L) t(dense) else dense
    slots <- sparse_slots(if (is_gpu_matrix(sparse)) sparse@values else sparse)
    checked(native_sparse_product(slots, transposed, handle, operand, count, resident))
  }
  if (sparse_first) {
    result <- multiply(ta, tb, product_sizes(sparse, ta, dense, tb)[3])
    names <- joined_dimnames(sparse, 1L + ta, dense, 2L - tb)
  } else {
    result <- multiply(!tb, !ta, product_sizes(dense, ta, sparse, tb)[1])
    result <- if (resident) unwrapped(t(new_gpu_matrix(result, FALSE))) else t(result)
    names <- joined_dimnames(dense, 1L + ta, sparse, 2L - tb)
  }
  if (any(lengths(names))) {
    dimnames(result) <- names
  }
  if (resident) new_gpu_matrix(result, FALSE) else result
}

# For tests and training: `crossprod(x, b)` from a fresh start, by the kernel that gpuLastRun()
# calls `kernel` or, for NULL, by the chosen one. Gives the `values` and the `seconds`.
sparse_trial <- function(x, b, kernel, products = 1L, measure = FALSE) {
  checked(native_sparse_trial(sparse_slots(x@values), x@handle, b, kernel, products, measure))
}

# The product of two sparse matrices is sparse, and is left to Matrix.
product_in_matrix <- function(a, ta, b, tb) {
  product_sizes(a, ta, b, tb)
  multiply <- get(product_name(ta, tb), asNamespace("Matrix"))
  result <- multiply(as_sparse(on_host(a)), as_sparse(on_host(b)))
  if (is_gpu_matrix(a) || is_gpu_matrix(b)) gpuMatrix(result) else result
}
