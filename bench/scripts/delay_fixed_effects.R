# Pass-through of departure delay to arrival delay: route and time fixed effects, clustered errors,
# a cluster bootstrap.
library(sandwich)
library(lmtest)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(701)
flights <- readRDS("bench/data/flights.rds")
d <- flights[sample(nrow(flights), round(25000 * size)), ]
d$route <- factor(paste(d$origin, d$dest))
# --- analysis ---
d$late <- pmax(d$dep_delay, 0)
pooled <- lm(arr_delay ~ dep_delay + late + log(distance), d)
fe <- lm(arr_delay ~ dep_delay + late + route + carrier + factor(month) + factor(hour), d)
by_plane <- coeftest(fe, vcov = vcovCL(fe, cluster = ~tailnum))
two_way <- coeftest(fe, vcov = vcovCL(fe, cluster = ~ dest + month, fix = TRUE))
f_test <- anova(pooled, fe)
rows <- split(seq_len(nrow(d)), d$dest)
draws <- replicate(round(20 * max(1, size)), {
  b <- d[unlist(sample(rows, replace = TRUE)), ]
  coef(lm(arr_delay ~ dep_delay + late + dest + carrier + factor(month), b))[2:3]
})
result <- list(
  pooled = coef(pooled)[2:3],
  within = coef(fe)[2:3],
  se_plane = by_plane[2:3, 2],
  se_two_way = two_way[2:3, 2],
  se_bootstrap = apply(draws, 1, sd),
  f_fixed_effects = f_test$F[2],
  r2 = summary(fe)$r.squared
)
