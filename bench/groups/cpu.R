# The CPU path beside base R in the same run. `ratio` is the least speed-up wanted.
race <- function(job, ours, base, ratio, part = identity) {
  measure(job, ours, function(result) agrees(part(result), part(base())), base, always_base = TRUE)
  if (!is.null(results[[job]])) results[[job]]$target <<- results[[job]]$base / ratio
}

x <- normal(5000, 100)
race("cpu dist 5000 x 100", function() gpuDist(x), function() dist(x), 15, c)
d <- gpuDist(x)
race(
  "cpu hclust 5000, beside fastcluster",
  function() gpuHclust(d, "average"),
  function() fastcluster::hclust(d, "average"),
  1,
  function(tree) tree$height
)
if (length(flag("base"))) {
  # Base R's distances take 6.4 GB, and fastcluster copies them.
  x <- normal(4e4, 32)
  for (method in c("single", "ward.D2", "complete", "average", "mcquitty", "ward.D")) {
    job <- paste0("cpu dist+hclust 40000 x 32 without a matrix, ", method)
    expected <- base <- NULL
    if (is_wanted(job)) {
      base <- seconds(function() expected <<- fastcluster::hclust(dist(x), method))
    }
    measure(
      job,
      function() gpurs:::dist_clust(x, "euclidean", method, most_matrix_rows = 0L),
      function(tree) identical(tree$merge, expected$merge) && agrees(tree$height, expected$height),
      target = base,
      repeats = 0
    )
  }
}
x <- normal(4000, 1000)
race("cpu qr 4000 x 1000", function() gpuQr(x), function() qr(x), 4)
x <- normal(2e5, 100)
y <- drop(x %*% rnorm(100, sd = 0.1)) + rlogis(2e5)
d <- as.data.frame(x)
race("cpu lm 2e5 x 100", function() gpuLm(y ~ ., d), function() lm(y ~ ., d), 3, coef)
y <- as.double(y > 0)
race(
  "cpu glm.fit 2e5 x 100",
  function() gpuGlm.fit(x, y, family = binomial()),
  function() glm.fit(x, y, family = binomial()),
  3,
  coef
)
cells <- data.frame(kind = factor(sample(12, 20000, TRUE)), depth = rnorm(20000))
counts <- matrix(rpois(20000 * 100, matrix(rexp(1200), 12)[cells$kind, ]), 20000)
x <- model.matrix(~., cells)
race(
  "cpu 100 Poisson fits 20000 x 13",
  function() coef(gpuGlmMany(~., poisson, cells, counts)),
  function() apply(counts, 2, function(y) coef(glm.fit(x, y, family = poisson()))),
  8
)
people <- data.frame(normal(5000, 10))
people$case <- rbinom(5000, 1, plogis(people$X1 / 2 - 1))
variants <- matrix(rbinom(5000 * 500, 2, 0.2), 5000)
x <- model.matrix(case ~ ., people)
race(
  "cpu 500 logistic fits 5000 x 12",
  function() coef(gpuGlmMany(case ~ ., binomial, people, predictors = variants)),
  function() {
    apply(variants, 2, function(v) coef(glm.fit(cbind(x, v), people$case, family = binomial())))
  },
  8
)
people[c("f", "g")] <- lapply(c(30, 12), function(levels) factor(sample(levels, 5000, TRUE)))
resamples <- rmultinom(200, 5000, rep(1, 5000))
x <- model.matrix(X1 ~ ., people)
race(
  "cpu 200 bootstrap fits 5000 x 51",
  function() coef(gpuGlmMany(X1 ~ ., gaussian, people, resamples = resamples)),
  function() apply(resamples, 2, function(w) coef(glm.fit(x, people$X1, w))),
  8
)
x <- normal(1000, 2000)
race("cpu cor 1000 x 2000", function() gpuCor(x)$coefficients, function() cor(x), 20)
for (n in c(1000, 4000)) {
  a <- normal(n, n)
  race(paste("cpu product", n), function() gpuMatMult(a, a), function() a %*% a, 1 / 1.1)
  race(paste("cpu solve", n), function() gpuSolve(a, a[, 1]), function() solve(a, a[, 1]), 1 / 1.1)
  race(paste("cpu inverse", n), function() gpuSolve(a), function() solve(a), 1 / 1.1)
}
x <- normal(20000, 300)
race("cpu scale 20000 x 300", function() gpuScale(x), function() scale(x), 1)
race("cpu cov 20000 x 300", function() gpuCov(x), function() cov(x), 1)
race("cpu prcomp 20000 x 300", function() gpuPrcomp(x), function() prcomp(x), 1)
race("cpu svd 20000 x 300", function() gpuSvd(x), function() svd(x), 1)
x <- normal(1000, 1000)
race("cpu svd 1000", function() gpuSvd(x), function() svd(x), 1, function(found) found$d)
x <- crossprod(normal(1500, 1500))
race("cpu eigen 1500", function() gpuEigen(x), function() eigen(x), 1, function(found) found$values)
k <- crossprod(a) + diag(4000, 4000)
root <- chol(k)
b <- a[, 1:1000]
race("cpu chol 4000", function() gpuChol(k), function() chol(k), 1)
race(
  "cpu backsolve 4000 x 1000",
  function() gpuBacksolve(root, b),
  function() backsolve(root, b),
  1
)
race("cpu chol2inv 4000", function() gpuChol2inv(root), function() chol2inv(root), 1)
race("cpu determinant 4000", function() gpuDeterminant(k), function() determinant(k), 1)

