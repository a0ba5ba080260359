# One delay model per route and quarter, tidied, then a multilevel meta-regression of the hour-of-
# day slopes.
library(dplyr)
library(tidyr)
library(purrr)
library(broom)
library(metafor)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(1001)
flights <- readRDS("bench/data/flights.rds")
flights <- map_dfr(
  seq_len(ceiling(size)),
  ~ mutate(slice_sample(flights, prop = 1, replace = TRUE), year = 2012 + .x)
) %>%
  filter(dest %in% sample(unique(dest), round(80 * min(size, 1))))
# --- analysis ---
models <- flights %>%
  mutate(quarter = (month - 1) %/% 3 + 1, late = arr_delay > 15) %>%
  group_by(year, origin, dest, quarter) %>%
  filter(n() >= 100, n_distinct(hour) >= 3) %>%
  nest() %>%
  ungroup() %>%
  mutate(
    linear = map(data, ~ lm(arr_delay ~ hour + factor(month), data = .x)),
    logistic = map(data, ~ glm(late ~ hour + factor(month), binomial, data = .x)),
    r2 = map_dbl(linear, ~ glance(.x)$r.squared),
    distance = map_dbl(data, ~ mean(.x$distance))
  )
slopes <- models %>%
  mutate(t = map(linear, tidy)) %>%
  select(-data, -linear, -logistic) %>%
  unnest(t) %>%
  filter(term == "hour") %>%
  mutate(id = row_number())
odds <- models %>%
  transmute(origin, t = map(logistic, tidy)) %>%
  unnest(t) %>%
  filter(term == "hour") %>%
  group_by(origin) %>%
  summarise(or = exp(weighted.mean(estimate, 1 / std.error^2)))
meta <- rma.mv(
  estimate,
  std.error^2,
  mods = ~ origin + factor(quarter) + log(distance),
  random = ~ 1 | dest / id,
  data = slopes
)
result <- list(
  n_models = nrow(models),
  median_r2 = median(models$r2),
  odds_per_hour = odds$or,
  discoveries = sum(p.adjust(slopes$p.value, "BH") < 0.05),
  meta = coef(meta),
  meta_se = meta$se,
  heterogeneity = meta$sigma2
)
