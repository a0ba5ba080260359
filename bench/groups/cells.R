# k-means, neighbours and truncated PCA, beside the originals. Without a GPU the rows are a tenth,
# and there are no targets.
has_gpu <- gpuInfo()$available
options(gpurs.device = if (has_gpu) "gpu" else "cpu")
share <- if (has_gpu) 1 else 0.1
on_gpu <- function(target) if (has_gpu) target else NA
named <- function(what, rows, rest) sprintf("%s %.0f x %s", what, rows * share, rest)

# Points around `count` centres that overlap.
clustered <- function(rows, cols, count) {
  rows <- rows * share
  matrix(rnorm(rows * cols), rows) + normal(count, cols)[sample(count, rows, TRUE), ] / 2
}

beside_kmeans <- function(job, x, ..., times = NA, target = NA) {
  fit <- function(f) function() suppressWarnings(withr::with_seed(1, f(x, ...)))
  beside(job, fit(gpuKmeans), fit(kmeans), times, target, function(fit) fit[1:8], 1e-12)
}
job <- named("kmeans", 1e6, "50, Lloyd, 100 centres, 20 steps")
if (is_wanted(job)) {
  x <- clustered(1e6, 50, 300)
  beside_kmeans(job, x, 100, 20, algorithm = "Lloyd", target = on_gpu(0.1))
}
x <- clustered(1e5, 20, 20)
beside_kmeans(
  named("kmeans", 1e5, "20, 20 centres, 25 starts"),
  x,
  20,
  nstart = 25,
  times = on_gpu(10)
)

# FNN is the check for some of the rows, and its time is scaled up from those.
for (case in list(c(2e5, 50, 0.25), c(1e6, 50, 3), c(1e6, 3, NA))[c(TRUE, has_gpu, TRUE)]) {
  job <- named("knn", case[1], paste0(case[2], ", k = 20"))
  if (is_wanted(job)) {
    options(gpurs.device = if (case[2] > 3 && has_gpu) "gpu" else "auto")
    x <- clustered(case[1], case[2], 20)
    some <- seq_len(if (case[2] > 3) 2e7 / nrow(x) else nrow(x))
    theirs <- function() FNN::get.knnx(x, x[some, ], 21, if (case[2] > 3) "brute" else "kd_tree")
    base <- seconds(function() expected <<- theirs()$nn.index[, -1]) * nrow(x) / length(some)
    check <- function(found) identical(found$nn.index[some, ], expected)
    measure(job, function() gpuKnn(x, k = 20), check, target = on_gpu(case[3]))
    results[[job]]$base <<- base
  }
}
options(gpurs.device = if (has_gpu) "gpu" else "cpu")

# Each column has an entry in each run of ten rows. Its values follow the runs' 30 kinds.
job <- named("irlba", 2e5, "2000, sparse, 50 vectors")
if (is_wanted(job)) {
  runs <- 2e4 * share
  a <- methods::new(
    methods::getClass("dgCMatrix", where = asNamespace("Matrix")),
    Dim = as.integer(c(10 * runs, 2000)),
    p = as.integer(0:2000 * runs),
    i = as.integer(10 * seq_len(runs)) - sample.int(10L, 2000 * runs, TRUE),
    x = c(log1p(rexp(2000 * runs) * exp(normal(30, 2000))[sample(30, runs, TRUE), ]))
  )
  means <- Matrix::colMeans(a)
  fit <- function(f) function() f(a, 50, center = means)
  beside(
    job,
    fit(gpuIrlba),
    fit(irlba::irlba),
    on_gpu(30),
    part = function(fit) fit$d,
    tolerance = 1e-5
  )
  theirs <- function() withr::with_seed(1, irlba::irlba(a, 50, center = means))
  beside(paste(job, "under withGpu()"), function() withGpu(theirs()), theirs, tolerance = 0)
}

job <- named("irlba", 5e4, "2000, dense, 50 vectors under withGpu()")
if (is_wanted(job)) {
  a <- clustered(5e4, 2000, 30)
  theirs <- function() withr::with_seed(1, irlba::irlba(a, 50))
  beside(job, function() withGpu(theirs()), theirs, tolerance = 0)
}

x <- clustered(5e4, 128, 20)
measure(
  named("pca and knn", 5e4, "128, 50 components, k = 20"),
  function() gpuKnn(gpuPrcomp(x, rank. = 50)$x, k = 20),
  function(found) {
    scores <- prcomp(x, rank. = 50)$x
    identical(found$nn.index[1:50, ], FNN::get.knnx(scores, scores[1:50, ], 21)$nn.index[, -1])
  },
  target = on_gpu(0.3)
)
