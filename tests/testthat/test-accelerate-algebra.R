test_devices("covered calls run on gpurs and give base R's objects", {
  a <- cov(trees)
  named <- contr.helmert(4)
  expect_as_base(expression(
    dist(a, "minkowski", TRUE, p = 1),
    (function(method = "manhattan") dist(a, method))(),
    hclust(eurodist, "ave"),
    hclust(eurodist, "ward"),
    as.matrix(eurodist),
    as.matrix(dist(unname(replace(a, 1:3 * 3, NA)))),
    qr(a),
    qr(a, tol = 1e-3),
    solve(a),
    solve(a, b = 1:3),
    solve(base::qr(a), 1:3),
    cor(trees, method = "k"),
    cor(trees$Girth, trees$Height),
    cor(cbind(a, 1)),
    a %*% a,
    t(named) %*% cbind(1:4, 1),
    crossprod(named),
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
    sapply(list(a), solve),
    lapply(list(a), scale, scale = FALSE),
    lapply(list(eurodist), as.matrix),
    prcomp(formula = ~., data = trees),
    base::solve(a),
    do.call("chol", list(a))
  ))
})

test_devices("the algebra inside R's multivariate functions is reached", {
  withr::local_pdf(NULL)
  x <- as.matrix(swiss)
  expect_as_base(quote(cmdscale(eurodist, 3, eig = TRUE)$points), "eigen")
  expect_as_base(quote(heatmap(x, keep.dendro = TRUE)), c("dist", "hclust"))
  expect_as_base(expression(princomp(x, TRUE), princomp(~., swiss)), c("dsyrk", "eigen", "dgemm"))
  expect_as_base(quote(princomp(covmat = cov(x))), "eigen")
  expect_as_base(quote(cancor(x[, 1:2], x[, 3:6])), c("qr", "qr.qy", "qr.qty", "svd"))
  expect_as_base(quote(mahalanobis(x, colMeans(x), cov(x))), c("solve", "dgemm"))
})

test_devices("hclust(dist(x)) is base R's tree, though the distances are not formed", {
  for (case in 1:20) {
    x <- round(gaussian_matrix(sample(2:40, 1), sample(3, 1)), sample(c(0, 8), 1))
    rownames(x) <- if (runif(1) < 0.5) paste0("r", seq_len(nrow(x)))
    metric <- sample(c("euclidean", "max", "manhattan", "binary"), 1)
    linkage <- sample(c("ward", "ward.D2", "single", "complete", "ave", "mcquitty", "centroid"), 1)
    expect_as_base(quote(hclust(dist(x, metric), linkage)), "hclust")
  }
  x <- as.matrix(trees)
  keeping <- function(...) list(hclust(...)$height, ..1)
  expect_as_base(expression(
    stats::hclust(method = "single", stats::dist(trees, "minkowski", p = 3)),
    hclust(dist(x), "average", members = 1:31),
    hclust(dist(x)^2, "centroid"),
    list(hclust(kept <- dist(x)), kept),
    keeping(dist(x)),
    hclust(dist(replace(x, 3, NA))),
    hclust(dist(replace(x, 3, Inf), "binary")),
    hclust(dist(x), "nearest"),
    hclust(dist(x * 1e300)),
    hclust(dist(x[1, , drop = FALSE]))
  ))
  expect_as_base(expression(hclust(dist(x, "nearest")), hclust(dist(x, "minkowski", p = -1))), NA)

  calls <- suppressMessages(gpuProfile(hclust(dist(x)), compare = TRUE))$calls
  expect_match(calls$reason[calls$call == "dist"], "part of a later call")
  expect_lt(calls$difference[calls$call == "hclust"], 1e-12)
})

test_that("hclust() takes the linkages that only gpuHclust() has, at any size", {
  for (method in c("flexible", "flexible group", "wpgma")) {
    expect_identical(withGpu(hclust(eurodist, method))[1:5], gpuHclust(eurodist, method)[1:5])
  }
})

