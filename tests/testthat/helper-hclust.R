windowed <- c("complete", "average", "mcquitty", "ward.D", "ward.D2")

matrix_free <- function(x, metric, method) {
  gpurs:::dist_clust(x, metric, method, p = 3, most_matrix_rows = 0L)
}

on_cpu <- function(code) withr::with_options(list(gpurs.device = "cpu"), code)
