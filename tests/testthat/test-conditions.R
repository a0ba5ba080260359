test_that("errors blame the user's call, and text stays text", {
  error <- tryCatch(gpuLm(mpg ~ wt, mtcars, weights = -wt), error = identity)
  expect_identical(conditionCall(error), quote(gpuLm(mpg ~ wt, mtcars, weights = -wt)))
  expect_identical(class(error), c("gpurs_error_input", "gpurs_error", "error", "condition"))
  name <- "%*% %s%n {1} \\1"
  error <- tryCatch(gpuQr(matrix(NA_real_, 1, 1, dimnames = list(NULL, name))), error = identity)
  expect_match(conditionMessage(error), name, fixed = TRUE)
})

test_that("a panic becomes an error, and the next call works", {
  withr::local_options(gpurs.device = "cpu")
  expect_error(checked(native_is_finite("text")), "internal error", class = "gpurs_error_internal")
  expect_identical(gpuCrossprod(2), matrix(4))
})

test_devices("inputs are never modified, and results repeat bit for bit", {
  x <- gaussian_matrix(40, 4)
  d <- dist(x)
  before <- unserialize(serialize(list(x, d), NULL))
  for (operation in operations(x)) {
    expect_identical(operation(), operation())
  }
  gpuHclust(d, "ward.D2")
  expect_identical(list(x, d), before)
})

test_devices("large results are allocated once, and never copied", {
  skip_if_not(capabilities("profmem"))
  allocations <- function(code) {
    log <- withr::local_tempfile()
    Rprofmem(log, threshold = 1.5e6)
    tryCatch(code, finally = Rprofmem(NULL))
    length(grep("^[0-9]", readLines(log)))
  }
  square <- matrix(rnorm(700^2), 700, dimnames = list(1:700, 1:700))
  d <- data.frame(gaussian_matrix(2e4, 20), y = rpois(2e4, 2))
  own_family <- poisson()
  own_family$linkinv <- function(eta) exp(eta)
  counts <- c(
    allocations(gpuMatMult(square, square)),
    allocations(gpuSolve(square)),
    allocations(gpuQr(square)),
    allocations(gpuDist(square)),
    allocations(gpuMi(square)),
    allocations(gpuCor(square)) / 3,
    allocations(gpuLm(y ~ ., d)),
    allocations(gpuGlm(y ~ ., poisson, d)),
    allocations(gpuGlm(y ~ ., own_family, d))
  )
  expect_equal(counts, rep(1, 9))
})

test_devices("forked children work on the CPU", {
  skip_on_os("windows")
  skip_on_cran()
  work <- operations(gaussian_matrix(600, 4), rpois(600, 3))
  expected <- lapply(work, function(operation) operation())
  withr::local_options(gpurs.device = "auto")
  expect_equal(parallel::mclapply(work, function(operation) operation(), mc.cores = 2), expected)
})

test_devices("results survive a collection at every allocation", {
  skip_on_cran()
  x <- gaussian_matrix(5, 2)
  work <- function() {
    list(gpuQr(x), gpuDistClust(x)$merge, gpuMatrix(x)[[2]], on_host(t(gpuMatrix(x) > 0)))
  }
  expected <- work()
  withr::defer(gctorture2(0))
  gctorture2(if (device == "gpu") 20 else 5)
  tortured <- work()
  gctorture2(0)
  expect_identical(tortured, expected)
})

test_devices(
  "a failure at each allocation in turn gives an error, and the next call works",
  devices = "gpu",
  {
    withr::defer(native_fail_allocation(0, FALSE))
    for (operation in operations()) {
      expected <- operation()
      for (nth in 1:500) {
        native_fail_allocation(nth, FALSE)
        result <- withCallingHandlers(
          tryCatch(operation(), gpurs_error_memory = function(error) expected),
          # A routine of the BLAS can raise no error, so it warns afterwards.
          gpurs_warning_device = function(warning) {
            expect_match(conditionMessage(warning), "^in d.*memory.*The original routine was used")
            tryInvokeRestart("muffleWarning")
          }
        )
        expect_equal(result, expected)
        if (native_fail_allocation(0, FALSE) > 0) break
      }
      expect_gt(nth, 1)
      expect_identical(operation(), expected)
    }
  }
)