test_that("hclust(dist(x)) keeps R's order of ties when the card is too small for the distances", {
  skip_without_gpu()
  x <- withr::with_seed(1, matrix(sample(9, 6000, TRUE), 2000))
  withr::local_options(gpurs.device = "gpu")
  local_device_memory(4e6)
  expect_error(withGpu(hclust(dist(x), "single")), class = "gpurs_error_memory")
  withr::local_options(gpurs.device = "auto")
  expect_equal(withGpu(hclust(dist(x), "single")), hclust(dist(x), "single"))
})

test_devices("Q acts as in base R, on any shape and rank", {
  for (case in 1:25) {
    n <- sample(c(1:6, 40), 1)
    x <- gaussian_matrix(n, sample(6, 1))
    if (ncol(x) > 2 && runif(1) < 0.5) {
      x[, 2] <- sample(0:2, 1) * x[, 1]
    }
    colnames(x) <- if (runif(1) < 0.5) letters[seq_len(ncol(x))]
    q <- base::qr(x)
    kinds <- list(rnorm(n), setNames(seq_len(n), seq_len(n)), cbind(u = rnorm(n), v = 1))
    y <- kinds[[sample(3, 1)]]
    expect_as_base(expression(
      qr.Q(q),
      qr.Q(q, TRUE),
      qr.Q(q, Dvec = seq_len(n)),
      qr.qy(q, y),
      qr.qty(q, y),
      qr.fitted(q, y),
      qr.resid(q, y),
      qr.coef(q, y),
      qr.X(q, ncol = ncol(x))
    ))
  }
})

test_that("everything else goes to the original, with its errors", {
  withr::local_options(gpurs.device = "cpu")
  a <- cov(trees)
  q <- base::qr(a)
  lapack <- base::qr(a, LAPACK = TRUE)
  odd <- structure(a, class = "odd")
  solve.odd <- function(a, ...) "the method"
  registerS3method("solve", "odd", solve.odd)
  registerS3method("scale", "odd", solve.odd)
  expect_as_base(
    by = NA,
    expression(
      solve(odd),
      scale(center = TRUE, x = odd),
      qr(a, LAPACK = TRUE),
      qr.Q(lapack),
      qr.qy(q, c(1, NA, 3)),
      qr.qy(q, 1:2),
      qr.fitted(q, 1:3, k = 2),
      (a * 1i) %*% a,
      a %*% 1:2,
      tapply(1:2, 1:2, sum) %*% t(1:2),
      trees %*% 1:3,
      solve(matrix(1:6, 3)),
      solve(matrix(1, 2, 2)),
      solve(),
      chol(-a),
      chol(a, pivot = TRUE),
      eigen(matrix(1:4, 2)),
      cor(1:3),
      cor(iris),
      hclust(eurodist, "nearest"),
      hclust(eurodist, c("single", "average")),
      hclust(eurodist, mean),
      dist(a, "nearest"),
      prcomp(~., iris),
      chol(a, unknown = 1),
      as.matrix(cars),
      predict(loess(dist ~ speed, cars))
    )
  )
  expect_s4_class(withGpu(chol2inv(gpuMatrix(a))), "gpuMatrix")
  expect_s4_class(withGpu(crossprod(gpuMatrix(a))), "gpuMatrix")
  expect_s4_class(at_any_size(withGpu(chol(gpuMatrix(a)))), "gpuMatrix")
  skip_if_not_installed("Matrix")
  expect_s4_class(withGpu(Matrix::Diagonal(3) %*% a), "Matrix")
})

test_that("small calls are R's own, and large ones are not", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  profile <- gpuProfile(list(cor(trees), lm(mpg ~ wt, mtcars), cor(gaussian_matrix(500, 80))))
  expect_identical(profile$calls$device, c("R", "R", "cpu"))
  expect_identical(withGpu(cor(trees)), cor(trees))
  expect_identical(profile$calls$reason[1:2], rep("the call is small", 2))
})

test_that("a warning blames the user's call, and a bad option is not hidden", {
  x <- cbind(1:5, 1)
  warning <- expect_warning(at_any_size(withGpu(cor(x))), "standard deviation is zero")
  expect_identical(conditionCall(warning), quote(cor(x)))
  misspelt <- function() withr::with_options(list(gpurs.device = "tpu"), solve(diag(1024)))
  expect_input_error(withGpu(misspelt()), "device")
})