# A thousand small calls under "auto", which may take 25 microseconds each over base R's.
options(gpurs.device = "auto")
x <- normal(10, 10)
d <- dist(x)
y <- rnorm(10)
frame <- data.frame(x[, 1:5], y)
small <- list(
  product = c(function() gpuMatMult(x, x), function() x %*% x),
  crossprod = c(function() gpuCrossprod(x), function() base::crossprod(x)),
  solve = c(function() gpuSolve(x), function() solve(x)),
  qr = c(function() gpuQr(x), function() qr(x)),
  lm.fit = c(function() gpuLm.fit(x, y)$coefficients, function() lm.fit(x, y)$coefficients),
  lm = c(function() gpuLm(y ~ ., frame)$coefficients, function() lm(y ~ ., frame)$coefficients),
  glm = c(function() gpuGlm(y ~ ., data = frame)$coefficients, function() {
    glm(y ~ ., data = frame)$coefficients
  }),
  dist = c(function() gpuDist(x)[1], function() dist(x)[1]),
  hclust = c(function() gpuHclust(d)$height, function() hclust(d)$height),
  cor = c(function() gpuCor(x)$coefficients, function() cor(x))
)
for (name in names(small)) {
  job <- paste("1000 x", name, "10 x 10")
  loops <- lapply(small[[name]], function(work) {
    function() Reduce(function(last, k) work(), 1:1000, NULL)
  })
  race(job, loops[[1]], loops[[2]], 1)
  if (!is.null(results[[job]])) results[[job]]$target <<- results[[job]]$base + 0.025
}

# Whole analyses, with 49 columns from six terms.
survey <- function(n) {
  d <- data.frame(a = rnorm(n), b = rnorm(n), c = runif(n))
  d[c("f", "g", "h")] <- lapply(c(12, 8, 10), function(levels) factor(sample(levels, n, TRUE)))
  d$y <- d$a + d$b * as.integer(d$g) / 8 + as.integer(d$f) / 10 + rnorm(n)
  d$case <- rbinom(n, 1, plogis(d$y / 2 - 0.5))
  d
}
logistic <- function() {
  fit <- glm(case ~ a * f + b * g + c + h, binomial, d)
  list(coef(fit), anova(fit, test = "Chisq"), drop1(fit), hatvalues(fit))
}
linear <- function() {
  fit <- step(lm(y ~ a * f + b * g + c + h, d), trace = 0)
  list(coef(fit), fit$anova, cooks.distance(fit))
}
d <- survey(5e4)
race("cpu logistic analysis 5e4 x 49", function() withGpu(logistic()), logistic, 3)
d <- survey(2e5)
race("cpu linear analysis 2e5 x 49", function() withGpu(linear()), linear, 3)
