test_devices("products equal base R's at every edge of a tile", {
  sizes <- c(0, 1, 2, 10, 31, 33, 63, 64, 65, 127, 129, 257)
  for (trial in 1:40) {
    size <- sample(sizes, 3, replace = TRUE)
    a <- gaussian_matrix(size[1], size[2])
    b <- gaussian_matrix(size[2], size[3])
    expect_equal(gpuMatMult(a, b), a %*% b, tolerance = 1e-13)
    expect_equal(gpuCrossprod(t(a), b), a %*% b, tolerance = 1e-13)
    expect_equal(gpuTcrossprod(a, t(b)), a %*% b, tolerance = 1e-13)
    expect_equal(gpuCrossprod(a), base::crossprod(a), tolerance = 1e-13)
    expect_equal(gpuTcrossprod(a), base::tcrossprod(a), tolerance = 1e-13)
  }
  expect_identical(gpuLastRun()$device, device)
})

test_devices("large products are right, symmetric and repeatable", {
  a <- gaussian_matrix(2100, 1100)
  square <- gpuCrossprod(a)
  expect_equal(square, base::crossprod(a), tolerance = 1e-13)
  expect_identical(square, t(square))
  expect_identical(square, gpuCrossprod(a))
  tall <- gaussian_matrix(2e5, 45)
  expect_equal(
    gpuCrossprod(tall, tall[, 1:7]),
    base::crossprod(tall, tall[, 1:7]),
    tolerance = 1e-13
  )
  wide <- gaussian_matrix(45, 130)
  expect_true(isTRUE(all.equal(gpuMatMult(tall, wide), tall %*% wide, tolerance = 1e-13)))
})

test_devices("vectors and names are treated as in base R", {
  named <- matrix(1:6, 3, dimnames = list(r = letters[1:3], c = LETTERS[1:2]))
  operands <- list(
    2,
    1:2,
    c(a = 1, b = 2, c = 3),
    named,
    t(named),
    `rownames<-`(named, NULL),
    unname(named),
    matrix(1:6, 2, dimnames = list(NULL, letters[1:3])),
    matrix(1:6, 3, dimnames = list(letters[1:3], NULL)),
    array(1:3, 3, list(k = letters[1:3])),
    array(2, 1, list(k = "z")),
    matrix(1:3),
    matrix(1:3, 1),
    matrix(5)
  )
  pairs <- list(
    list(gpuMatMult, `%*%`),
    list(gpuCrossprod, base::crossprod),
    list(gpuTcrossprod, base::tcrossprod)
  )
  for (pair in pairs) {
    for (a in operands) {
      for (b in operands) {
        expected <- outcome(pair[[2]](a, b))$value
        if (!is.null(expected)) expect_identical(pair[[1]](a, b), expected)
      }
    }
  }
  for (a in operands) {
    expect_identical(gpuCrossprod(a), base::crossprod(a))
    expect_identical(gpuTcrossprod(a), base::tcrossprod(a))
  }
  expect_equal(gpuCrossprod(trees), base::crossprod(as.matrix(trees)))
})

test_devices("integers, logicals and missing values keep their meaning", {
  expect_identical(gpuMatMult(matrix(0:999, 1), matrix(1000:1)), matrix(166666500))
  expect_identical(gpuCrossprod(c(TRUE, FALSE, TRUE)), matrix(2))
  a <- rbind(c(1, NA, 0), c(NaN, 1, 1), c(Inf, 1, 1), 1:3)
  b <- cbind(c(0, 0, 1), 1)
  for (single in c(FALSE, TRUE)) {
    expect_true(identical(
      gpuMatMult(matrix(c(1L, NA), 1), matrix(1L, 2), single),
      matrix(NA_real_)
    ))
    expect_true(identical(gpuMatMult(a, b, single), a %*% b))
  }
})

test_devices("float32 gives six digits", {
  a <- gaussian_matrix(200, 150)
  expect_equal(gpuTcrossprod(a, a + 1, useSingle = TRUE), a %*% t(a + 1), tolerance = 1e-5)
  expect_equal(gpuCrossprod(a, useSingle = TRUE), t(a) %*% a, tolerance = 1e-5)
})

test_devices("products run in tiles under a memory cap", devices = "gpu", {
  a <- gaussian_matrix(301, 257)
  b <- gaussian_matrix(257, 190)
  for (bytes in c(4e4, 3e5)) {
    local_device_memory(bytes)
    expect_equal(gpuMatMult(a, b), a %*% b, tolerance = 1e-13)
    expect_match(gpuLastRun()$reason, "tiles")
    expect_equal(gpuCrossprod(b, t(a)), t(a %*% b), tolerance = 1e-13)
    expect_equal(gpuTcrossprod(a, useSingle = TRUE), a %*% t(a), tolerance = 1e-5)
    square <- gpuCrossprod(a)
    expect_equal(square, t(a) %*% a, tolerance = 1e-13)
    expect_identical(square, t(square))
  }
})

test_that("cpuMatMult stays on the CPU, and complex input goes to base R", {
  withr::local_options(gpurs.device = "gpu")
  expect_equal(cpuMatMult(volcano, t(volcano)), volcano %*% t(volcano))
  expect_identical(gpuLastRun()$device, "cpu")
  expect_identical(gpuMatMult(diag(2) * 1i, 1:2), (diag(2) * 1i) %*% 1:2)
})

test_that("bad operands are named", {
  expect_input_error(gpuMatMult(diag(2), diag(3)), "2 x 2 and `b` is 3 x 3")
  expect_input_error(gpuMatMult(1:2, 1:3), "of length 2")
  expect_input_error(gpuMatMult(letters, 1), "`a` must be numeric")
  expect_input_error(gpuMatMult(1, NULL), "`b` must be numeric")
  expect_input_error(gpuCrossprod(iris), "Species")
  expect_input_error(gpuCrossprod(Titanic), "4 dimensions")
  expect_input_error(gpuCrossprod(1, useSingle = NA), "useSingle")
  expect_error(gpuTcrossprod(numeric(3e6)), "72000.0 GB", class = "gpurs_error_memory")
})

test_that("a BLAS that skips zeros loses no NaN", {
  skip_on_cran()
  reference <- Sys.glob("/usr/lib/*/blas/libblas.so.3")
  skip_if(!length(reference), "no reference BLAS")
  x <- rbind(c(NaN, 1), c(0, 2), c(Inf, 3), c(0, 0))
  found <- in_new_process(
    function(x) list(gpuTcrossprod(x), gpuCrossprod(t(x))),
    list(x),
    c(LD_PRELOAD = reference[1], GPURS_DEVICE = "cpu")
  )
  expect_identical(found, rep(list(base::tcrossprod(x)), 2))
})
