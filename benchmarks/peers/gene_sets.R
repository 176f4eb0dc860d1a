# Answers one job a line: a folder with counts.bin (genes x rows, integers by column), design.tsv (the last
# column is tested) and sets.txt (a line of gene numbers for each set). The folder gains answer.tsv.
suppressMessages(library(edgeR))

jobs <- file("stdin", open = "r")
while (length(folder <- readLines(jobs, n = 1))) {
  inside <- function(name) file.path(folder, name)
  design <- as.matrix(read.delim(inside("design.tsv"), header = FALSE))
  counts <- matrix(readBin(inside("counts.bin"), "integer", 1e8), ncol = nrow(design))
  sets <- lapply(strsplit(readLines(inside("sets.txt")), " "), as.integer)
  names(sets) <- seq_along(sets)
  values <- voom(calcNormFactors(DGEList(counts)), design)
  answer <- data.frame(
    camera = camera(values, sets, design, inter.gene.cor = NA, sort = FALSE)$PValue,
    fry = fry(values, sets, design, sort = "none")$PValue
  )
  write.table(answer, inside("answer.tsv"), sep = "\t", row.names = FALSE)
  cat("done\n")
  flush(stdout())
}
