# A dense gpuMatrix is a matrix with a class and no other attribute of its own, so that nothing of
# ours stays behind when a function drops the class. On the GPU its values are an ALTREP vector.
# R's functions copy the class to results of any type and shape, so no method may count on either.
#
# A sparse one has a dgCMatrix as its `values`, and `handle` may point to a copy on the GPU. In the
# first stored format every gpuMatrix has those slots, and a dense one a matrix as its `values`.
setClass("gpuMatrix", contains = "VIRTUAL")
setClass("gpuDenseMatrix", contains = c("gpuMatrix", "matrix"))

# Between methods that each suit one argument better, S4 takes the one of least total distance. This
# puts ours for any "Matrix" and a gpuMatrix before Matrix's for its own classes and a "matrix".
local({
  definition <- methods::getClass("gpuDenseMatrix")
  for (name in setdiff(names(definition@contains), "gpuMatrix")) {
    definition@contains[[name]]@distance <- definition@contains[[name]]@distance + 10
  }
  methods::assignClassDef("gpuDenseMatrix", definition, topenv())
})

setClass("gpuSingleMatrix", contains = "gpuDenseMatrix")
setClass(
  "gpuSparseMatrix",
  contains = "gpuMatrix",
  slots = c(values = "ANY", labels = "ANY", single = "logical", handle = "ANY")
)

# Sets a method of two operands for a gpuMatrix beside anything. `rivals` are the classes for which
# other packages have a method with a "matrix".
set_pair_methods <- function(generic, method, rivals = character()) {
  others <- c("gpuMatrix", "ANY", rivals)
  signatures <- c(lapply(others, c, "gpuMatrix"), lapply(others, append, "gpuMatrix", 0L))
  for (signature in unique(signatures)) {
    # The Matrix package need not be there.
    suppressMessages(setMethod(generic, signature, method, where = topenv()))
  }
}

#' A matrix that stays on the GPU
#'
#' A dense `gpuMatrix` is a matrix: any function takes it, and gives what it
#' gives for the plain matrix. The operations below run on the GPU, and their
#' matrix results stay there. Without a GPU, or for a matrix of under 256 x 256
#' values, the same code runs on the CPU.
#'
#' @section What stays on the GPU:
#' * Every `gpu` function, and `%*%`, [crossprod()], [tcrossprod()], [solve()],
#'   [chol()], [chol2inv()], [backsolve()], [forwardsolve()], [determinant()],
#'   [eigen()], [svd()], [prcomp()], [cov()] and [scale()].
#' * Arithmetic, comparisons and logic, [is.na()] and its kin, and the Math group,
#'   except for the `cum` functions, `tanpi`, `digamma`, `trigamma` and rounding
#'   to digits. Of an ordinary matrix such as `diag(0.1, n)`, only the diagonal is
#'   uploaded.
#' * [sum()], [mean()], [range()] and their kin, row and column sums and means,
#'   and [norm()].
#' * [t()], `x[i, j]`, assignment to it and to `x[x < 0]`, [diag()], `diag<-`,
#'   [cbind()], [rbind()], and [sweep()] with an operator.
#'
#' Vectors, such as column sums, come back as ordinary R vectors. Other functions
#' download the values. So do `chol2inv`, `backsolve`, `forwardsolve`, `eigen`,
#' `svd`, `cov`, `norm`, `sweep`, the cross-products and the row and column sums
#' when they are called from inside another package.
#'
#' Row and column sums and means have R's bits, and a few long ones are added up on
#' the host. The [sum()] and [mean()] of over 262,144 values agree to rounding.
#'
#' @section Copies and saving:
#' A `gpuMatrix` is a value like any other: changing a copy leaves the original
#' alone, and its memory is freed when it is no longer reachable. Each assignment
#' to its cells makes a copy, so fill an ordinary matrix in a loop and wrap it
#' afterwards.
#'
#' Compiled code that asks for the right to change the values, as [saveRDS()]
#' does, moves them to the host for good. They are then uploaded for each
#' operation, until `x <- gpuMatrix(x)` puts them back. Do the same after
#' [readRDS()]. A forked child cannot read a matrix that is on the GPU.
#'
#' @section Sparse matrices:
#' A sparse matrix of the Matrix package stays sparse. Its products with dense
#' operands run on the GPU, as described under [gpuMatMult()]; its other methods
#' are Matrix's.
#'
#' @param x A numeric or logical matrix, dense or sparse, or a vector or data
#'   frame. Integers become doubles.
#' @param useSingle Whether products, [solve()], QR, fits, distances and
#'   correlations that involve it may use float32. Other functions, such as
#'   [gpuChol()], go by their own `useSingle` alone.
#' @return An object that inherits from `gpuMatrix`. [as.matrix()] gives an
#'   ordinary matrix.
#' @examples
#' distances <- gpuMatrix(as.matrix(dist(quakes[1:300, 1:2])))
#' root <- chol(exp(-distances / 2) + diag(0.1, 300))
#' scores <- backsolve(root, quakes$mag[1:300] - 4.6, transpose = TRUE)
#' -sum(log(diag(root))) - sum(scores^2) / 2
#' root[1:3, 1:3]
#' @aliases gpuMatrix-class gpuDenseMatrix-class gpuSingleMatrix-class gpuSparseMatrix-class
#' @aliases show,gpuMatrix-method
#' @export
#' @exportClass gpuMatrix gpuDenseMatrix gpuSingleMatrix gpuSparseMatrix
gpuMatrix <- function(x, useSingle = FALSE) {
  entry_point({
    if (is_sparse(x)) {
      return(new_sparse_gpu_matrix(x, allows_single(useSingle)))
    }
    x <- as_number_matrix(x, "x")
    single <- allows_single(useSingle, if (missing(useSingle)) x)
    x <- unwrapped(x)
    if (is.object(x)) {
      attributes(x) <- shape_attributes(x)
    }
    if (length(x) && !native_is_resident(x)) {
      uploaded <- checked(native_upload(x))
      if (!is.null(uploaded)) {
        return(new_gpu_matrix(uploaded, single, attributes(x)))
      }
    }
    if (is.integer(x)) {
      storage.mode(x) <- "double"
    }
    new_gpu_matrix(x, single)
  })
}

