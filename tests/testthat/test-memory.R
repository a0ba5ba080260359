skip_on_cran()
skip_if(Sys.which("prlimit") == "", "no prlimit")

# Runs in a new process. Gives "done" or the error's class for each call, with `spare` bytes of
# addresses left at its start. The inputs have `size` values.
under_cap <- function(spare, size, file, leave_only) {
  tall <- matrix(runif(size), ncol = 2)
  square <- matrix(tall, sqrt(size))
  wide <- matrix(tall, 4)
  gaps <- replace(tall, 1, NA)
  y <- round(tall[, 1])
  data <- data.frame(y, x = tall[, 2], g = rep_len(c("a", "b", "c"), length(y)))
  distances <- structure(
    tall[seq_len(choose(nrow(square), 2))],
    Size = nrow(square),
    class = "dist"
  )
  chunk <- function(reset) if (given <<- !reset && !given) data
  given <- FALSE
  calls <- expression(
    gpuMatMult(square, square),
    cpuMatMult(tall, diag(2)),
    gpuCrossprod(wide),
    gpuTcrossprod(gaps, gaps[1:2, ]),
    gpuSolve(square),
    gpuSolve(tall),
    gpuQr(wide),
    gpuChol2inv(square),
    gpuBacksolve(square, square),
    gpuDeterminant(square),
    gpuEigen(square[1:600, 1:600], TRUE),
    gpuSvd(wide),
    gpuPrcomp(tall, scale. = TRUE),
    gpuScale(wide),
    gpuCov(gaps, use = "pairwise"),
    gpuCov(tall, method = "spearman"),
    gpuLm(y ~ x + g, data),
    gpuLm.fit(tall, y, y),
    gpuLsfit(tall, y),
    gpuGlm(y ~ x + g, binomial, data),
    gpuGlm.fit(tall, y, y),
    gpuGlmMany(y ~ x + g, binomial, data, predictors = tall),
    gpuGlmMany(~1, responses = matrix(tall, 16)),
    predict(gpuMultinom(g ~ I(x + 1e9), data), data),
    predict(gpuLm(y ~ x + g, chunk), chunk, se.fit = TRUE),
    gpuGlm(y ~ x + g, binomial, gpuCsv(file)),
    gpuDist(tall),
    gpuDist(wide),
    withGpu(dist(tall)),
    gpuHclust(distances),
    gpuDistClust(square[, 1:2]),
    gpuDistClust(round(tall, 1), clustmethod = "ward.D2"),
    gpuDistClust(round(tall, 1), clustmethod = "single"),
    gpuDistClust(round(tall, 1), clustmethod = "average"),
    gpuKnn(tall, tall[1:200, ]),
    gpuKmeans(tall, 3, nstart = 2),
    gpuKmeans(tall, 3, algorithm = "Lloyd"),
    gpuIrlba(square, maxit = 2, center = TRUE),
    gpuCor(gaps, use = "pairwise"),
    gpuCor(gaps, use = "pairwise", method = "spearman"),
    gpuCor(tall, method = "spearman"),
    gpuCor(tall, method = "kendall"),
    gpuCor(wide, wide[, 1]),
    gpuTtest(tall + 3, tall),
    gpuMi(tall, bins = 4),
    gpuGranger(tall, lag = 2),
    t(exp(gpuMatrix(square))[-1, ] + 1),
    gpuBenchmark("dist", 1e6)
  )
  # These would take hours if they had the memory.
  if (spare < 50 * size) {
    calls <- c(
      calls,
      lapply(c("single", "ward.D2"), function(method) {
        bquote(gpuDistClust(tall, clustmethod = .(method)))
      })
    )
  }
  loadNamespace("data.table")
  leave_only(spare)
  attempt <- function(call) {
    tryCatch(
      {
        eval(call)
        "done"
      },
      error = function(error) {
        if (inherits(error, "gpurs_error_memory")) "memory" else conditionMessage(error)
      }
    )
  }
  stats::setNames(vapply(calls, attempt, ""), as.character(calls))
}

# GPURS_TEST_CAPS lists other caps to try, in megabytes.
test_that("under a cap on memory, every function gives its result or a memory error", {
  size <- 1600^2
  file <- local_csv_files(data.frame(y = 0:1, x = sin(1:3e5), g = c("a", "b", "c")))
  caps <- scan(text = Sys.getenv("GPURS_TEST_CAPS", "10 60 120 260 450"), quiet = TRUE)
  outcomes <- lapply(1e6 * caps, function(spare) {
    in_new_process(under_cap, list(spare, size, file, leave_only), c(GPURS_DEVICE = "cpu"))
  })
  outcomes <- unlist(outcomes)
  expect_identical(outcomes[!outcomes %in% c("done", "memory")], outcomes[0])
  expect_gt(min(table(outcomes)), 20)
})

test_that("the stack has room for withGpu() before a cap can stop it from growing", {
  sizes <- in_new_process(function() {
    size <- function() grep("^VmStk", readLines("/proc/self/status"), value = TRUE)
    c(size(), withGpu(length(dist(volcano[rep(1:87, 9), ]))), size())
  })
  expect_identical(sizes[1], sizes[3])
})

test_that("memory that small objects use up gives a memory error, and R lives on", {
  exhaust <- function(in_chunks, size, leave_only) {
    given <- FALSE
    chunk <- function(reset) if (given <<- !reset && !given) cars
    data <- if (in_chunks) chunk else cars
    fill <- compiler::cmpfun(function(x) {
      repeat {
        x <- list(x, numeric(size))
      }
    })
    attempt <- function() tryCatch(gpuLm(dist ~ fill(speed), data), error = class)[1]
    gpuLm(dist ~ speed, data)
    # An earlier error has spent the reserve.
    try(gpuSolve("text"), silent = TRUE)
    leave_only(6e7)
    # After the first, there may be no room for the reserve, and the error may be R's own.
    c(attempt(), attempt(), attempt())[1]
  }
  for (in_chunks in c(FALSE, TRUE)) {
    for (size in c(8, 40)) {
      seen <- in_new_process(exhaust, list(in_chunks, size, leave_only), c(GPURS_DEVICE = "cpu"))
      expect_identical(seen, "gpurs_error_memory")
    }
  }
})

test_that("a library that finds no addresses while withGpu() starts gives a memory error", {
  seen <- in_new_process(function() {
    failure <- quote(stop("tools.so: failed to map segment from shared object"))
    suppressMessages(trace("kernel_cache_folder", failure, print = FALSE, where = withGpu))
    list(tryCatch(withGpu(1), error = class)[1], gpurs:::acceleration$state)
  })
  expect_identical(seen, list("gpurs_error_memory", "off"))
})
