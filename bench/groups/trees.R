# Clustering without a matrix of distances.
source("bench/clustering.R", local = TRUE)

# Each job is timed once, so its kernels are loaded first.
for (method in c("single", "ward.D2", "complete", "average", "mcquitty", "ward.D")) {
  gpurs:::dist_clust(cbind(normal(3000)^3), "euclidean", method, most_matrix_rows = 0L)
}

x <- normal(1e6, 32)
cluster("1e6 x 32", x, "single", target = 1.5, repeats = 0)
cluster("1e6 x 32", x, "ward.D2", target = 5, repeats = 0)
cluster("3e5 x 500", normal(3e5, 500), "ward.D2", target = 3, repeats = 0)

x <- normal(3e5, 32)
for (method in c("complete", "mcquitty", "ward.D")) {
  cluster("3e5 x 32", x, method, target = 10, repeats = 0)
}
with_hard_shapes("3e5 x 32", x, "average", 10, repeats = 0)
with_hard_shapes("3e5 x 32", x, c("single", "ward.D2"), NA, repeats = 0)

centres <- normal(20, 32)[sample(20, nrow(x), TRUE), ]
flights <- readRDS("bench/data/flights.rds")
flights <- scale(flights[c("month", "hour", "dep_delay", "arr_delay", "distance")])
for (method in c("single", "ward.D2", "average")) {
  cluster("3e5 x 32 mixture", x + 10 * centres, method, repeats = 0)
  cluster("3e5 x 32 heavy tails", x / sqrt(rchisq(nrow(x), 2) / 2), method, repeats = 0)
  cluster("flights 327346 x 5", flights, method, repeats = 0)
}
# Half precision cannot tell the points of these clusters apart.
for (method in c("single", "ward.D2")) {
  cluster("3e5 x 32 tight", x + 1000 * centres, method, repeats = 0)
}
