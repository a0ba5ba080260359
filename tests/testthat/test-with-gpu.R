test_devices("covered calls run on gpurs and give base R's objects", {
  a <- cov(trees)
  calls <- expression(
    dist(a, "minkowski", TRUE, p = 1),
    hclust(eurodist, "ave"),
    qr(a),
    qr(a, tol = 1e-3),
    solve(a),
    solve(a, b = 1:3),
    cor(trees, method = "k"),
    a %*% a,
    crossprod(a),
    tcrossprod(a, a),
    chol(a),
    chol2inv(a, size = 2),
    backsolve(a, 1:3, transpose = TRUE),
    forwardsolve(x = a, l = a),
    determinant(a, FALSE),
    det(a),
    eigen(a, , TRUE),
    svd(trees, nv = 1),
    cov(trees, method = "s"),
    scale(trees, FALSE),
    prcomp(trees, scale = TRUE),
    prcomp(~., trees, Girth > 10, rank. = 2),
    lm(mpg ~ wt, mtcars, weights = hp),
    glm(am ~ wt, binomial, mtcars, maxit = 50)$call,
    sapply(list(a), solve)
  )
  for (call in calls) {
    gpuMi(1:2)
    before <- native_last_run()$operation
    expect_equal(eval(bquote(withGpu(.(call)))), eval(call), ignore_formula_env = TRUE)
    expect_false(identical(native_last_run()$operation, before), label = deparse1(call))
  }
})

test_that("everything else goes to the original", {
  withr::local_options(gpurs.device = "cpu")
  a <- cov(trees)
  odd <- structure(a, class = "odd")
  solve.odd <- function(a, ...) "the method"
  registerS3method("solve", "odd", solve.odd)
  expect_identical(withGpu(solve(odd)), "the method")
  expect_identical(withGpu(qr(a, LAPACK = TRUE)), qr(a, LAPACK = TRUE))
  expect_identical(withGpu(solve(base::qr(a), 1:3)), solve(qr(a), 1:3))
  expect_identical(withGpu(cor(1:5, c(2, 1, 4, 3, 9))), cor(1:5, c(2, 1, 4, 3, 9)))
  expect_identical(withGpu((a * 1i) %*% a), (a * 1i) %*% a)
  expect_error(withGpu(solve(matrix(1:6, 3))), "must be square")
  expect_error(withGpu(solve(matrix(1, 2, 2))), "Lapack")
  expect_error(withGpu(chol(-a)), "leading minor", class = "simpleError")
  expect_error(withGpu(prcomp(~., iris)), "only to numerical")
  registerS3method("scale", "odd", solve.odd)
  expect_identical(withGpu(scale(center = TRUE, x = odd)), "the method")
  expect_s4_class(withGpu(chol2inv(gpuMatrix(a))), "gpuMatrix")
  expect_s4_class(withGpu(crossprod(gpuMatrix(a))), "gpuMatrix")
  skip_if_not_installed("Matrix")
  expect_s4_class(withGpu(Matrix::Diagonal(3) %*% a), "Matrix")
})

test_that("assignments land in the caller, own functions win, and nothing stays altered", {
  withr::local_options(gpurs.device = "cpu")
  dist <- function(x) "mine"
  withGpu({
    result <- dist(1:3)
    cor <- function(...) "also mine"
    other <- cor(cars)
  })
  expect_identical(c(result, other), c("mine", "also mine"))
  expect_error(withGpu(withGpu(stop("halt"))), "halt")
  expect_identical(lm, stats::lm)
})

test_that("at top level it reaches sourced scripts and the user's functions", {
  script <- withr::local_tempfile(
    lines = "invert <- function(x) solve(x); inverse <- invert(diag(2))"
  )
  seen <- in_new_process(
    function(script) {
      path <- search()
      eval(bquote(withGpu(source(.(script)))), globalenv())
      try(eval(quote(withGpu(stop("halt"))), globalenv()), silent = TRUE)
      list(get("inverse"), is.null(gpuLastRun()), identical(search(), path))
    },
    list(script)
  )
  expect_identical(seen, list(diag(2), FALSE, TRUE))
})
