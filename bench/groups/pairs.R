# Statistics of pairs of columns. The last few columns are checked against base R or the CPU path.
corner <- function(x) x[nrow(x) - 4:0, ncol(x) - 4:0]
last <- function(x) x[, ncol(x) - 4:0]
on_cpu <- function(code) withr::with_options(list(gpurs.device = "cpu"), code)
correlate <- function(job, x, target, ...) {
  measure(
    job,
    function() gpuCor(x, ...),
    function(result) agrees(corner(result$coefficients), cor(last(x), ...)),
    target = target
  )
}

x <- normal(1000, 20000)
correlate("cor 1000 x 20000", x, 0.7)
x[sample(length(x), length(x) / 20)] <- NA
correlate("cor 1000 x 20000, pairwise", x, 1.2, use = "pairwise")
correlate("kendall 1000 x 1000", normal(1000, 1000), 0.5, method = "kendall")
x <- normal(500, 1000)
measure(
  "granger 500 x 1000, lag 3",
  function() gpuGranger(x, lag = 3),
  function(result) agrees(corner(result$pValues), on_cpu(gpuGranger(last(x), lag = 3))$pValues),
  target = 0.5
)
x <- normal(500, 5000)
measure(
  "mi 500 x 5000, 10 bins",
  function() gpuMi(x, bins = 10, splineOrder = 3),
  function(result) agrees(corner(result), on_cpu(gpuMi(last(x), bins = 10, splineOrder = 3))),
  target = 0.5
)
