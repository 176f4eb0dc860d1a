# Answers one job a line, "<job>\t<path>...", with its seconds.
suppressMessages({library(SeuratObject); library(data.table)})
setDTthreads(0)

write_seurat <- function(folder, path) {
  names_in <- function(name) read.delim(file.path(folder, name), header = FALSE)[[1]]
  counts <- as(Matrix::readMM(file.path(folder, "matrix.mtx.gz")), "CsparseMatrix")
  dimnames(counts) <- list(names_in("features.tsv.gz"), names_in("barcodes.tsv.gz"))
  file <- gzfile(path, "wb", compression = 1)
  saveRDS(CreateSeuratObject(counts), file)
  close(file)
}

questions <- file("stdin", open = "r")
while (length(line <- readLines(questions, n = 1))) {
  words <- strsplit(line, "\t")[[1]]
  job <- list(write_seurat = write_seurat, readRDS = readRDS, fread = fread)[[words[1]]]
  runs <- if (words[1] == "write_seurat") 1 else 2
  cat(min(replicate(runs, system.time(do.call(job, as.list(words[-1])))[["elapsed"]])), "\n")
  flush(stdout())
}
