# RNA-seq: normalisation, voom with repeated donors, edgeR's quasi-likelihood tests, gene sets and
# a clustering of the hits.
library(edgeR)
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(12)
genes <- 12000
donors <- round(8 * size)
samples <- expand.grid(
  treatment = factor(c("control", "low", "high"), c("control", "low", "high")),
  donor = factor(1:donors)
)
samples$batch <- factor(sample(3, nrow(samples), replace = TRUE))
effect <- rnorm(genes, 0, 0.6) * (runif(genes) < 0.12)
level <- rnorm(genes, 4, 1.8) +
  outer(effect, as.integer(samples$treatment) - 1) +
  matrix(rnorm(genes * donors, 0, 0.25), genes)[, samples$donor] +
  matrix(rnorm(genes * 3, 0, 0.15), genes)[, samples$batch]
counts <- matrix(
  rnbinom(length(level), mu = exp(level), size = 12),
  genes,
  dimnames = list(paste0("g", 1:genes), NULL)
)
sets <- replicate(300, sample(rownames(counts), sample(20:200, 1)), simplify = FALSE)
# --- analysis ---
design <- model.matrix(~ treatment + batch, samples)
y <- DGEList(counts)
y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
v <- voom(y, design)
within <- duplicateCorrelation(v, design, block = samples$donor)$consensus.correlation
fit <- eBayes(lmFit(v, design, block = samples$donor, correlation = within))
hits <- topTable(fit, "treatmenthigh", Inf, p.value = 0.05)
y <- estimateDisp(y, design)
quasi <- glmQLFTest(glmQLFit(y, design), coef = 2:3)
enriched <- camera(v, ids2indices(sets, rownames(v)), design, contrast = 3)
adjusted <- removeBatchEffect(cpm(y, log = TRUE), samples$batch, design = design[, 1:3])
groups <- cutree(hclust(as.dist(1 - cor(t(adjusted[rownames(hits), ]))), "average"), 4)
result <- list(
  correlation = within,
  hits = nrow(hits),
  dispersion = y$common.dispersion,
  quasi = sum(p.adjust(quasi$table$PValue, "BH") < 0.05),
  sets = head(enriched$PValue),
  groups = sort(tabulate(groups)),
  axes = plotMDS(adjusted, plot = FALSE)$var.explained[1:3]
)
