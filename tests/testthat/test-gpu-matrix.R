# Evaluates each expression with `a` and `b` as matrices, then with either or both as gpuMatrix.
expect_as_for_matrices <- function(expressions, a, b) {
  operands <- list(
    list(a = gpuMatrix(a), b = gpuMatrix(b)),
    list(a = gpuMatrix(a), b = b),
    list(a = a, b = gpuMatrix(b))
  )
  for (expression in expressions) {
    expected <- suppressWarnings(eval(expression, list(a = a, b = b)))
    for (data in operands) {
      testthat::expect_equal(
        on_host(suppressWarnings(eval(expression, data))),
        expected,
        label = deparse1(expression)
      )
    }
  }
}

test_devices("operations give what they give for matrices", {
  a <- matrix(rnorm(70 * 33), 70, dimnames = list(paste0("r", 1:70), paste0("c", 1:33)))
  expect_as_for_matrices(
    expression(
      a + b,
      a - b,
      a * 2,
      1 / a,
      a^2,
      abs(a)^b,
      a^b,
      -a,
      a * 1:70,
      1:7 - a,
      a + 1:4,
      a %% 2,
      a > b,
      !a,
      t(a),
      a %*% t(b),
      a %*% 1:33,
      1:70 %*% a,
      crossprod(a),
      crossprod(a, b),
      tcrossprod(a),
      tcrossprod(b, a),
      solve(crossprod(a)),
      solve(crossprod(a), t(b)),
      solve(crossprod(a), 1:33),
      chol(crossprod(a)),
      a[, 1, drop = FALSE] %*% crossprod(b[, 2, drop = FALSE])^-0.5,
      sum(a),
      sum(a, 1),
      mean(a),
      range(a),
      colSums(a),
      rowSums(a),
      colMeans(b),
      rowMeans(a),
      round(a, 1),
      log(abs(a), 3),
      cumsum(a),
      dim(a),
      dimnames(a),
      length(a),
      as.numeric(a),
      a[2:5, ],
      a[, -1],
      a[3, ],
      a[, "c2"],
      a[3, 4],
      a[c(TRUE, FALSE), 2, drop = FALSE],
      a[c(5, 5, 1), 3:2],
      a[0, ],
      a[c(1, NA), ],
      a[7:9],
      a[a > 2],
      a[],
      `[<-`(a, 2, 3, value = 0),
      `colnames<-`(b, 1:33)
    ),
    a,
    gaussian_matrix(70, 33)
  )
})

device_functions <- c(
  c("abs", "sign", "sqrt", "floor", "ceiling", "trunc", "exp", "expm1", "log", "log1p", "log2"),
  c("log10", "cos", "sin", "tan", "acos", "asin", "atan", "cosh", "sinh", "tanh"),
  c("acosh", "asinh", "atanh", "cospi", "sinpi", "gamma", "lgamma", "round"),
  c("is.na", "is.nan", "is.finite", "is.infinite")
)

test_that("the native code knows operators and functions by R's names", {
  expect_true(all(vapply(c("+", "-", "*", "/", "^", device_functions), native_has_kernel, NA)))
  expect_false(native_has_kernel("digamma") || native_has_kernel("cumsum"))
})

test_devices("mathematical functions and missing values follow R", {
  a <- matrix(c(NA, NaN, Inf, -Inf, 0, 1, -1, 2, -2.5, rnorm(21)), 5)
  expect_as_for_matrices(parse(text = paste0(device_functions, "(a)")), a, a)
  edge <- matrix(a[1:9], 9, 9)
  operators <- c("^", "/", "-", "%%", "%/%", logical_operators)
  expect_as_for_matrices(parse(text = paste("a", operators, "b")), edge, t(edge))
  tenths <- matrix(setdiff(-40:40, 0) / 10, 80, 80)
  expect_as_for_matrices(expression(a %% b, a %/% b, round(5 * a)), tenths, t(tenths))
  expect_as_for_matrices(
    expression(colSums(a), rowMeans(a, na.rm = TRUE), sum(a, na.rm = TRUE), is.na(a)),
    replace(a, 3:4, 1),
    a
  )
  expect_warning(sqrt(gpuMatrix(-1)), "NaNs produced")
  expect_true(identical(c(as.matrix(exp(gpuMatrix(NA_integer_) + 1))), NA_real_))
})

