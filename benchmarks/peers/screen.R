# Tests each guide against the first in one model, ~ replicate + guide: "Rscript screen.R <method> <folder>".
# The folder has counts.tsv (genes x rows) and rows.tsv, and gains padj.tsv (genes x guides).
suppressMessages(library(edgeR))

arguments <- commandArgs(trailingOnly = TRUE)
inside <- function(name) file.path(arguments[2], name)
rows <- read.delim(inside("rows.tsv"))
design <- model.matrix(~ factor(replicate) + factor(guide), rows)
guides <- grep("guide", colnames(design))
y <- calcNormFactors(DGEList(as.matrix(read.delim(inside("counts.tsv"), header = FALSE))))
if (arguments[1] == "edgeR") {
  fit <- glmQLFit(y, design, robust = TRUE)
  pvalues <- sapply(guides, function(guide) glmQLFTest(fit, coef = guide)$table$PValue)
} else {
  kept <- filterByExpr(y, design)  # voom needs it, and edgeR does not
  pvalues <- matrix(NA, nrow(y), length(guides))
  pvalues[kept, ] <- eBayes(lmFit(voom(y[kept, ], design), design), robust = TRUE)$p.value[, guides]
}
write.table(apply(pvalues, 2, p.adjust, "BH"), inside("padj.tsv"), sep = "\t", row.names = FALSE, col.names = FALSE)
