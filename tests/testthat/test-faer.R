# With R's reference BLAS, faer does its work. `make test-reference` runs every test so.

on_reference_blas <- function(code, arguments = list(), env = parent.frame()) {
  skip_on_cran()
  folders <- dirname(Sys.glob(file.path(
    "/usr/lib/*",
    c("blas/libblas.so.3", "lapack/liblapack.so.3")
  )))
  is_selectable <- length(folders) == 2L && startsWith(R.home(), "/usr/")
  skip_if(!native_algebra()$reference && !is_selectable, "no reference BLAS")
  path <- paste(c(folders, R.home("lib")), collapse = ":")
  in_new_process(code, arguments, c(R_LD_LIBRARY_PATH = path, GPURS_DEVICE = "cpu"))
}

test_that("the reference BLAS is told from others", {
  info <- on_reference_blas(function() gpuInfo())
  expect_true(info$faer)
  expect_output(print(info), "reference BLAS, so gpurs uses the faer library")
  expect_output(print(replace(info, "blasLevel", FALSE)), "BLAS level of useGpu\\(\\) is off")
  skip_if_not(grepl("openblas", extSoftVersion()[["BLAS"]]), "needs OpenBLAS")
  expect_false(gpuInfo()$faer)
})

test_that("its products, solves and decompositions are R's, on any number of threads", {
  seen <- on_reference_blas(function() {
    set.seed(1)
    random <- function(rows, cols) matrix(rnorm(rows * cols), rows)
    a <- random(530, 530)
    tall <- random(3001, 130)
    positive <- crossprod(a) + diag(530)
    singular <- cbind(a[, 1:300], 0, a[, 302:530])
    gaps <- rbind(0, NaN, Inf, random(200, 50))
    values <- function(found) {
      list(found$values, found$d, abs(cbind(found$vectors, found$u, found$v)))
    }
    calls <- alist(
      a %*% a,
      tall[1:7, ] %*% t(tall),
      crossprod(tall),
      crossprod(tall, tall[, 1:5]),
      tcrossprod(tall[1:300, ]),
      tcrossprod(gaps),
      solve(a),
      tryCatch(solve(singular), error = conditionMessage),
      determinant(a),
      chol(positive),
      tryCatch(chol(positive - diag(20, 530)), error = conditionMessage),
      chol2inv(chol(positive)),
      backsolve(chol(positive), a, transpose = TRUE),
      unclass(qr(a))[c("qr", "rank")],
      qr.resid(qr(tall), tall[3001:1, 1:9]),
      values(eigen(positive)),
      values(svd(a)),
      eigen(positive * 1e-200, only.values = TRUE)$values * 1e200
    )
    home <- environment()
    ours <- function(threads) {
      options(gpurs.threads = threads)
      lapply(calls, function(call) eval(call("withGpu", call), home))
    }
    direct <- list(gpuSolve(a), gpuChol(positive), gpuTcrossprod(gaps))
    list(ours(1), ours(3), lapply(calls, eval, home), direct)
  })
  expect_identical(seen[[1]], seen[[2]])
  expect_equal(seen[[1]], seen[[3]], tolerance = 1e-9)
  expect_equal(seen[[4]], seen[[3]][c(7, 10, 6)], tolerance = 1e-9)
  # The sums were taken in another order.
  expect_false(identical(seen[[1]][[1]], seen[[3]][[1]]))
})

test_that("under a limit on addresses R's own libraries do the work", {
  skip_if(Sys.which("prlimit") == "", "needs prlimit")
  seen <- on_reference_blas(
    function(leave_only) {
      x <- matrix(sin(1:6e5), 2e4) + diag(1, 2e4, 30)
      y <- x[, 1] + cos(1:2e4) > 0
      leave_only(2e8)
      fits <- list(gpuGlm.fit(x, y, family = binomial()), glm.fit(x, y, family = binomial()))
      list(gpuInfo()$faer, identical(gpuCrossprod(x, x), crossprod(x, x + 0)), lapply(fits, coef))
    },
    list(leave_only)
  )
  expect_identical(seen[1:2], list(FALSE, TRUE))
  expect_equal(seen[[3]][[1]], seen[[3]][[2]])
})

test_that("without the BLAS level, a product in fused code is gpurs's own", {
  product <- with_locals(finite_product, list(native_algebra = function() list(redirected = FALSE)))
  a <- named(gaussian_matrix(40, 30))
  for (b in list(named(gaussian_matrix(30, 20)), rnorm(30))) {
    gpuSolve(diag(2))
    before <- gpuLastRun()
    expect_equal(product(a, b), a %*% b)
    expect_false(identical(gpuLastRun(), before))
  }
  expect_null(product(replace(a, 1, NA), b))
})
