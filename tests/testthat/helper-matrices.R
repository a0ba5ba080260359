# A result with every gpuMatrix in it made an ordinary object.
plain <- function(x) {
  if (is_gpu_matrix(x)) {
    x <- on_host(x)
  }
  if (typeof(x) == "list") {
    x <- `attributes<-`(lapply(unclass(x), plain), attributes(x))
  }
  x
}

positive_definite <- function(n) crossprod(gaussian_matrix(n + 3, n)) + diag(n)

named <- function(x) {
  `dimnames<-`(x, list(paste0("r", seq_len(nrow(x))), paste0("c", seq_len(ncol(x)))))
}

# A matrix with these singular values.
with_singular_values <- function(rows, cols, values) {
  basis <- function(n) qr.Q(qr(gaussian_matrix(n, length(values))))
  basis(rows) %*% (values * t(basis(cols)))
}

# `ours` must give what `theirs` gives, warnings included, when each list in `...` is the arguments.
# It is tried again with the matrices among those wrapped.
expect_like <- function(ours, theirs, ..., tolerance = 1e-9) {
  for (arguments in list(...)) {
    expected <- outcome(do.call(theirs, arguments))
    testthat::expect_false(is.null(expected$value))
    is_wrapped <- vapply(arguments, function(x) is.matrix(x) && is_plain(x), NA)
    wrapped <- replace(arguments, is_wrapped, lapply(arguments[is_wrapped], gpuMatrix))
    for (given in unique(list(arguments, wrapped))) {
      testthat::expect_equal(plain(outcome(do.call(ours, given))), expected, tolerance = tolerance)
    }
  }
}