# S4 goes by the first name. The others serve S3 where a function copies the class to an object that
# is not marked as S4's.
dense_classes <- lapply(list(NULL, "gpuSingleMatrix"), function(first) {
  structure(c(first, "gpuDenseMatrix", "gpuMatrix", "matrix", "array"), package = "gpurs")
})

# Setting attributes is many times faster than new(), which matters in a loop of small steps.
new_gpu_matrix <- function(values, single, kept = attributes(values)) {
  kept$class <- dense_classes[[1L + single]]
  attributes(values) <- kept
  asS4(values)
}

shape_attributes <- function(x) list(dim = dim(x), dimnames = dimnames(x))

# A native result with its attributes, as a gpuMatrix if `resident`.
as_result <- function(values, resident, single, kept = attributes(values)) {
  if (resident) {
    return(new_gpu_matrix(values, single, kept))
  }
  kept$class <- NULL
  # R would wrap the values, which its caller holds too, and copy them at their first use.
  native_relabel(values, as.list(kept))
}

is_single <- function(x) {
  is_gpu_matrix(x) &&
    (if (is.atomic(x)) inherits(x, "gpuSingleMatrix") else isTRUE(attr(x, "single")))
}

is_on_card <- function(x) is_gpu_matrix(x) && is.matrix(x) && native_is_resident(x)

has_slots <- function(x) typeof(x) == "S4"

# What a gpuMatrix stands for, wherever its values are. Anything else is left as it is.
unwrapped <- function(x) {
  if (!is_gpu_matrix(x)) {
    x
  } else if (!has_slots(x)) {
    asS4(unclass(x), FALSE, FALSE)
  } else if (isS4(x@values)) {
    x@values
  } else {
    `dimnames<-`(x@values, x@labels)
  }
}

# The same as an ordinary R object, with encoded numbers made plain.
on_host <- function(x) {
  if (!is_gpu_matrix(x)) {
    return(decoded(x))
  }
  fetched(unwrapped(x))
}

# The same, with a sparse matrix made dense.
as_dense <- function(x) if (is_sparse(x)) as.matrix(on_host(x)) else on_host(x)

# Values that may be on the card, as an ordinary object. Those that are get the attributes `kept`.
fetched <- function(x, kept = attributes(x)) {
  if (native_is_resident(x)) `attributes<-`(checked(native_download(x)), kept) else x
}

# Whether the kernels can take it: a vector or matrix of numbers, with no class but ours.
suits_kernels <- function(x) {
  is_number_storage(x) &&
    (!is.object(x) || is_gpu_matrix(x)) &&
    length(attr(x, "dim")) %in% c(0L, 2L) &&
    length(x) > 0L
}

