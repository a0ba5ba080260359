# Jobs on generated data, for gpuBenchmark() to compare with base R.
#
# `make(n, p, single)` gives a job of `n` rows and `p` columns. `columns` is the usual `p`, or the
# share of `n` if it is at most one, and `sizes` are the values of `n` that are timed by default.
workload <- function(sizes, columns, make) {
  usual <- function(n) if (columns > 1) columns else max(1, n * columns)
  list(sizes = sizes, columns = usual, make = make)
}

# The expressions `ours` and `base` do the work, and `part` picks what they should agree on.
job <- function(ours, base, part = identity) {
  code <- as.list(match.call())[c("ours", if (!missing(base)) "base")]
  c(lapply(lapply(code, list), as.function, parent.frame()), part = part)
}

# A workload of one matrix of normal values, which `make(x, single)` is given.
on_matrix <- function(sizes, columns, make) {
  workload(sizes, columns, function(n, p, single) make(generated(n, p), single))
}

heights <- function(tree) tree$height

workloads <- list(
  product = on_matrix(2^(7:12), 1, function(a, single) {
    b <- generated(ncol(a), nrow(a))
    job(gpuMatMult(a, b, single), a %*% b)
  }),
  solve = on_matrix(2^(7:12), 0, function(b, single) {
    a <- generated(nrow(b), nrow(b)) + diag(2 * sqrt(nrow(b)), nrow(b))
    job(gpuSolve(a, b, useSingle = single), base::solve(a, b))
  }),
  qr = on_matrix(2^(8:13), 1 / 4, function(x, single) {
    job(gpuQr(x, useSingle = single), qr(x), function(fit) fit$qr)
  }),
  lm = on_matrix(4^(5:10), 50, function(x, single) {
    y <- x[, 1] + stats::rnorm(nrow(x))
    job(gpuLm.fit(x, y, useSingle = single), stats::lm.fit(x, y), coef)
  }),
  glm = on_matrix(4^(5:10), 50, function(x, single) {
    y <- as.double(x[, 1] > stats::rlogis(nrow(x)))
    fit <- function(f, ...) f(x, y, family = stats::binomial(), ...)
    job(fit(gpuGlm.fit, useSingle = single), fit(stats::glm.fit), coef)
  }),
  multinom = on_matrix(4^(5:9), 20, function(x, single) {
    y <- cut(x[, 1] + stats::rlogis(nrow(x)), c(-Inf, -1, 0, 1, Inf))
    job(gpuMultinom(y ~ x, useSingle = single), part = coef)
  }),
  dist = on_matrix(2^(8:14), 50, \(x, single) job(gpuDist(x, useSingle = single), stats::dist(x))),
  hclust = on_matrix(2^(8:14), 10, function(x, single) {
    d <- gpuDist(x)
    job(gpuHclust(d, "average", useSingle = single), stats::hclust(d, "average"), heights)
  }),
  distClust = on_matrix(2^(8:14), 50, function(x, single) {
    ours <- function() gpuDistClust(x, clustmethod = "average", useSingle = single)
    job(ours(), stats::hclust(stats::dist(x), "average"), heights)
  }),
  matrixFree = on_matrix(2^(9:15), 10, function(x, single) {
    ours <- function() dist_clust(x, "euclidean", "ward.D2", most_matrix_rows = 0L)
    job(ours(), stats::hclust(stats::dist(x), "ward.D2"), heights)
  }),
  cor = on_matrix(2^(7:12), 1, function(x, single) {
    job(gpuCor(x, useSingle = single)$coefficients, stats::cor(x))
  }),
  kendall = on_matrix(2^(6:11), 1 / 4, function(x, single) {
    job(gpuCor(x, method = "kendall")$coefficients, stats::cor(x, method = "kendall"))
  }),
  mi = on_matrix(2^(6:11), 1 / 2, function(x, single) job(gpuMi(x, bins = 6, splineOrder = 2))),
  sparse = workload(4^(5:10), 20, function(n, p, single) {
    a <- Matrix::rsparsematrix(n, n, nnz = min(n * p, n * n), rand.x = stats::runif)
    v <- stats::rnorm(n)
    job(gpuMatMult(a, v), a %*% v, as.vector)
  })
)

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
