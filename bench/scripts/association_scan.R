# Genetics: a case-control association scan, with ancestry components, linkage pruning and a
# permutation threshold.
size <- as.numeric(Sys.getenv("SIZE", "1"))
set.seed(11)
n <- round(1200 * sqrt(size))
m <- round(3000 * sqrt(size))
ancestry <- sample(3, n, replace = TRUE)
base <- runif(m, 0.1, 0.5)
freq <- t(replicate(3, rbeta(m, 30 * base, 30 * (1 - base))))
geno <- matrix(rbinom(n * m, 2, freq[ancestry, ]), n, dimnames = list(NULL, paste0("rs", 1:m)))
linked <- seq(2, m, by = 4)
geno[, linked] <- ifelse(runif(n * length(linked)) < 0.9, geno[, linked - 1], geno[, linked])
people <- data.frame(age = rnorm(n, 55, 8), sex = rbinom(n, 1, 0.5))
risk <- drop(scale(geno[, c(101, 903, 2001)]) %*% c(0.4, 0.3, 0.3))
people$case <- rbinom(n, 1, plogis(risk + 0.3 * ancestry + 0.02 * people$age - 2))
geno[sample(length(geno), 0.005 * length(geno))] <- NA
# --- analysis ---
maf <- colMeans(geno, na.rm = TRUE) / 2
hwe <- apply(geno, 2, function(g) {
  p <- mean(g, na.rm = TRUE) / 2
  suppressWarnings(chisq.test(table(factor(g, 0:2)), p = dbinom(0:2, 2, p))$p.value)
})
geno <- geno[, maf > 0.05 & hwe > 1e-6]
filled <- apply(geno, 2, function(g) replace(g, is.na(g), mean(g, na.rm = TRUE)))
r2 <- cor(filled)^2
r2[lower.tri(r2, diag = TRUE)] <- 0
pruned <- filled[, apply(r2, 2, max) < 0.5]
people[c("pc1", "pc2", "pc3")] <- prcomp(pruned, scale. = TRUE)$x[, 1:3]
scan <- t(sapply(colnames(geno), function(snp) {
  people$g <- geno[, snp]
  coef(summary(glm(case ~ g + age + sex + pc1 + pc2 + pc3, binomial, people)))["g", ]
}))
left <- residuals(glm(case ~ age + sex + pc1 + pc2 + pc3, binomial, people), "response")
greatest <- replicate(200, max(cor(sample(left), filled)^2) * n)
result <- list(
  inflation = median(scan[, 3]^2) / qchisq(0.5, 1),
  top = head(sort(log10(scan[, 4]))),
  threshold = quantile(greatest, 0.95),
  kept = ncol(pruned)
)