test_devices("an interrupt stops long work, and the next call works", {
  skip_on_os("windows")
  skip_on_cran()
  seen <- in_new_process(
    function(device) {
      options(gpurs.device = device)
      x <- matrix(rnorm(3e5 * 20), 3e5)
      square <- matrix(x, 2000, 3000)
      # The loops never end, so only an interrupt returns from them.
      work <- list(
        function() gpuDistClust(x, "manhattan", "single"),
        function() gpuDistClust(x, "euclidean", "ward.D2"),
        function() gpuDist(square, "canberra"),
        function() gpuDistClust(x[1:9000, ]),
        function() gpurs:::dist_clust(x, "euclidean", "average", most_matrix_rows = 0L),
        function() gpuKnn(x, k = 200),
        function() suppressWarnings(gpuKmeans(x, 50, nstart = 4)),
        function() gpuKmeans(x, 500, 1000, algorithm = "Lloyd"),
        function() gpuIrlba(square, 50),
        function() gpuCrossprod(square),
        function() gpuQr(square),
        function() gpuSolve(square[, 1:2000]),
        function() gpuGlm.fit(x, x[, 1] + x[, 2] * x[, 3] > 0, family = binomial()),
        function() gpuGlmMany(~ square[, 1:30], binomial, responses = square > 0),
        function() gpuCor(square, method = "kendall"),
        function() gpuMi(square[, 1:1000], bins = 8),
        function() gpuGranger(square[, 1:500], lag = 2),
        function() gpuMultinom(x[, 1] > 0 ~ x[, -1]),
        function() gpuLm(X1 ~ ., function(reset) data.frame(x[1:5000, ]))
      )
      vapply(
        work,
        function(operation) {
          tryCatch(
            {
              system(sprintf("(sleep 0.4; kill -INT %d) &", Sys.getpid()))
              repeat {
                operation()
              }
            },
            interrupt = function(condition) gpuCrossprod(1:3)[1]
          )
        },
        1
      )
    },
    list(device)
  )
  expect_identical(seen, rep(14, 19))
})

test_devices("an interrupt ends one call that would take far longer than the deadline", {
  skip_on_os("windows")
  skip_on_cran()
  ended <- in_new_process(
    function(device) {
      options(gpurs.device = device, gpurs.progress = TRUE)
      x <- matrix(runif(2.4e7), ncol = 8)
      # Only the native code shows progress here, so the signal comes while that is running.
      send <- function() tools::pskill(Sys.getpid(), tools::SIGINT)
      trace("show_progress", as.call(list(send)), where = asNamespace("gpurs"), print = FALSE)
      tryCatch(gpuDistClust(x, "canberra", "single"), interrupt = class)
    },
    list(device),
    seconds = 90
  )
  expect_identical(ended, c("interrupt", "condition"))
})

test_devices("errors carry their facts as fields", {
  facts <- function(code, ...) unclass(tryCatch(code, gpurs_error = identity))[c(...)]
  expect_identical(
    facts(gpuMatMult(diag(2), 1:3), "shapes"),
    list(shapes = list(a = c(2L, 2L), b = 3L))
  )
  expect_identical(
    facts(gpuCor(cars, method = "tau"), "argument", "choices"),
    list(argument = "method", choices = c("pearson", "kendall", "spearman"))
  )
  expect_identical(facts(gpuLm(~speed, cars), "argument"), list(argument = "formula"))
  expect_identical(facts(gpuSolve(matrix(1, 3, 3)), "pivot", "rcond"), list(pivot = 2, rcond = 0))
  expect_equal(facts(gpuSolve(diag(c(1, 1e-20))), "rcond")$rcond * 1e20, 1)
  for (y in list(NULL, 1:4)) {
    expect_identical(
      facts(gpuSolve(matrix(1, 4, 2), y), "rank", "columns"),
      list(rank = 1, columns = 2)
    )
  }
  expect_identical(facts(chol(gpuMatrix(diag(c(1, -1)))), "order"), list(order = 2))
  expect_identical(
    facts(gpuLm(dist ~ speed + I(-speed), cars, singular.ok = FALSE), "aliased"),
    list(aliased = "I(-speed)")
  )
  expect_identical(facts(gpuDist(numeric(2e6)), "bytes"), list(bytes = 8 * choose(2e6, 2)))
  skip_if_not_installed("data.table")
  file <- withr::local_tempfile(lines = c("y,x", "1,2", "2,?", "3,5", "4,4"))
  expect_identical(
    facts(gpuLm(y ~ x, gpuCsv(file)), "column", "line", "text"),
    list(column = "x", line = 3, text = "?")
  )
})

test_that("a progress bar is shown only if wanted", {
  shown <- function() {
    on.exit(end_progress())
    capture_messages(show_progress(0.25))
  }
  withr::local_options(cli.progress_show_after = 0, gpurs.progress = FALSE)
  expect_length(shown(), 0)
  withr::local_options(gpurs.progress = TRUE)
  expect_match(paste(suppressMessages(shown()), collapse = ""), "25%")
})

test_that("long native work reaches R's progress bar", {
  skip_on_os("windows")
  skip_on_cran()
  shown <- in_new_process(function() {
    options(gpurs.device = "cpu", gpurs.progress = TRUE, cli.progress_show_after = 0)
    seen <- FALSE
    trace(
      "show_progress",
      function() {
        seen <<- TRUE
        tools::pskill(Sys.getpid(), tools::SIGINT)
      },
      where = asNamespace("gpurs")
    )
    x <- matrix(rnorm(1e6), 2e5)
    tryCatch(gpuDistClust(x, "minkowski", "single", p = 2.5), interrupt = function(condition) seen)
  })
  expect_true(shown)
})

