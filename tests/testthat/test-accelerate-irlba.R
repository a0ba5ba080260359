# A few strong components, which converge to rounding. Their signs then turn on last digits.
with_components <- function(rows, cols, filled = 1) {
  signal <- tcrossprod(gaussian_matrix(rows, 4), gaussian_matrix(cols, 4))
  (gaussian_matrix(rows, cols) + signal) * rbinom(rows * cols, 1, filled)
}

# The call has irlba's bits and draws. Gives the number of products that gpurs made.
expect_bits_of_irlba <- function(call, env = parent.frame()) {
  spared <- 0
  home <- asNamespace("gpurs")
  count <- as.call(list(function(made) spared <<- spared + made, quote(returnValue())))
  suppressMessages(trace("native_release_matrix", exit = count, print = FALSE, where = home))
  on.exit(suppressMessages(untrace("native_release_matrix", where = home)))
  ours <- at_any_size(with_generator(bquote(withGpu(.(call))), env))
  testthat::expect_identical(ours, with_generator(call, env), label = deparse1(call))
  spared
}

test_devices("irlba() of a dense matrix keeps every bit, whatever is left over of fours", {
  skip_if_not_installed("irlba")
  shapes <- list(c(4101, 122), c(2302, 203), c(123, 4105), c(400, 260), c(51, 33))
  spared <- vapply(shapes, FUN.VALUE = 0, function(shape) {
    # R wraps a shared matrix whose attributes change, and copies it for compiled code.
    shared <- with_components(shape[1], shape[2])
    x <- structure(shared, source = "survey")
    expect_bits_of_irlba(quote(irlba::irlba(x, 8, center = TRUE, scale = runif(ncol(x)) + 1)))
  })
  skip_if_not(R.version$arch == "x86_64" && Sys.info()[["sysname"]] == "Linux")
  expect_true(all(spared > 20))
  expect_identical(gpuLastRun()$device, device)
})

test_devices("irlba() of a sparse matrix keeps every bit", {
  skip_if_not_installed("irlba")
  spared <- vapply(local_rounds(6), FUN.VALUE = 0, function(round) {
    shape <- sample(c(sample(1500:2500, 1), sample(100:200, 1)))
    x <- Matrix::Matrix(with_components(shape[1], shape[2], c(0.03, 0.4)[round %% 2 + 1]))
    expect_bits_of_irlba(quote(irlba::irlba(x, 6, 2, center = Matrix::colMeans(x))))
  })
  skip_if_not(R.version$arch == "x86_64" && Sys.info()[["sysname"]] == "Linux")
  expect_true(all(spared > 20))
  expect_identical(gpuLastRun()$device, device)
})

test_devices("irlba's other arguments, warnings and errors are its own", {
  skip_if_not_installed("irlba")
  x <- with_components(300, 90)
  square <- crossprod(x)
  sparse <- Matrix::Matrix(with_components(300, 90, 0.2), dimnames = list(1:300, 1:90))
  calls <- expression(
    irlba::irlba(x, 7, v = irlba::irlba(x, 3)),
    irlba::irlba(x, 9, maxit = 1, verbose = TRUE),
    irlba::irlba(round(x), 3, v = rep(1, 90), tol = 1e-12),
    irlba::irlba(square, 3, shift = 2),
    irlba::irlba(x[, rep(1:3, 30)], 5),
    irlba::irlba(x, 90),
    irlba::irlba(Matrix::drop0(0 * sparse), 2),
    irlba::partial_eigen(square, 3),
    irlba::prcomp_irlba(x, 6, scale. = TRUE),
    irlba::prcomp_irlba(sparse, 6),
    irlba::prcomp_irlba(sparse, 3, center = FALSE),
    irlba::prcomp_irlba(sparse, 3, scale. = seq_len(90), tol = 1e-7)
  )
  for (call in calls) {
    expect_bits_of_irlba(call)
  }
})

test_that("irlba() keeps every bit where its products stay its own", {
  skip_if_not_installed("irlba")
  x <- with_components(12000, 60)
  call <- quote(irlba::irlba(x, 8))
  expected <- with_generator(call, environment())
  expect_identical(with_generator(bquote(withGpu(.(call))), environment()), expected)
})

test_that("a profile says why irlba kept its products", {
  skip_if_not_installed("irlba")
  withr::local_options(gpurs.device = "cpu")
  x <- with_components(2000, 1000)
  record <- new_call_record(FALSE)
  accelerated(irlba::irlba(x, 2), NULL, record)
  expect_identical(recorded_calls(record)$reason, "its own products are as fast")
})
