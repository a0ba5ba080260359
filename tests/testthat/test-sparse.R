skip_if_not_installed("Matrix", "1.5.0")

random_sparse <- function(rows, cols, density = 0.2) Matrix::rsparsematrix(rows, cols, density)

# A matrix whose columns have these numbers of entries.
with_lengths <- function(lengths, rows = max(lengths)) {
  i <- unlist(lapply(lengths, sample.int, n = rows))
  Matrix::sparseMatrix(
    i,
    rep(seq_along(lengths), lengths),
    x = rnorm(length(i)),
    dims = c(rows, length(lengths))
  )
}

expect_as_in_matrix <- function(ours, theirs) {
  theirs <- as.matrix(theirs)
  if (!any(lengths(dimnames(theirs)))) {
    dimnames(theirs) <- NULL
  }
  testthat::expect_equal(as.matrix(ours), theirs, tolerance = 1e-12)
}

test_devices("every sparse class multiplies as in Matrix, on either side", {
  general <- random_sparse(30, 30)
  dimnames(general) <- list(paste0("r", 1:30), paste0("c", 1:30))
  unit <- Matrix::triu(general, 1)
  unit@diag <- "U"
  forms <- list(
    general,
    Matrix::forceSymmetric(general),
    Matrix::tril(general),
    unit,
    general > 0,
    as(general, "nMatrix"),
    as(general, "RsparseMatrix"),
    Matrix::spMatrix(30, 30, c(1, 1, 7), c(2, 2, 30), 1:3),
    Matrix::Diagonal(30),
    Matrix::Diagonal(x = rnorm(30)),
    as(sample(30), "pMatrix"),
    replace(general, c(1, 95), c(NA, Inf)),
    Matrix::drop0(0 * general)
  )
  b <- matrix(rnorm(90), 30, dimnames = list(NULL, c("u", "v", "w")))
  for (a in forms) {
    reference <- Reduce(as, c("CsparseMatrix", "generalMatrix", "dMatrix"), a)
    for (x in list(a, gpuMatrix(a))) {
      expect_as_in_matrix(gpuMatMult(x, b), reference %*% b)
      expect_as_in_matrix(gpuMatMult(x, 1:30), reference %*% 1:30)
      expect_as_in_matrix(gpuMatMult(t(b), x), t(b) %*% reference)
      expect_as_in_matrix(gpuMatMult(1:30, x), 1:30 %*% reference)
      expect_as_in_matrix(gpuCrossprod(x, b), Matrix::crossprod(reference, b))
      expect_as_in_matrix(gpuCrossprod(b, x), Matrix::crossprod(b, reference))
      expect_as_in_matrix(gpuTcrossprod(x, t(b)), reference %*% b)
      expect_as_in_matrix(gpuTcrossprod(t(b), x), Matrix::tcrossprod(t(b), reference))
    }
  }
})

test_devices("any shape works, and only stored entries meet the dense operand", {
  for (shape in list(c(0, 3), c(3, 0), c(1, 1), c(1, 700), c(700, 1), c(257, 33), c(900, 1500))) {
    a <- if (all(shape > 0)) {
      random_sparse(shape[1], shape[2])
    } else {
      Matrix::spMatrix(shape[1], shape[2])
    }
    for (count in c(0, 2)) {
      b <- gaussian_matrix(shape[2], count)
      expect_equal(gpuMatMult(a, b), as.matrix(a) %*% b)
      b <- gaussian_matrix(shape[1], count)
      expect_equal(gpuCrossprod(a, b), t(as.matrix(a)) %*% b)
    }
  }
  expect_identical(gpuMatMult(Matrix::Diagonal(x = 1:3), c(NA, Inf, 1)), matrix(c(NA, Inf, 3)))
})

test_devices("a matrix that could never be dense is multiplied", {
  a <- Matrix::sparseMatrix(c(1, 1e6), c(2, 1e6), x = c(2, 3))
  expect_identical(sum(gpuMatMult(a, rep(1, 1e6))), 5)
  expect_identical(sum(t(gpuMatrix(a) * 2) %*% rep(1, 1e6)), 10)
  expect_equal(gpuCrossprod(a), Matrix::crossprod(a, a))
  expect_output(print(gpuMatrix(a)), "sparse gpuMatrix 1000000 x 1000000")
})

