# Phylogenetics: a bootstrapped neighbour-joining tree, then phylogenetic regression, signal and
# ancestral states.
library(ape)
library(nlme)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(17)
n <- round(400 * size^0.6)
tree <- rphylo(n, 1, 0.3)
sampled <- keep.tip(tree, 1:round(n / 4))
sampled$edge.length <- sampled$edge.length / 40
dna <- as.DNAbin(phangorn::simSeq(sampled, l = 1500))
traits <- data.frame(
  species = tree$tip.label,
  mass = rTraitCont(tree, sigma = 1),
  diet = rTraitDisc(tree, k = 3, rate = 0.2)
)
traits$brain <- 0.7 * traits$mass + rTraitCont(tree, sigma = 0.3) + rnorm(n, 0, 0.3)
# --- analysis ---
build <- function(x) nj(dist.dna(x, "K80"))
support <- boot.phylo(build(dna), dna, build, B = 100, quiet = TRUE)
brownian <- gls(brain ~ mass + diet, traits, corBrownian(1, tree, form = ~species), method = "ML")
pagel <- gls(brain ~ mass + diet, traits, corPagel(0.8, tree, form = ~species), method = "ML")
shared <- vcv(tree)
blomberg <- function(x) {
  inverse <- solve(shared)
  root <- sum(inverse %*% x) / sum(inverse)
  observed <- sum((x - root)^2) / drop(t(x - root) %*% inverse %*% (x - root))
  observed / ((sum(diag(shared)) - n / sum(inverse)) / (n - 1))
}
k <- blomberg(traits$brain)
shuffled <- replicate(199, blomberg(sample(traits$brain)))
states <- ace(traits$diet, tree, "discrete")
result <- list(
  support = mean(support, na.rm = TRUE),
  slope = coef(pagel),
  lambda = unname(coef(pagel$modelStruct, FALSE)),
  aic = c(AIC(brownian), AIC(pagel)),
  k = k,
  null = mean(shuffled),
  rate = states$rates
)
