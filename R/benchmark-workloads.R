# Jobs on generated data, for gpuBenchmark() to compare with base R.
#
# `make(n, p, single)` gives a job of `n` rows and `p` columns: `ours` and `base` do the work, and
# `part` picks what they should agree on. `columns` is the usual `p` for an `n`, and `sizes` are the
# values of `n` that are timed by default.
workloads <- list(
  product = list(
    sizes = 2^(7:12),
    columns = function(n) n,
    make = function(n, p, single) {
      a <- generated(n, p)
      b <- generated(p, n)
      workload(function() gpuMatMult(a, b, single), function() a %*% b)
    }
  ),
  solve = list(
    sizes = 2^(7:12),
    columns = function(n) 1,
    make = function(n, p, single) {
      a <- generated(n, n) + diag(2 * sqrt(n), n)
      b <- generated(n, p)
      workload(function() gpuSolve(a, b, useSingle = single), function() base::solve(a, b))
    }
  ),
  qr = list(
    sizes = 2^(8:13),
    columns = function(n) n / 4,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(function() gpuQr(x, useSingle = single), function() qr(x), function(fit) fit$qr)
    }
  ),
  lm = list(
    sizes = 4^(5:10),
    columns = function(n) 50,
    make = function(n, p, single) {
      x <- generated(n, p)
      y <- x[, 1] + stats::rnorm(n)
      workload(
        function() gpuLm.fit(x, y, useSingle = single),
        function() stats::lm.fit(x, y),
        coef
      )
    }
  ),
  glm = list(
    sizes = 4^(5:10),
    columns = function(n) 50,
    make = function(n, p, single) {
      x <- generated(n, p)
      y <- as.double(x[, 1] > stats::rlogis(n))
      workload(
        function() gpuGlm.fit(x, y, family = stats::binomial(), useSingle = single),
        function() stats::glm.fit(x, y, family = stats::binomial()),
        coef
      )
    }
  ),
  multinom = list(
    sizes = 4^(5:9),
    columns = function(n) 20,
    make = function(n, p, single) {
      x <- generated(n, p)
      y <- cut(x[, 1] + stats::rlogis(n), c(-Inf, -1, 0, 1, Inf))
      workload(function() gpuMultinom(y ~ x, useSingle = single), part = coef)
    }
  ),
  dist = list(
    sizes = 2^(8:14),
    columns = function(n) 50,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(function() gpuDist(x, useSingle = single), function() stats::dist(x))
    }
  ),
  hclust = list(
    sizes = 2^(8:14),
    columns = function(n) 10,
    make = function(n, p, single) {
      d <- gpuDist(generated(n, p))
      workload(
        function() gpuHclust(d, "average", useSingle = single),
        function() stats::hclust(d, "average"),
        function(tree) tree$height
      )
    }
  ),
  distClust = list(
    sizes = 2^(8:14),
    columns = function(n) 50,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(
        function() gpuDistClust(x, clustmethod = "average", useSingle = single),
        function() stats::hclust(stats::dist(x), "average"),
        function(tree) tree$height
      )
    }
  ),
  matrixFree = list(
    sizes = 2^(9:15),
    columns = function(n) 10,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(
        function() dist_clust(x, "euclidean", "ward.D2", most_matrix_rows = 0L),
        function() stats::hclust(stats::dist(x), "ward.D2"),
        function(tree) tree$height
      )
    }
  ),
  cor = list(
    sizes = 2^(7:12),
    columns = function(n) n,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(function() gpuCor(x, useSingle = single)$coefficients, function() stats::cor(x))
    }
  ),
  kendall = list(
    sizes = 2^(6:11),
    columns = function(n) n / 4,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(
        function() gpuCor(x, method = "kendall")$coefficients,
        function() stats::cor(x, method = "kendall")
      )
    }
  ),
  mi = list(
    sizes = 2^(6:11),
    columns = function(n) n / 2,
    make = function(n, p, single) {
      x <- generated(n, p)
      workload(function() gpuMi(x, bins = 6, splineOrder = 2))
    }
  ),
  sparse = list(
    sizes = 4^(5:10),
    columns = function(n) 20,
    make = function(n, p, single) {
      a <- Matrix::rsparsematrix(n, n, nnz = min(n * p, n * n), rand.x = stats::runif)
      v <- stats::rnorm(n)
      workload(function() gpuMatMult(a, v), function() a %*% v, as.vector)
    }
  )
)

workload <- function(ours, base = NULL, part = identity) list(ours = ours, base = base, part = part)

# Matrix takes a second and much memory to load, so it is only looked for.
available_workloads <- function() {
  setdiff(names(workloads), if (!nzchar(system.file(package = "Matrix"))) "sparse")
}

make_workload <- function(name, n, p = workloads[[name]]$columns(n), single = FALSE) {
  workloads[[name]]$make(round(n), max(1, round(p)), single)
}

# Normal values. Drawing them would take longer than the work, so they repeat with a prime period.
generated <- function(rows, cols) {
  x <- rep_len(stats::rnorm(min(rows * cols, 200003)), rows * cols)
  dim(x) <- c(rows, cols)
  x
}

# Evaluates `code` with a fixed seed, and leaves the user's random numbers as they were.
with_own_seed <- function(code) {
  keeping_seed({
    set.seed(1)
    code
  })
}

# The result of `work` on a device, and the least seconds of a few calls. Start-up is not counted.
time_on <- function(device, work, patience = 0.02) {
  old <- options(gpurs.device = device, gpurs.progress = FALSE)
  on.exit(options(old))
  times <- numeric()
  while (length(times) < 2L || (length(times) < 5L && sum(times) < patience)) {
    began <- Sys.time()
    value <- work()
    times <- c(times, seconds_since(began))
    if (device == "cpu" && sum(times) > 10 * patience) break
  }
  list(value = value, seconds = min(times))
}
