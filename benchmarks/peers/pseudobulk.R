# Answers one job a line: "<method> <folder>". The folder has counts.tsv (genes x rows), design.tsv
# (one column a coefficient), blocks.txt, tested.txt (column numbers) and fewest.txt (the filter's count,
# or 0 for none), and gains answer.tsv.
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
  table <- topTable(eBayes(fit, robust = TRUE), coef = tested, number = Inf, sort.by = "none")
  data.frame(log2fc = table[[1]], pvalue = table$P.Value)
}

jobs <- file("stdin", open = "r")
while (length(job <- readLines(jobs, n = 1))) {
  inside <- function(name) file.path(sub("^[^ ]+ ", "", job), name)
  counts <- as.matrix(read.delim(inside("counts.tsv"), header = FALSE))
  design <- as.matrix(read.delim(inside("design.tsv"), header = FALSE))
  blocks <- readLines(inside("blocks.txt"))
  tested <- scan(inside("tested.txt"), quiet = TRUE)
  fewest <- scan(inside("fewest.txt"), quiet = TRUE)
  kept <- if (fewest > 0) which(filterByExpr(counts, design, min.count = fewest)) else seq_len(nrow(counts))
  method <- sub(" .*", "", job)
  seconds <- system.time(answer <- analyse(method, counts[kept, ], design, blocks, tested))[["elapsed"]]
  answer$gene <- kept - 1
  write.table(answer, inside("answer.tsv"), sep = "\t", row.names = FALSE)
  cat(seconds, "\n")
  flush(stdout())
}
