# edgeR, and limma on logits and on centred log ratios, for each study in a table of counts of cell types.
suppressMessages(library(edgeR))
files <- commandArgs(trailingOnly = TRUE)
long <- read.delim(files[1], colClasses = c(donor = "character", cell_type = "character"))

by_limma <- function(values, design, robust) {
  found <- topTable(eBayes(lmFit(values, design), robust = robust), 2, Inf, sort.by = "none")
  data.frame(log2fc = found$logFC / log(2), pvalue = found$P.Value)
}
tests <- list(
  edgeR = function(counts, design) {
    sized <- estimateDisp(calcNormFactors(DGEList(counts)), design)
    found <- glmQLFTest(glmQLFit(sized, design, robust = TRUE), 2)$table
    data.frame(log2fc = found$logFC, pvalue = found$PValue)
  },
  logit = function(counts, design) by_limma(qlogis(prop.table(counts + 0.5, 2)), design, TRUE),
  CLR = function(counts, design) by_limma(scale(log(counts + 0.5), scale = FALSE), design, FALSE)
)

results <- lapply(split(long, long$study), function(study) {
  counts <- unclass(xtabs(n_cells ~ cell_type + donor, study))
  counts <- counts[rowSums(counts) > 0, colSums(counts) > 0]
  design <- cbind(1, study$condition[match(colnames(counts), study$donor)] == "case")
  do.call(rbind, lapply(names(tests), function(method) {
    found <- tests[[method]](counts, design)
    cbind(study = study$study[1], method, cell_type = rownames(counts), found, padj = p.adjust(found$pvalue, "BH"))
  }))
})
write.table(do.call(rbind, results), files[2], sep = "\t", row.names = FALSE, quote = FALSE)
