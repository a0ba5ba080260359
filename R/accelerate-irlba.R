# irlba under useGpu(). Its signs turn on rounding, so its own loop runs, and only its products with
# the matrix are ours. Those have the bits of its own.

# Has irlba's compiled code multiply `a` by ours, until native_release_matrix().
hold_for_irlba <- function(a, products) {
  # Its sparse product is a function of its own, whose arguments a later version may change.
  if (is_sparse(a) && package_version(getNamespaceVersion("irlba")) >= "2.4") {
    decline("this version's sparse products are unknown")
  }
  slots <- if (is_sparse(a)) sparse_slots(as_sparse(a))
  if (!(if (is_sparse(a)) length(a@x) else is.double(a))) {
    decline("the matrix has no real values")
  }
  path <- getLoadedDLLs()[["irlba"]][["path"]]
  checked(native_hold_matrix(a, slots, path, products, acceleration$takes_all)) ||
    decline("its own products are as fast")
}

irlba_locals <- function(frame) {
  holding <- function(...) {
    # The arguments are evaluated before anything is held.
    list(...)
    on.exit(native_release_matrix())
    is_held <- package_attempt(frame)(hold_for_irlba(frame$A, 60 + 5 * round(frame$work)), Inf)
    found <- .Call(...)
    if (isTRUE(is_held) && !native_release_matrix()) {
      acceleration$taken <- acceleration$taken - 1
      hand_back("irlba", "the order of its sums was not found")
    }
    found
  }
  list(.Call = holding)
}

# prcomp_irlba() takes each column in turn. Matrix's method reads the whole matrix for that.
sparse_column_locals <- function(frame) {
  if (class(frame$x)[1L] != "dgCMatrix") {
    return(NULL)
  }
  a <- package_attempt(frame)(as_sparse(frame$x), Inf)
  subscript <- function(x, ...) {
    j <- if (...length() == 2L && missing(..1) && identical(x, a)) ..2
    if (!is.integer(j) || !isTRUE(j >= 1L & j <= ncol(a))) {
      return(x[...])
    }
    entries <- seq.int(a@p[j] + 1L, length.out = a@p[j + 1L] - a@p[j])
    `names<-`(replace(numeric(nrow(a)), a@i[entries] + 1L, a@x[entries]), a@Dimnames[[1L]])
  }
  list(`[` = subscript)
}

irlba_replacements <- function() {
  is_sparse_over <- function(a, least) {
    bquote(isS4(.(a)) && inherits(.(a), "dgCMatrix") && length(attr(.(a), "x")) >= .(least))
  }
  list(
    replacement(
      "irlba",
      "products with the matrix, in the order of its own sums",
      "a dense matrix on the CPU, a BLAS of an unknown order, and what its fast path lacks",
      bquote((is.matrix(A) && length(A) >= 2e6) || .(is_sparse_over(quote(A), 2e5))),
      prepare = irlba_locals
    ),
    replacement(
      "prcomp_irlba",
      "quick columns of a sparse matrix",
      "a dense one",
      is_sparse_over(quote(x), 1e4),
      prepare = sparse_column_locals,
      has_device = FALSE
    )
  )
}
