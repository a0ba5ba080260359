# The bytes that cross the bus while `code` runs, or only those that leave the card.
bytes_moved <- function(code, only_down = FALSE) {
  before <- native_bytes_moved()
  force(code)
  sum((native_bytes_moved() - before)[c(!only_down, TRUE)])
}

test_devices("a Gaussian-process likelihood in plain R moves no large matrix", {
  n <- if (device == "gpu") 8000 else 300
  sites <- gaussian_matrix(n, 2)
  y <- sin(sites[, 1]) + rnorm(n, sd = 0.1)
  likelihood <- function(distances, range, nugget) {
    covariance <- exp(-distances / range) + nugget * diag(nrow(distances))
    diag(covariance) <- diag(covariance) + 1e-8
    root <- chol(covariance)
    weights <- backsolve(root, forwardsolve(t(root), y))
    c(
      -sum(log(diag(root))) - sum(y * weights) / 2,
      -determinant(covariance)$modulus / 2 - drop(t(y) %*% solve(covariance, y)) / 2,
      sum(chol2inv(root) * covariance * distances)
    )
  }
  environment(likelihood) <- list2env(list(y = y), parent = globalenv())
  distances <- sqrt(outer(sites[, 1], sites[, 1], "-")^2 + outer(sites[, 2], sites[, 2], "-")^2)
  wrapped <- gpuMatrix(distances)
  expect_equal(likelihood(wrapped, 0.5, 0.01), likelihood(distances, 0.5, 0.01))
  expect_lt(bytes_moved(likelihood(wrapped, 0.7, 0.02)), 8 * 100 * n)
})

test_devices("what is worth keeping on the card stays there", devices = "gpu", {
  a <- gaussian_matrix(900, 700)
  variables <- list(a = a, s = crossprod(a), v = rnorm(900), w = rnorm(700))
  wrapped <- c(lapply(variables[1:2], gpuMatrix), variables[3:4])
  kept <- expression(
    -a * v + 1 / a^2 - (10 * a) %% 3,
    !(a > 0 & a <= v) | is.na(a),
    (a > 0) * a,
    log(abs(a), 3) + round(a) + lgamma(a),
    t(a)[2:400, -1],
    `dim<-`(a, c(700, 900)),
    `colnames<-`(a, 1:700)[, c("9", "2")],
    `diag<-`(s, 1),
    `[<-`(a, a < 0, 0),
    `[<-`(a, , 1:300, a[, 301:600]),
    cbind(1, a, v, a),
    rbind(a, w),
    sweep(a, 2, w, "/"),
    sweep(a, 1, v),
    scale(a),
    cov(a),
    chol2inv(chol(s)),
    backsolve(chol(s), s),
    abs(eigen(s)$vectors),
    abs(svd(a)$u),
    abs(prcomp(a, rank. = 2)$x)
  )
  summaries <- expression(
    a[5, 7],
    a[[9]],
    a[5, ],
    diag(s),
    c(sum(a), mean(a > 0), range(a), any(a > 9), anyNA(a)),
    c(colSums(a > 0), rowMeans(a)),
    norm(a, "O"),
    norm(a, "I"),
    norm(a, "F"),
    norm(a, "M"),
    norm(a, "2"),
    determinant(s),
    capture.output(print(a))[0]
  )
  for (code in c(kept, summaries)) {
    run <- function(variables) eval(code, list2env(variables, parent = globalenv()))
    # The host makes the weights by which a band's vectors are mixed, and sends them up.
    has_vectors <- any(c("eigen", "svd", "prcomp") %in% all.names(code))
    expect_lt(
      bytes_moved(found <- run(wrapped), has_vectors),
      8 * length(a) / 20,
      label = deparse1(code)
    )
    expect_identical(
      is_on_card(found),
      any(vapply(kept, identical, NA, code)),
      label = deparse1(code)
    )
    expect_equal(plain(found), run(variables), tolerance = 1e-7, label = deparse1(code))
  }
  expect_true(is_on_card(wrapped$a))
})

test_devices("long columns of whole numbers are added up on the card", devices = "gpu", {
  counts <- matrix(rpois(2e5 * 3, 1e9), ncol = 3)
  wrapped <- gpuMatrix(counts)
  expect_lt(bytes_moved(found <- c(colMeans(wrapped), colSums(wrapped > 1e9))), 1e5)
  expect_identical(found, c(colMeans(counts), colSums(counts > 1e9)))
})

test_devices("a copy that R changes in place leaves the card, and the original stays", {
  for (a in list(gaussian_matrix(3, 3), gaussian_matrix(30, 30), gaussian_matrix(30, 30) > 0)) {
    original <- gpuMatrix(a)
    copy <- original
    attr(copy, "note") <- 1
    expect_identical(is_on_card(copy), device == "gpu")
    copy[[2]] <- NA
    expect_equal(colSums(copy), colSums(replace(a, 2, NA)))
    expect_equal(colSums(original), colSums(a))
    expect_identical(c(is_on_card(original), is_on_card(copy)), c(device == "gpu", FALSE))
    expect_identical(is_on_card(gpuMatrix(copy)), device == "gpu")
  }
})

test_devices("compiled code that writes to it is seen by the next operation", {
  skip_if_not_installed("data.table")
  x <- gpuMatrix(c(1:4, NA, 6:300)) * 1
  # setnafill() takes no matrix.
  data.table::setattr(x, "dim", NULL)
  data.table::setnafill(list(x), fill = -1)
  data.table::setattr(x, "dim", c(300L, 1L))
  expect_identical(c(x[[5]], sum(x), c(as.matrix(crossprod(x, rep(1, 300))))), c(-1, 45144, 45144))
})

test_devices("reading every cell in turn downloads the matrix once", {
  a <- gaussian_matrix(200, 200)
  x <- gpuMatrix(a)
  moved <- bytes_moved(expect_identical(vapply(seq_along(x), function(k) x[[k]], 1), c(a)))
  expect_lt(moved, 1.01 * 8 * length(a))
})
