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
    function() coef(gpuMultinom(y > 2 ~ x)),
    function() c(gpuDist(x)),
    function() gpuDistClust(x)$height,
    function() gpurs:::dist_clust(x, "euclidean", "ward.D2", most_matrix_rows = 0L)$height,
    function() gpuCor(gaps, use = "pairwise")$ts,
    function() gpuCor(x, method = "kendall")$coefficients,
    function() gpuMi(x),
    function() gpuGranger(x, lag = 2)$pValues,
    function() gpuMatMult(sparse, 1:4),
    function() sum(exp(gpuMatrix(x)) * 2)
  )
}