test_devices("sum adds every argument that follows a gpuMatrix", devices = "cpu", {
  a <- gaussian_matrix(7, 3)
  b <- gaussian_matrix(7, 3)
  expect_equal(sum(gpuMatrix(a), gpuMatrix(b), 1), sum(a, b, 1))
  expect_equal(sum(gpuMatrix(a), b, 1), sum(a, b, 1))
})

test_devices("long margins are summed in parts", {
  expect_as_for_matrices(
    expression(colSums(a), rowSums(t(a)), rowMeans(a)),
    gaussian_matrix(30001, 3),
    1
  )
})

test_devices("every function takes one, and matrix results stay put", {
  x <- gaussian_matrix(60, 5)
  y <- rpois(60, 3)
  resident <- gpuMatrix(x)
  for (result in list(
    resident,
    gpuMatMult(t(x), resident),
    gpuSolve(resident),
    exp(resident)[1:2, ],
    t(resident)
  )) {
    expect_s4_class(result, "gpuMatrix")
    expect_identical(native_is_resident(result), device == "gpu")
  }
  expect_equal(gpuQr(resident), qr(x))
  expect_identical(gpuLastRun()$seconds[["upload"]], 0)
  expect_same_fit(gpuLm.fit(resident, y, y), lm.wfit(x, y, y))
  expect_same_fit(gpuGlm.fit(resident, y, family = poisson()), glm.fit(x, y, family = poisson()))
  expect_equal(gpuLsfit(resident, y), lsfit(x, y))
  expect_identical(c(gpuDist(resident)), c(gpuDist(x)))
  expect_same_tree(gpuDistClust(resident), hclust(dist(x)))
  expect_equal(gpuCor(resident)$coefficients, cor(x))
  expect_equal(gpuMi(resident), gpuMi(x))
  expect_equal(gpuGranger(resident, lag = 1), gpuGranger(x, lag = 1))
  expect_equal(as.matrix(crossprod(gpuMatrix(x, useSingle = TRUE))), t(x) %*% x, tolerance = 1e-5)
  expect_equal(as.matrix(cpuMatMult(resident, t(x))), x %*% t(x))
})

test_devices("it is a value, and survives saving", {
  original <- gpuMatrix(as.matrix(mtcars)) * 2
  copy <- original
  copy[1, 1] <- 0
  values <- unclass(original)
  values[2] <- 0
  expect_identical(as.matrix(original), as.matrix(mtcars) * 2)
  expect_output(print(original), paste("32 x 11 on the", toupper(device)))
  file <- withr::local_tempfile()
  saveRDS(original, file)
  restored <- in_new_process(
    function(file) as.matrix(readRDS(file) / 2),
    list(file),
    c(GPURS_DEVICE = "cpu")
  )
  expect_identical(restored, as.matrix(mtcars))
  expect_identical(as.matrix(readRDS(file) / 2), as.matrix(mtcars))
})

test_that("methods are found from outside the package", {
  kept <- in_new_process(function() {
    x <- gpuMatrix(diag(2))
    vapply(list(solve(x), solve(x, x), chol(x), t(x), crossprod(x), x %*% x, exp(x)), isS4, NA)
  })
  expect_identical(kept, rep(TRUE, 7))
})

test_devices("a loop that drops its matrices never runs out of memory", devices = "gpu", {
  local_device_memory(5 * 8 * 200^2)
  x <- gpuMatrix(diag(200))
  for (step in 1:30) {
    x <- (x %*% x) * 1
  }
  expect_true(native_is_resident(x))
  expect_identical(as.matrix(x), diag(200))
})

test_devices("bad operands are named", {
  x <- gpuMatrix(diag(3))
  expect_input_error(x + diag(2), "conform")
  expect_input_error(x + 1:10, "conform")
  expect_input_error(x * "a", "numeric")
  expect_input_error(x[4, ], "out of bounds")
  expect_input_error(gpuMatrix(iris), "Species")
  expect_input_error(dimnames(x) <- list(1:2, NULL), "dimnames")
  expect_error(chol(-x), "order 1", class = "gpurs_error_singular")
})
