# Psychometrics: polychoric correlations, parallel analysis, exploratory and confirmatory factors,
# invariance, and a two-parameter item response model by EM.
library(psych)
library(lavaan)
options(mc.cores = 1)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(16)
n <- round(2000 * size)
scales <- 5
each <- round(6 * size^0.4)
traits <- matrix(rnorm(n * scales), n) %*% chol(0.3 + diag(0.7, scales))
scale_of <- rep(1:scales, each = each)
latent <- sweep(traits[, scale_of], 2, runif(scales * each, 0.7, 1.4), "*") +
  rnorm(n * scales * each)
items <- as.data.frame(apply(latent, 2, function(x) {
  findInterval(x, c(-1.5, -0.5, 0.5, 1.5) + rnorm(1, 0, 0.3)) + 1
}))
group <- sample(c("paper", "online"), n, replace = TRUE)
# --- analysis ---
rho <- polychoric(items, progress = FALSE)$rho
invisible(capture.output(parallel <- fa.parallel(items, n.iter = 30, plot = FALSE)))
explored <- fa(rho, scales, n.obs = n, rotate = "oblimin", fm = "ml")
alphas <- sapply(split(names(items), scale_of), function(v) psych::alpha(items[v])$total$raw_alpha)
model <- paste0(
  "f",
  1:scales,
  " =~ ",
  tapply(names(items), scale_of, paste, collapse = " + "),
  collapse = "\n"
)
confirmed <- cfa(model, items, estimator = "MLR")
configural <- cfa(model, cbind(items, group), group = "group")
metric <- cfa(model, cbind(items, group), group = "group", group.equal = "loadings")
agrees <- 1 * (as.matrix(items) > 3)
nodes <- seq(-4, 4, length.out = 41)
par <- cbind(0, rep(1, ncol(agrees)))
for (step in 1:60) {
  p <- plogis(par %*% rbind(1, nodes))
  joint <- sweep(exp(agrees %*% log(p) + (1 - agrees) %*% log(1 - p)), 2, dnorm(nodes), "*")
  posterior <- joint / rowSums(joint)
  right <- crossprod(agrees, posterior)
  asked <- colSums(posterior)
  par <- t(apply(right, 1, function(r) {
    coef(glm(r / asked ~ nodes, quasibinomial, weights = asked))
  }))
}
result <- list(
  factors = parallel$nfact,
  communality = explored$communality,
  alphas = alphas,
  fit = fitMeasures(confirmed, c("cfi", "rmsea", "srmr")),
  invariance = anova(configural, metric)$`Chisq diff`[2],
  slopes = par[, 2]
)