test_devices("every kernel is right on every kind of row, and repeats its bits", devices = "gpu", {
  kinds <- list(
    rep(3, 5000),
    rep(2047, 3),
    rep(2048, 3),
    c(rep(0, 5000), 9000, rep(0, 5000)),
    c(1, 80000, 2, 4095, 64, 65, 0),
    pmin(floor(runif(4000)^-1.2) - 1, 5000),
    1
  )
  names <- c("thread per row", "warp per row", "load-balanced", "cuSPARSE")
  for (lengths in kinds) {
    a <- with_lengths(lengths)
    b <- gaussian_matrix(nrow(a), 2)
    kept <- gpuMatrix(a)
    for (kernel in 1:4) {
      values <- sparse_trial(kept, b, names[kernel], measure = TRUE)$values
      expect_identical(gpuLastRun()$kernel, names[kernel])
      expect_as_in_matrix(values, Matrix::crossprod(a, b))
      expect_identical(sparse_trial(kept, b, names[kernel], 2L)$values, values)
    }
  }
})

test_devices("a kept matrix is not uploaded again, settles its bits and survives saving", {
  a <- with_lengths(c(300, rpois(299, 4)))
  kept <- gpuMatrix(a)
  v <- gpuMatrix(rnorm(300))
  products <- replicate(6, as.matrix(kept %*% v), simplify = FALSE)
  expect_identical(gpuLastRun()$seconds[["upload"]], 0)
  expect_identical(is.na(gpuLastRun()$kernel), device == "cpu")
  expect_length(unique(products[3:6]), 1)
  expect_as_in_matrix(products[[1]], a %*% as.matrix(v))
  file <- withr::local_tempfile()
  saveRDS(kept, file)
  expect_equal(as.matrix(readRDS(file) %*% v), products[[1]])
  expect_equal(
    in_new_process(function(file, v) as.matrix(readRDS(file) %*% v), list(file, as.matrix(v))),
    products[[1]]
  )
})

test_devices("other methods of a sparse gpuMatrix are Matrix's", {
  a <- random_sparse(6, 6, 0.5) + Matrix::Diagonal(6, 9)
  kept <- gpuMatrix(a)
  dense <- as.matrix(a)
  for (use in expression(
    x[2:3, ],
    x[4, ],
    x + 1,
    -x,
    abs(x),
    t(x),
    colSums(x),
    rowMeans(x),
    sum(x),
    dim(x),
    x %*% x,
    solve(x),
    gpuQr(x)$rank,
    `rownames<-`(x, letters[1:6]),
    `[<-`(x, 1, 2, value = 5)
  )) {
    expect_equal(
      as.matrix(eval(use, list(x = kept))),
      as.matrix(eval(use, list(x = dense))),
      ignore_attr = "dimnames",
      label = deparse1(use)
    )
  }
})

test_devices("a malformed matrix is refused", {
  a <- Matrix::sparseMatrix(c(1, 2, 3), c(1, 1, 3), x = 1)
  damage <- list(
    i = c(0L, 1L, 3L),
    i = c(0L, 1L, -1L),
    i = c(1L, 0L, 2L),
    i = c(0L, NA, 2L),
    i = c(0, 1, 2),
    p = c(0L, 9L, 2L, 3L),
    p = c(0L, 2L, 3L),
    p = c(1L, 2L, 2L, 3L),
    x = 1,
    Dim = c(2L, 3L),
    Dim = c(-3L, 3L)
  )
  for (k in seq_along(damage)) {
    bad <- a
    attr(bad, names(damage)[k]) <- damage[[k]]
    expect_input_error(gpuMatMult(bad, 1:3), "malformed")
    expect_input_error(gpuMatrix(bad), "malformed")
  }
  triplets <- as(a, "TsparseMatrix")
  triplets@j[1] <- 7L
  expect_input_error(gpuCrossprod(triplets, 1:3), "malformed")
  expect_input_error(gpuMatMult(a, 1:2), "conform")
  expect_input_error(gpuMatMult(a, letters[1:3]), "numeric")
})
