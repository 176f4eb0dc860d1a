# Answers one job a line: "<method> <folder>". The folder has counts.tsv (genes x rows), design.tsv
# (one column a coefficient), blocks.txt and tested.txt (column numbers), and gains answer.tsv.
suppressMessages(library(edgeR))

analyse <- function(method, counts, design, blocks, tested) {
  y <- calcNormFactors(DGEList(counts))
  if (method == "edgeR") {
    fit <- glmQLFit(estimateDisp(y, design, robust = TRUE), design, robust = TRUE)
    table <- glmQLFTest(fit, coef = tested)$table
    return(data.frame(log2fc = table[[1]], pvalue = table$PValue))
  }
  values <- voom(y, design)
  fit <- if (method == "voom") {
    lmFit(values, design)
  } else {
    shared <- duplicateCorrelation(values, design, block = blocks)$consensus
    if (is.na(shared)) shared <- 0  # a single pair gives no estimate
    lmFit(voom(y, design, block = blocks, correlation = shared), design, block = blocks, correlation = shared)
  }
  table <- topTable(eBayes(fit), coef = tested, number = Inf, sort.by = "none")
  data.frame(log2fc = table[[1]], pvalue = table$P.Value)
}

jobs <- file("stdin", open = "r")
while (length(job <- readLines(jobs, n = 1))) {
  inside <- function(name) file.path(sub("^[^ ]+ ", "", job), name)
  counts <- as.matrix(read.delim(inside("counts.tsv"), header = FALSE))
  design <- as.matrix(read.delim(inside("design.tsv"), header = FALSE))
  blocks <- readLines(inside("blocks.txt"))
  tested <- scan(inside("tested.txt"), quiet = TRUE)
  seconds <- system.time(answer <- analyse(sub(" .*", "", job), counts, design, blocks, tested))[["elapsed"]]
  write.table(answer, inside("answer.tsv"), sep = "\t", row.names = FALSE)
  cat(seconds, "\n")
  flush(stdout())
}