test_devices("random types and shapes give a result or a classed error", {
  values <- list(
    NULL,
    NA,
    0,
    -1,
    2,
    Inf,
    "a",
    TRUE,
    1e300,
    list(1),
    factor(1:2),
    1:6,
    sum,
    Sys.Date(),
    as.raw(1)
  )
  argument <- function() {
    if (runif(1) < 0.3) {
      return(sample(values, 1)[[1]])
    }
    shape <- sample(c(0, 1, 3, 3, 6, 6), 2, TRUE)
    matrix(
      sample(c(rnorm(40), if (runif(1) < 0.3) c(NA, Inf, 0)), prod(shape), TRUE),
      shape[1],
      shape[2]
    )
  }
  functions <- c(
    "gpuMatMult",
    "gpuCrossprod",
    "gpuTcrossprod",
    "gpuSolve",
    "gpuLm.fit",
    "gpuGlm.fit",
    "gpuLsfit",
    "gpuCor",
    "gpuMi",
    "gpuTtest",
    "gpuBacksolve",
    "gpuCov",
    "gpuQr",
    "gpuDist",
    "gpuDistClust",
    "gpuHclust",
    "gpuMatrix",
    "gpuChol",
    "gpuChol2inv",
    "gpuDeterminant",
    "gpuEigen",
    "gpuSvd",
    "gpuPrcomp",
    "gpuScale"
  )
  problems <- character()
  for (trial in 1:2400) {
    name <- sample(functions, 1)
    arguments <- replicate(if (match(name, functions) <= 12) 2 else 1, argument(), simplify = FALSE)
    error <- tryCatch(suppressWarnings(do.call(name, arguments)), error = identity)
    if (
      inherits(error, "error") && !inherits(error, c("gpurs_error_input", "gpurs_error_singular"))
    ) {
      problems <- c(problems, paste(name, conditionMessage(error)))
    }
  }
  expect_identical(unique(problems), character())
})

test_that("R's own failure to allocate is a memory error of the user's call", {
  data <- data.frame(y = 1:3)
  for (call in expression(
    gpuLm(y ~ numeric(1e15), data),
    gpuLm(y ~ numeric(1e15), chunks_of(data, 2)),
    gpuCrossprod(numeric(1e15))
  )) {
    expect_identical(conditionCall(expect_error(eval(call), class = "gpurs_error_memory")), call)
  }
  error <- expect_input_error(gpuSolve(gpuCrossprod("a")))
  expect_identical(conditionCall(error), quote(gpuCrossprod("a")))
})

test_devices("R's own errors pass through native work, and reach try", {
  skip_on_cran()
  seen <- in_new_process(
    function(device) {
      options(gpurs.device = device)
      x <- matrix(rnorm(4e6), 2000)
      slow <- function(x) {
        Sys.sleep(0.01)
        x
      }
      work <- list(
        function() gpuDist(x, "canberra"),
        function() withGpu(dist(x, "minkowski", p = 3.5)),
        function() gpuGlm.fit(x[, 1:500], x[, 501]),
        function() gpuLm(dist ~ slow(speed), function(reset) datasets::cars)
      )
      limited <- function(operation) {
        on.exit(setTimeLimit())
        setTimeLimit(elapsed = 0.3, transient = TRUE)
        repeat {
          operation()
        }
      }
      errors <- lapply(work, function(operation) attr(try(limited(operation), TRUE), "condition"))
      # R expands this vector only when the native code asks for its values.
      lazy <- tryCatch(gpurs:::checked(gpurs:::native_is_finite(1:1e15)), error = conditionMessage)
      list(errors, lazy, gpuCrossprod(1:3)[1])
    },
    list(device)
  )
  for (error in seen[[1]]) {
    expect_s3_class(error, "simpleError")
    expect_match(conditionMessage(error), "elapsed time limit")
  }
  expect_match(seen[[2]], "cannot allocate")
  expect_identical(seen[[3]], 14)
})

test_that("an interrupt reaches into a single long step of the CPU", {
  skip_on_os("windows")
  skip_on_cran()
  waits <- in_new_process(function() {
    options(gpurs.device = "cpu")
    tall <- matrix(runif(4e7), ncol = 2)
    wide <- matrix(tall, 8)
    work <- list(
      function() gpuDist(wide, "minkowski", 3.5),
      function() gpuCor(tall, method = "kendall"),
      function() gpuCor(tall, method = "spearman")
    )
    wait <- function(operation) {
      system(sprintf("(sleep 1; kill -INT %d) &", Sys.getpid()))
      system.time(
        tryCatch(
          repeat {
            operation()
          },
          interrupt = identity
        ),
        FALSE
      )[["elapsed"]] -
        1
    }
    vapply(work, wait, 1)
  })
  expect_lt(max(waits), 4)
})

test_that("the literal parts of a format are found, whatever its conversions", {
  expect_identical(literal_parts("no conversion"), "no conversion")
  expect_identical(literal_parts("size %0.1f %s"), c("size ", " ", ""))
  expect_identical(literal_parts("%2$s: '%1$llu' nodes"), c("", ": '", "' nodes"))
})
