matrix_inputs <- function() {
  a <- named(gaussian_matrix(9, 4))
  list(
    a = a,
    b = gaussian_matrix(9, 4),
    s = crossprod(a),
    g = replace(a, c(2, 11, 12, 30), c(NA, NaN, Inf, -Inf)),
    m = gaussian_matrix(9, 4) > 0
  )
}

# The value and the warnings of some code, as a user's script would run it.
script_outcome <- function(code, variables) {
  outcome(eval(code, list2env(variables, parent = globalenv())))
}

test_devices("ordinary code gives the same for a matrix and for a gpuMatrix", {
  expressions <- parse(test_path("matrix-expressions.txt"), keep.source = FALSE)
  expect_gt(length(expressions), 300)
  matrices <- matrix_inputs()
  vectors <- list(v = rnorm(9), w = rnorm(4))
  for (code in expressions) {
    expected <- script_outcome(code, c(matrices, vectors))
    expect_false(is.null(expected$value) && !identical(code, quote(colnames(b))), deparse1(code))
    for (wrapped in list(names(matrices), "a", c("b", "m"))) {
      given <- replace(matrices, wrapped, lapply(matrices[wrapped], gpuMatrix))
      found <- script_outcome(code, c(given, vectors))
      expect_equal(plain(found), expected, label = deparse1(code))
      expect_identical(typeof(found$value), typeof(expected$value), label = deparse1(code))
      expect_identical(plain(given), matrices, label = deparse1(code))
    }
  }
})

test_devices("Matrix may be attached before gpurs or after it", {
  skip_if_not_installed("Matrix")
  compare <- function(is_first, device, file, matrices, vectors) {
    options(gpurs.device = device)
    if (is_first) {
      unloadNamespace("gpurs")
    }
    library(Matrix)
    library(gpurs)
    sparse <- rsparsematrix(4, 4, 0.5)
    run <- function(code, matrices) {
      value <- suppressWarnings(eval(code, c(matrices, vectors, sparse = sparse), globalenv()))
      rapply(list(value), gpurs:::on_host, how = "replace")[[1]]
    }
    differs <- function(code) {
      !isTRUE(all.equal(run(code, lapply(matrices, gpuMatrix)), run(code, matrices)))
    }
    mixed <- expression(sparse %*% s, a %*% sparse, crossprod(sparse, s), s + sparse, sparse * s)
    mixed <- lapply(mixed, function(code) bquote(unname(as.matrix(.(code)))))
    s <- gpuMatrix(matrices$s)
    kept <- list(sparse %*% s, crossprod(s), t(s), chol2inv(chol(s)), solve(s), `diag<-`(s, 1))
    list(
      differing = lapply(Filter(differs, c(as.list(parse(file)), mixed)), deparse1),
      kept = vapply(kept, inherits, NA, "gpuMatrix")
    )
  }
  file <- normalizePath(test_path("matrix-expressions.txt"))
  for (is_first in c(TRUE, FALSE)) {
    inputs <- list(is_first, device, file, matrix_inputs(), list(v = rnorm(9), w = rnorm(4)))
    expect_identical(in_new_process(compare, inputs), list(differing = list(), kept = rep(TRUE, 6)))
  }
})

test_that("Matrix() refuses what it would take for a vector", {
  skip_if_not_installed("Matrix")
  withr::local_options(gpurs.device = "cpu")
  a <- gaussian_matrix(3, 2)
  expect_input_error(Matrix::Matrix(gpuMatrix(a)), "as.matrix")
  expect_equal(Matrix::Matrix(gpuMatrix(a), 3, 2), Matrix::Matrix(a))
})

test_devices("Matrix's own functions and coercions take a gpuMatrix", {
  skip_if_not_installed("Matrix")
  uses <- c(
    mget(c("isDiagonal", "isTriangular", "skewpart", "symmpart", "tril"), asNamespace("Matrix")),
    function(x) Matrix::triu(x, 1),
    function(x) Matrix::band(x, -1, k2 = 2),
    function(x) Matrix::isTriangular(x, upper = FALSE),
    lapply(c("Matrix", "dMatrix", "CsparseMatrix"), function(class) function(x) as(x, class))
  )
  a <- gaussian_matrix(4, 4)
  for (x in list(a, a * upper.tri(a), diag(4))) {
    for (use in uses) {
      expect_equal(use(gpuMatrix(x)), use(x))
    }
  }
})

test_that("an error keeps its class on its way through our generics", {
  for (generic in list(drop, eigen, crossprod, function(x) backsolve(diag(2), x))) {
    expect_error(generic(gpuSolve(matrix(0, 2, 2))), class = "gpurs_error_singular")
  }
})
