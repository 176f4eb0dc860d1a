# Tests each guide against the first with voom, in one model, ~ replicate + guide: "Rscript screen.R <folder>".
# The folder has counts.tsv (genes x rows) and rows.tsv, and gains padj.tsv (genes x guides).
suppressMessages(library(edgeR))

arguments <- commandArgs(trailingOnly = TRUE)
inside <- function(name) file.path(arguments[1], name)
rows <- read.delim(inside("rows.tsv"))
design <- model.matrix(~ factor(replicate) + factor(guide), rows)
guides <- grep("guide", colnames(design))
y <- calcNormFactors(DGEList(as.matrix(read.delim(inside("counts.tsv"), header = FALSE))))
kept <- filterByExpr(y, design)
pvalues <- matrix(NA, nrow(y), length(guides))
y <- y[kept, ]
pvalues[kept, ] <- eBayes(lmFit(voom(y, design), design), robust = TRUE)$p.value[, guides]
write.table(apply(pvalues, 2, p.adjust, "BH"), inside("padj.tsv"), sep = "\t", row.names = FALSE, col.names = FALSE)
