# Makes many mixed calls on the GPU, and fails if host or device memory grows.
#
#   Rscript tools/soak.R [CALLS]
library(gpurs)
options(gpurs.device = "gpu")
for (helper in c("oracles", "chunks", "operations")) {
  source(sprintf("tests/testthat/helper-%s.R", helper))
}
calls <- as.integer(c(commandArgs(TRUE), 10000)[1])

megabytes <- function() {
  gc()
  host <- gsub("\\D", "", grep("^VmRSS", readLines("/proc/self/status"), value = TRUE))
  query <- c("--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0")
  c(
    host = round(as.double(host) / 1024),
    device = as.double(system2("nvidia-smi", query, stdout = TRUE))
  )
}

set.seed(1)
work <- unlist(lapply(c(40, 150, 400), function(n) operations(gaussian_matrix(n, 4), rpois(n, 3))))
expected <- lapply(work, function(operation) operation())
used <- sapply(1:5, function(round) {
  for (k in sample(length(work), calls / 5, TRUE)) {
    stopifnot(identical(work[[k]](), expected[[k]]))
  }
  megabytes()
})
colnames(used) <- calls / 5 * 1:5
print(used)
stopifnot(used[, 5] - used[, 1] < 40)