# A result that R computed from a gpuMatrix. A matrix of doubles or logicals becomes one again.
rewrapped <- function(result, single) {
  is_kept <- if (is.object(result)) {
    inherits(result, "dMatrix")
  } else {
    is.matrix(result) && (is.double(result) || is.logical(result))
  }
  if (is_kept) gpuMatrix(result, single) else result
}

# Applies R's own function to the values, or Matrix's if some are sparse. The result is a gpuMatrix
# if an argument is.
through_host <- function(name, arguments, single = any(vapply(arguments, is_single, NA))) {
  decline("gpurs has no faster way for such input")
  home <- if (any(vapply(arguments, is_sparse, NA))) asNamespace("Matrix") else asNamespace("stats")
  # The call names its arguments, so that a warning does not quote their values.
  holders <- paste0("x", seq_along(arguments))
  values <- list2env(stats::setNames(lapply(arguments, on_host), holders), parent = home)
  call <- as.call(c(as.name(name), stats::setNames(lapply(holders, as.name), names(arguments))))
  result <- as_input_error(eval(call, values))
  if (any(vapply(arguments, is_gpu_matrix, NA))) rewrapped(result, single) else result
}

#' @export
as.matrix.gpuMatrix <- function(x, ...) {
  entry_point({
    chkDots(...)
    as.matrix(on_host(x))
  })
}

#' @export
as.double.gpuMatrix <- function(x, ...) entry_point(as.double(as.matrix(x, ...)))

#' @export
as.vector.gpuMatrix <- function(x, mode = "any") {
  entry_point({
    # Matrix() takes any S4 matrix for a vector, and would make one column of it.
    frame <- frame_of("Matrix", "Matrix", c(sys.parent(), sys.parent(2L)))
    if (!is.null(frame) && eval(quote(missing(nrow) && missing(ncol)), frame)) {
      abort_input("Matrix() cannot see the shape of a gpuMatrix. Give it as.matrix(x)")
    }
    as.vector(as.matrix(x), mode)
  })
}

# The frame, among those of these numbers, that belongs to a package's function. NULL if none does.
frame_of <- function(package, name, numbers) {
  owner <- if (isNamespaceLoaded(package)) getExportedValue(package, name)
  number <- Find(function(k) k > 0L && identical(sys.function(k), owner), numbers)
  if (!is.null(number)) sys.frame(number)
}

# The method of generics that would keep the class or go by it.
#' @rawNamespace S3method(all.equal, gpuMatrix, on_values)
#' @rawNamespace S3method(anyDuplicated, gpuMatrix, on_values)
#' @rawNamespace S3method(duplicated, gpuMatrix, on_values)
#' @rawNamespace S3method(format, gpuMatrix, on_values)
#' @rawNamespace S3method(isSymmetric, gpuMatrix, on_values)
#' @rawNamespace S3method(rep, gpuMatrix, on_values)
#' @rawNamespace S3method(summary, gpuMatrix, on_values)
#' @rawNamespace S3method(unique, gpuMatrix, on_values)
#' @rawNamespace S3method(utils::str, gpuMatrix, on_values)
on_values <- function(...) {
  generic <- get(.Generic, asNamespace("utils")) # nolint: object_usage_linter.
  do.call(generic, lapply(list(...), function(x) if (is_gpu_matrix(x)) on_host(x) else x), TRUE)
}

#' @export
as.data.frame.gpuMatrix <- function(x, row.names = NULL, optional = FALSE, ...) {
  entry_point(as.data.frame(as_dense(x), row.names, optional, ..., nm = deparse1(substitute(x))))
}

#' @export
print.gpuMatrix <- function(x, ...) {
  if (length(dim(x)) != 2L || !(has_slots(x) || is_number_storage(x))) {
    print(on_host(x), ...)
    return(invisible(x))
  }
  is_resident <- is_on_card(x) || (is_sparse(x) && native_sparse_is_resident(x@handle))
  kind <- if (is_sparse(x)) "sparse gpuMatrix" else "gpuMatrix"
  cat(sprintf("<%s %s on the %s>\n", kind, describe_shape(x), if (is_resident) "GPU" else "CPU"))
  corner <- pmin(dim(x), 10L)
  print(unrecorded(as.matrix(x[seq_len(corner[1]), seq_len(corner[2]), drop = FALSE])), ...)
  if (any(corner < dim(x))) {
    cat("... as.matrix() gives the rest\n")
  }
  invisible(x)
}

setMethod("show", "gpuMatrix", function(object) print(object))
