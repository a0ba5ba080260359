skip_if_not(gpuInfo()$blasLevel, "the BLAS level is off on this system")

# The routines that gpurs did, each with the package that called it.
routines_done <- function(profile) {
  with(profile$blas, unique(paste(routine, package)[device != "R"]))
}

test_devices("R's products are reached, in compiled functions too", {
  a <- gaussian_matrix(70, 50)
  product <- compiler::cmpfun(function(a) list(a %*% t(a), crossprod(a), tcrossprod(a, a[1:9, ])))
  profile <- at_any_size(gpuProfile(product(a)))
  expect_equal(profile$value, product(a), tolerance = 1e-13)
  expect_setequal(routines_done(profile), c("dgemm base", "dsyrk base"))
  expect_identical(unique(profile$blas$device), device)
  expect_identical(sum(profile$blas$times), 3)
  expect_output(print(profile), "BLAS and LAPACK took.*dsyrk +base +1 ")
})

test_devices("a package's compiled code is reached, and is named", {
  skip_if_not_installed("Matrix")
  x <- gaussian_matrix(90, 60)
  work <- function() {
    dense <- Matrix::Matrix(x)
    square <- Matrix::crossprod(dense)
    factor <- Matrix::chol(square)
    general <- Matrix::Matrix(x[1:60, ])
    results <- list(
      square %*% general,
      factor %*% general,
      general %*% Matrix::t(factor),
      Matrix::solve(square),
      Matrix::solve(square, general),
      Matrix::solve(factor),
      Matrix::solve(general),
      Matrix::solve(general, x[31:90, ]),
      Matrix::tcrossprod(dense, general)
    )
    lapply(results, as.matrix)
  }
  profile <- at_any_size(gpuProfile(work()))
  expect_equal(profile$value, work(), tolerance = 1e-9)
  covered <- c("dgemm", "dsyrk", "dsymm", "dtrmm", "dpotrf", "dpotri", "dgetrf", "dgetri", "dtrtri")
  expect_true(all(paste(covered, "Matrix") %in% routines_done(profile)))
})

test_devices("R's calls count for the package whose code made them", {
  skip_if_not_installed("MASS")
  x <- gaussian_matrix(90, 60)
  expect_true("dgemm MASS" %in% routines_done(at_any_size(gpuProfile(MASS::ginv(x)))))
})

test_devices("large decompositions have the signs of their routines", {
  x <- gaussian_matrix(600, 520) %*% diag(c(9:1 * 3, rep(1, 511)))
  profile <- at_any_size(gpuProfile(La.svd(x)))
  expect_identical(routines_done(profile), "dgesdd base")
  expect_equal(profile$value, La.svd(x), tolerance = 1e-8)
  skip_if_not_installed("mgcv")
  decompose <- function(is_divided) {
    # mgcv's interface to dsyevd and dsyevr.
    found <- .C(
      mgcv:::C_mgcv_symeig,
      a = crossprod(x),
      values = double(520),
      520L,
      is_divided,
      1L,
      1L
    )
    list(found$values, found$a[, 1:9])
  }
  for (is_divided in 0:1) {
    profile <- at_any_size(gpuProfile(decompose(is_divided)))
    expect_true(paste(if (is_divided) "dsyevd" else "dsyevr", "mgcv") %in% routines_done(profile))
    expect_equal(profile$value, decompose(is_divided), tolerance = 1e-8)
  }
})

test_that("small calls are the original's, and so are large ones on the CPU if it is fast", {
  withr::local_options(gpurs.device = "cpu")
  x <- withr::with_seed(1, gaussian_matrix(400, 400))
  profile <- gpuProfile(list(x[1:9, ] %*% x[, 1:9], x %*% x))
  uses_faer <- gpuInfo()$faer
  expect_identical(profile$value[[1]], x[1:9, ] %*% x[, 1:9])
  expect_identical(profile$value[[2]], if (uses_faer) gpuMatMult(x, x) else x %*% x)
  expect_identical(sort(profile$blas$device), sort(c("R", if (uses_faer) "cpu" else "R")))
  expect_setequal(profile$blas$reason, c("the call is small", "gpurs.device is \"cpu\""))
})

test_that("a large call goes to the card unasked, and a failure there loses nothing", {
  skip_without_gpu()
  skip_if_not_installed("Matrix")
  x <- withr::with_seed(1, gaussian_matrix(3000, 3000))
  expected <- x %*% x
  withr::local_options(gpurs.device = "gpu")
  invisible(gpuMatMult(x, x))
  withr::local_options(gpurs.device = "auto")
  expect_identical(routines_done(profile <- gpuProfile(x %*% x)), "dgemm base")
  expect_equal(profile$value, expected, tolerance = 1e-12)
  square <- crossprod(x) + diag(3000)
  factor <- function() as.matrix(Matrix::chol(Matrix::forceSymmetric(square)))
  withr::defer(native_fail_allocation(0, FALSE))
  for (nth in 1:3) {
    native_fail_allocation(nth, TRUE)
    expect_warning(found <- withGpu(factor()), "in dpotrf", class = "gpurs_warning_device")
    expect_identical(found, factor())
  }
})

test_that("a routine that cannot have its device says so afterwards", {
  skip_if(gpuInfo()$available, "there is a GPU")
  x <- withr::with_seed(1, gaussian_matrix(400, 400))
  withr::local_options(gpurs.device = "gpu")
  expect_warning(found <- withGpu(x %*% x), "in dgemm", class = "gpurs_warning_device")
  expect_identical(found, x %*% x)
})

test_devices("OpenMP's threads and forked children get right results", {
  skip_if_not_installed("mgcv")
  x <- gaussian_matrix(200, 120)
  product <- function() mgcv:::pmmult(x, t(x), nt = 2)
  expect_equal(at_any_size(withGpu(product())), x %*% t(x), tolerance = 1e-13)
  skip_on_os("windows")
  withr::local_options(gpurs.device = "auto")
  forked <- at_any_size(withGpu(parallel::mclapply(1:2, function(k) crossprod(x), mc.cores = 2)))
  expect_equal(forked, rep(list(crossprod(x)), 2), tolerance = 1e-13)
})

test_that("a library that loads later is reached, by dyn.load() too", {
  skip_if_not_installed("Matrix")
  seen <- in_new_process(function() {
    useGpu()
    redirected <- function() gpurs:::native_redirect_blas(TRUE)
    dyn.load(dir(system.file("libs", package = "Matrix"), "^Matrix", TRUE, TRUE, TRUE))
    left <- redirected()
    gpurs:::native_redirect_blas(FALSE)
    c(left, redirected())
  })
  expect_identical(seen[[1]], 0L)
  expect_gt(seen[[2]], 20L)
})

test_devices("routines are compared with the original", {
  x <- gaussian_matrix(60, 5)
  y <- qr.resid(qr(x), gaussian_matrix(60, 2))
  expect_message(profile <- gpuProfile(crossprod(x, y), compare = TRUE), "\ndgemm +1 ")
  expect_lt(profile$blas$difference, 1e-13)
})
