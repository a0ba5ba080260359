# A small call of each operation, which returns plain numbers.
operations <- function(x = gaussian_matrix(40, 4), y = rpois(40, 3), gaps = replace(x, 3, NA)) {
  force(y)
  force(gaps)
  sparse <- if (requireNamespace("Matrix", quietly = TRUE)) Matrix::drop0(round(x)) else round(x)
  list(
    function() gpuTcrossprod(x, x),
    function() gpuSolve(x[1:4, ]),
    function() gpuQr(x)$qr,
    function() gpuChol2inv(gpuChol(crossprod(x))),
    function() gpuBacksolve(x, y),
    function() gpuDeterminant(x[1:4, ])$modulus,
    function() gpuPrcomp(x)$x,
    function() gpuCov(gaps, use = "pairwise"),
    function() as.matrix(gpuScale(gpuMatrix(x))),
    function() gpuLm.fit(x, y, y)$residuals,
    function() gpuGlm.fit(x, y, family = poisson())$coefficients,
    function() coef(gpuGlm(y ~ ., poisson, chunks_of(data.frame(x, y), nrow(x) / 2))),
    function() gpuGlmMany(~x, quasipoisson, responses = cbind(y, replace(y, 3, NA)))$se,
    function() coef(gpuGlmMany(y ~ x[, 1], poisson, predictors = gaps)),
    function() {
      predict(gpuBoost(y ~ gaps + factor(y %% 3), poisson, nrounds = 2), list(gaps = I(x), y = y))
    },
    function() coef(gpuMultinom(y > 2 ~ x)),
    function() {
      rows <- length(y)
      model <- gpurs:::open_model(
        sizes = 1L,
        levels = 5L,
        starts = 0:rows,
        effects = rep_len(0:4, rows),
        values = rep(1, rows),
        x = x,
        y = y + rep_len(1:5, rows) + 0,
        weights = rep(1, rows),
        offset = numeric(rows),
        reml = 0
      )
      gpurs:::search_mixed(model, 1, list())$value
    },
    function() {
      model <- gpurs:::cox_model(
        x,
        cbind(y + 0, rep_len(c(1, 1, 0), length(y))),
        NULL,
        NULL,
        "efron"
      )
      control <- list(iter.max = 20, eps = 1e-9, toler.chol = 1e-12)
      gpurs:::newton_cox(model, NULL, NULL, control)$coefficients
    },
    function() c(gpuDist(x)),
    function() gpuDistClust(x)$height,
    function() gpurs:::dist_clust(x, "euclidean", "ward.D2", most_matrix_rows = 0L)$height,
    function() gpurs:::dist_clust(x, "euclidean", "average", most_matrix_rows = 0L)$height,
    function() gpuKnn(x, k = 3)$nn.dist,
    function() gpuKnn(x, x[1:5, ], 3, "manhattan")$nn.dist,
    function() suppressWarnings(gpuKmeans(x, x[1:3, ], 20, algorithm = "Lloyd"))$centers,
    function() gpuIrlba(x, 2, v = rep(1, ncol(x)), center = TRUE)$u,
    function() gpuCor(gaps, use = "pairwise")$ts,
    function() gpuCor(x, method = "kendall")$coefficients,
    function() at_any_size(withGpu(qr.resid(qr(x), y))),
    function() at_any_size(withGpu(hatvalues(lm(y ~ x)))),
    function() at_any_size(withGpu(predict(lm(y ~ x), list(x = x), TRUE)$se.fit)),
    function() at_any_size(withGpu(drop1(glm(y ~ x[, 1:2] + x[, 3], poisson))$Deviance)),
    function() gpuMi(x),
    function() gpuGranger(x, lag = 2)$pValues,
    function() gpuMatMult(sparse, 1:4),
    function() sum(exp(gpuMatrix(x)) * 2)
  )
}

# Evaluates `code` with no replaced call left to R for being small.
at_any_size <- function(code) {
  before <- gpurs:::acceleration$takes_all
  on.exit(gpurs:::switch_replacements(takes_all = before))
  gpurs:::switch_replacements(takes_all = TRUE)
  code
}
