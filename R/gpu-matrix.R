# `values` is a double matrix without dimnames. On the GPU it is an ALTREP vector, which R saves as
# plain numbers. For a sparse matrix it is a dgCMatrix, and `handle` may point to a copy on the GPU.
# These slots are the stored format.
setClass("gpuMatrix", slots = c(values = "ANY", labels = "ANY", single = "logical", handle = "ANY"))

#' A matrix that stays on the GPU
#'
#' Every `gpu` function takes a `gpuMatrix` without uploading it again, and a
#' matrix result stays on the GPU if an operand does. Without a GPU, or for a
#' matrix of under 256 x 256 values, the same code runs on the CPU.
#'
#' These run on the GPU: `%*%`, [crossprod()], [tcrossprod()], [t()], [solve()],
#' [chol()]; `+`, `-`, `*`, `/` and `^` with matrices, recycled vectors and
#' scalars; `abs`, `sign`, `sqrt`, `floor`, `ceiling`, `trunc`, and the
#' exponential, logarithmic, trigonometric and hyperbolic functions; [sum()],
#' [mean()], row and column sums and means; and `x[i, j]`. Other operators,
#' mathematical functions and assignment download the values first. Vectors,
#' such as column sums, come back as ordinary R vectors.
#'
#' A sparse matrix of the Matrix package stays sparse. Its products with dense
#' operands run on the GPU, as described under [gpuMatMult()]; its other methods
#' are Matrix's.
#'
#' A `gpuMatrix` is a value like any other: changing a copy leaves the original
#' alone, and its memory is freed when it is no longer reachable. [saveRDS()]
#' stores its numbers; after [readRDS()], call `gpuMatrix()` on it to keep it on
#' the GPU again. A forked child cannot read one that is on the GPU.
#'
#' @param x A numeric matrix, dense or sparse, or a vector or data frame.
#' @param useSingle Whether products and solves that involve it may use float32.
#' @return An object of class `gpuMatrix`. [as.matrix()] gives its values.
#' @examples
#' x <- gpuMatrix(scale(mtcars))
#' correlations <- crossprod(x) / (nrow(x) - 1)
#' colMeans(abs(correlations))
#' as.matrix(correlations[1:3, 1:3])
#' @aliases gpuMatrix-class show,gpuMatrix-method
#' @export
#' @exportClass gpuMatrix
gpuMatrix <- function(x, useSingle = FALSE) {
  if (is_sparse(x)) {
    return(new_sparse_gpu_matrix(x, allows_single(useSingle)))
  }
  x <- as_number_matrix(x, "x")
  single <- allows_single(useSingle, if (missing(useSingle)) x)
  values <- bare_values(x)
  if (!native_is_resident(values)) {
    uploaded <- if (length(values)) checked(native_upload(values, NULL, NULL))
    values <- if (is.null(uploaded)) values else uploaded
  }
  new_gpu_matrix(values, dimnames(x), single)
}

# Copying the prototype is many times faster than new(), which matters in a loop of small steps.
new_gpu_matrix <- function(values, names, single) {
  if (!is.double(values) || length(attributes(values)) != 1L) {
    values <- matrix(as.double(values), nrow(values), ncol(values))
  }
  x <- blank_gpu_matrix
  attr(x, "values") <- values
  if (any(lengths(names))) {
    attr(x, "labels") <- names
  }
  attr(x, "single") <- single
  x
}

blank_gpu_matrix <- new("gpuMatrix")

#' @export
as.matrix.gpuMatrix <- function(x, ...) {
  chkDots(...)
  if (isS4(x@values)) {
    return(as.matrix(x@values))
  }
  values <- if (native_is_resident(x@values)) checked(native_download(x@values)) else x@values
  if (!is.null(x@labels)) {
    dimnames(values) <- x@labels
  }
  values
}

#' @export
as.double.gpuMatrix <- function(x, ...) as.double(as.matrix(x, ...))

#' @export
as.vector.gpuMatrix <- function(x, mode = "any") as.vector(as.matrix(x), mode)

#' @export
as.data.frame.gpuMatrix <- function(x, ...) as.data.frame(as.matrix(x), ...)

#' @export
is.na.gpuMatrix <- function(x) is.na(on_host(x))

#' @export
dim.gpuMatrix <- function(x) dim(x@values)

#' @export
length.gpuMatrix <- function(x) length(x@values)

#' @export
dimnames.gpuMatrix <- function(x) x@labels

#' @export
`dimnames<-.gpuMatrix` <- function(x, value) {
  if (
    !is.null(value) &&
      (!is.list(value) ||
        length(value) != 2L ||
        any(lengths(value) > 0L & lengths(value) != dim(x)))
  ) {
    abort_input("dimnames must be a list of two that suits a ", describe_shape(x), " matrix")
  }
  if (is_sparse(x)) {
    return(through_host("dimnames<-", list(x, value), x@single))
  }
  new_gpu_matrix(
    x@values,
    lapply(value, function(names) if (length(names)) as.character(names)),
    x@single
  )
}

# The positions along one margin that a subscript picks.
margin_positions <- function(x, margin, subscript) {
  all <- matrix(seq_len(dim(x)[margin]), dimnames = list(dimnames(x)[[margin]], NULL))
  as.vector(as_input_error(all[decoded(subscript), 1L]))
}

#' @export
`[.gpuMatrix` <- function(x, i, j, drop = TRUE) {
  if (nargs() - (!missing(drop)) < 3L) {
    return(if (missing(i)) x else on_host(x)[on_host(i)])
  }
  rows <- if (missing(i)) seq_len(nrow(x)) else margin_positions(x, 1L, i)
  cols <- if (missing(j)) seq_len(ncol(x)) else margin_positions(x, 2L, j)
  if (is_sparse(x)) {
    return(through_host("[", list(x, rows, cols, drop = drop), x@single))
  }
  can_gather <- native_is_resident(x@values) &&
    length(rows) &&
    length(cols) &&
    !anyNA(c(rows, cols))
  values <- if (can_gather) checked(native_upload(x@values, rows, cols))
  if (is.null(values)) {
    values <- x@values[rows, cols, drop = FALSE]
  }
  part <- new_gpu_matrix(
    values,
    if (!is.null(x@labels)) Map(`[`, x@labels, list(rows, cols)),
    x@single
  )
  if (drop && any(dim(part) == 1L)) drop(as.matrix(part)) else part
}

#' @export
`[<-.gpuMatrix` <- function(x, ..., value) {
  values <- on_host(x)
  for (k in seq_len(...length())) {
    if (!eval(call("missing", as.name(paste0("..", k)))) && is_encoded(...elt(k))) {
      abort_input("subscripts must be ordinary numbers, not of class ", class(...elt(k))[1])
    }
  }
  values[...] <- on_host(value)
  gpuMatrix(values, x@single)
}

#' @export
print.gpuMatrix <- function(x, ...) {
  cat(
    if (is_sparse(x)) "<sparse gpuMatrix " else "<gpuMatrix ",
    describe_shape(x),
    " on the ",
    if (native_is_resident(x@values) || native_sparse_is_resident(x@handle)) "GPU" else "CPU",
    ">\n",
    sep = ""
  )

  corner <- pmin(dim(x), 10L)
  print(unrecorded(as.matrix(x[seq_len(corner[1]), seq_len(corner[2]), drop = FALSE])), ...)
  if (any(corner < dim(x))) {
    cat("... as.matrix() gives the rest\n")
  }
  invisible(x)
}

setMethod("show", "gpuMatrix", function(object) print(object))
