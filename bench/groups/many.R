# Many models at once. The first, middle and last fits are checked against one fit at a time. Base
# R's time is that of one glm.fit() for each of a few columns: see `share` in run.R.
agrees_with <- function(fit_of) {
  function(fits) {
    is_same <- function(k) {
      one <- fit_of(k, gpuGlm.fit)
      errors <- sqrt(diag(suppressWarnings(vcov(structure(one, class = c("glm", "lm"))))))
      agrees(list(coef(fits)[, k], fits$se[, k], fits$iter[[k]]), list(coef(one), errors, one$iter))
    }
    count <- ncol(coef(fits))
    all(is.na(fits$failure)) && all(vapply(c(1, count / 2, count), is_same, NA))
  }
}

measure_many <- function(job, work, fit_of, count, looped, target = NA) {
  loop <- function() {
    for (k in seq_len(looped)) {
      fit_of(k, glm.fit)
    }
  }
  measure(job, work, agrees_with(fit_of), loop, target, share = looped / count)
}

n <- 20000
cells <- data.frame(kind = factor(sample(12, n, TRUE)), depth = rnorm(n))
counts <- matrix(rpois(n * 2000, matrix(rexp(12 * 2000), 12)[cells$kind, ]), n)
x <- model.matrix(~., cells)
per_gene <- function(k, fitter) fitter(x, counts[, k], family = poisson())
by_gene <- function(values) function() gpuGlmMany(~ kind + depth, poisson, cells, values)
measure_many("2000 Poisson fits 20000 x 13", by_gene(counts), per_gene, 2000, 50, 0.07)
others <- list(
  doubles = counts + 0,
  `a dgCMatrix` = Matrix::Matrix(counts, sparse = TRUE),
  `a gpuMatrix` = gpuMatrix(counts)
)
for (form in names(others)) {
  measure(paste("the same from", form), by_gene(others[[form]]), agrees_with(per_gene))
}
counts <- others <- NULL

people <- data.frame(normal(5000, 10))
people$case <- rbinom(5000, 1, plogis(people$X1 / 2 - 1))
# As in normal(), the draws repeat with a prime period.
variants <- rep_len(rbinom(10000019, 2, 0.2), 5000 * 1e5)
dim(variants) <- c(5000, 1e5)
x <- model.matrix(case ~ ., people)
measure_many(
  "100000 logistic fits 5000 x 12",
  function() gpuGlmMany(case ~ ., binomial, people, predictors = variants),
  function(k, fitter) fitter(cbind(x, variants[, k]), people$case, family = binomial()),
  1e5,
  100,
  1.5
)
variants <- NULL

flights <- readRDS("bench/data/flights.rds")
model <- arr_delay ~ splines::ns(hour, 4) + log(distance) + carrier + origin + dest + factor(month)
n <- nrow(flights)
resamples <- replicate(1000, tabulate(sample.int(n, n, TRUE), n))
x <- model.matrix(model, flights)
measure_many(
  "1000 bootstrap fits 327346 x 137",
  function() gpuGlmMany(model, gaussian, flights, resamples = resamples),
  function(k, fitter) fitter(x, flights$arr_delay, resamples[, k]),
  1000,
  1,
  5
)
