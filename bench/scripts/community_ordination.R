# Plant communities along gradients: Bray-Curtis, PERMANOVA, dispersion, PCoA, NMDS, redundancy
# analysis and a Mantel test.
library(vegan)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(901)
n <- round(650 * size^0.7)
species <- 300
env <- data.frame(
  moisture = runif(n, 0, 10),
  ph = runif(n, 4, 8),
  nitrogen = rlnorm(n),
  use = factor(sample(c("grazed", "mown", "abandoned"), n, replace = TRUE))
)
niche <- outer(env$moisture, runif(species, -1, 11), "-")^2 /
  12 +
  outer(env$ph, runif(species, 3.5, 8.5), "-")^2 / 3
abundance <- exp(
  rep(rnorm(species, 1, 1), each = n) - niche + matrix(rnorm(3 * species, 0, 0.4), 3)[env$use, ]
)
comm <- matrix(
  rnbinom(n * species, mu = abundance, size = 1),
  n,
  dimnames = list(NULL, paste0("sp", 1:species))
)
# --- analysis ---
comm <- comm[, colSums(comm > 0) >= 3]
shannon <- diversity(comm)
bray <- vegdist(sqrt(comm), "bray")
permanova <- adonis2(bray ~ use + moisture + ph, env, permutations = 199, by = "terms")
dispersion <- anova(betadisper(bray, env$use))
pcoa <- cmdscale(bray, k = 2, eig = TRUE)
nmds <- metaMDS(bray, k = 2, try = 5, trymax = 5, trace = 0)
ordination <- rda(decostand(comm, "hellinger") ~ moisture + ph + log(nitrogen) + use, env)
rda_test <- anova(ordination, permutations = 199)
mantel_test <- mantel(bray, dist(scale(env[1:2])), permutations = 199)
result <- list(
  shannon = tapply(shannon, env$use, mean),
  permanova_r2 = permanova$R2[1:3],
  permanova_p = permanova$`Pr(>F)`[1:3],
  dispersion_f = dispersion$`F value`[1],
  pcoa_share = pcoa$eig[1:2] / sum(abs(pcoa$eig)),
  stress = nmds$stress,
  rda_r2 = RsquareAdj(ordination)$adj.r.squared,
  rda_f = rda_test$F[1],
  mantel_r = mantel_test$statistic
)
