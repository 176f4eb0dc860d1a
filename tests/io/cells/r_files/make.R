# Makes the files in this folder from simulated counts. Run it here, in a UTF-8 locale, once per part:
#   Rscript make.R truth          base R
#   Rscript make.R seurat3        Seurat 3.2.3, R 4.0
#   Rscript make.R seurat4        Seurat 4.3.0, R 4.2
#   Rscript make.R seurat5        Seurat 5.5.1, R 4.5
#   Rscript make.R bioconductor   SingleCellExperiment 1.20, HDF5Array 1.26, Seurat 4.3.0, R 4.2
#   Rscript make.R plain          Matrix 1.5, Seurat 4.3.0, R 4.2
#   Rscript make.R biobase        Biobase 2.58, R 4.2
# Two files are imitations, as marked below: seurat5_bpcells.rds and sce_old_assays.rds.
part <- commandArgs(TRUE)[1]
set.seed(1)

if (part == "truth") {
  donor <- rep(1:8, times = 10)
  means <- outer(exp(rnorm(50, 0.3, 0.8)), exp(rnorm(80, 0, 0.3)))
  means[1:3, ] <- outer(c(3, 4, 5), ifelse(donor > 4, 5, 1))  # the planted genes
  counts <- matrix(rnbinom(length(means), mu = means, size = 8), 50)
  dimnames(counts) <- list(paste0("Gene", 1:50), paste0("cell", 1:80))
  write.csv(counts, "counts.csv", quote = FALSE)
  quit()
}

if (part == "biobase") {
  dense <- as.matrix(read.csv("counts.csv", row.names = 1))
  about <- function(...) Biobase::AnnotatedDataFrame(data.frame(...))
  eset <- Biobase::ExpressionSet(
    dense,
    about(donor = factor(rep(1:8, times = 10)), row.names = colnames(dense)),
    about(gene_ids = sprintf("ENSG%011d", 1:50), row.names = rownames(dense))
  )
  saveRDS(eset, "eset.rds")
  save(eset, file = "eset.Robj")
  quit()
}

library(Matrix)
suppressPackageStartupMessages(library(Seurat))
dense <- as.matrix(read.csv("counts.csv", row.names = 1))
counts <- as(Matrix(dense * 1, sparse = TRUE), "CsparseMatrix")
logged <- as(Matrix(log1p(t(t(dense) / colSums(dense)) * 1e4), sparse = TRUE), "CsparseMatrix")
antibodies <- counts[1:4, ] * 7
rownames(antibodies) <- paste0("CD", 1:4)
ids <- sprintf("ENSG%011d", 1:50)
donor <- rep(1:8, times = 10)
labels <- data.frame(
  row.names = colnames(counts),
  stringsAsFactors = FALSE,
  donor = paste0("D", donor),
  condition = factor(ifelse(donor > 4, "case", "control"), c("control", "unused", "case")),
  type = factor(rep(c("γδ T", "Müller", NA, "NA"), each = 20)),
  site = rep(c(iconv("Zürich", "UTF-8", "latin1"), "東京", NA, "NA"), 20),
  treated = rep(c(TRUE, FALSE, NA, TRUE), 20),
  age = c(NA, 31:37)[donor],
  weight = c(NA, 1:7 + 0.5)[donor],
  countdown = 80:1,
  run = as.character(c(NA, 100000L, 1:6)[donor]),
  day = as.Date("2024-02-28") + c(NA, 0:6)[donor]
)
places <- cbind(UMAP_1 = 1:80 / 2, UMAP_2 = -(1:80))
rownames(places) <- colnames(counts)

seurat <- function(values = counts) {
  CreateSeuratObject(values, meta.data = labels[colnames(values), ])
}

# The usual analysis, which leaves SCT as the active assay.
analysed <- function(object) {
  object[["ADT"]] <- CreateAssayObject(antibodies)
  object <- FindVariableFeatures(NormalizeData(object), selection.method = "dispersion", nfeatures = 8)
  object <- RunPCA(ScaleData(object), npcs = 4, approx = FALSE, verbose = FALSE)
  object <- FindClusters(FindNeighbors(object, dims = 1:4, k.param = 4))
  object <- SCTransform(object, variable.features.n = 5, verbose = FALSE)
  object[["umap"]] <- CreateDimReducObject(places, key = "UMAP_", assay = "RNA")
  Idents(object) <- "donor"
  object
}

if (part == "seurat3") saveRDS(analysed(seurat()), "seurat3.rds", version = 2)

if (part == "seurat4") {
  full <- analysed(seurat())
  saveRDS(full, "seurat4.rds", compress = "xz")
  DefaultAssay(full) <- "SCT"
  saveRDS(DietSeurat(full, assays = c("SCT", "ADT")), "seurat4_sct_only.rds", compress = "xz")

  object <- seurat()
  object[["integrated"]] <- CreateAssayObject(data = as.matrix(logged[1:5, ]) - 3)
  DefaultAssay(object) <- "integrated"
  saveRDS(object, "seurat4_integrated.rds", compress = "bzip2")

  object <- seurat()
  object[["ADT"]] <- CreateAssayObject(antibodies)
  object[["RNA"]] <- CreateAssayObject(data = counts)
  saveRDS(object, "seurat4_counts_in_data.rds")
  object[["RNA"]] <- CreateAssayObject(data = logged)
  saveRDS(object, "seurat4_no_counts.rds")

  object <- seurat()
  object@meta.data <- object@meta.data[80:1, ]
  saveRDS(object, "seurat4_labels_reordered.rds")
  object@meta.data <- merge(cbind(object@meta.data, barcode = rownames(object@meta.data)), data.frame(donor = paste0("D", 1:8)))
  saveRDS(object, "seurat4_labels_merged.rds")
  object@meta.data$barcode <- NULL
  saveRDS(object, "seurat4_labels_unnamed.rds")

  saveRDS(list(a = seurat(counts[1:48, 1:30]), b = seurat(counts[50:3, 31:80])), "seurat4_list.rds")
  renamed <- RenameCells(seurat(counts[, 31:80]), new.names = c("cell1", paste0("cell", 32:80)))
  saveRDS(list(seurat(counts[, 1:30]), renamed), "seurat4_list_shared_name.rds", compress = "xz")
  by_id <- seurat(`rownames<-`(counts[, 31:80], ids))
  saveRDS(list(seurat(counts[, 1:30]), by_id), "seurat4_list_unlike.rds", compress = "xz")
  saveRDS(list(all = seurat(), filtered = seurat(counts[, 1:60])), "seurat4_versions.rds", compress = "xz")
}

if (part == "seurat5") {
  saveRDS(analysed(seurat()), "seurat5.rds", compress = "xz")
  object <- seurat()
  object[["RNA"]] <- split(object[["RNA"]], f = object$donor)
  saveRDS(NormalizeData(object), "seurat5_split.rds")
  saveRDS(merge(seurat(counts[1:48, 1:30]), seurat(counts[50:3, 31:80])), "seurat5_merged.rds")
  both <- list(`Gene Expression` = counts, `Antibody Capture` = antibodies)
  saveRDS(CreateSeuratObject(both, meta.data = labels), "seurat5_feature_types.rds")

  # An imitation: BPCells was not at hand, so this layer has only its class name and a folder.
  setClass("MatrixDir", representation(dir = "character", dim = "integer"))
  on_disk <- new("MatrixDir", dir = "counts_folder", dim = dim(counts))
  attr(attr(on_disk, "class"), "package") <- "BPCells"
  object <- seurat()
  attr(object@assays$RNA, "layers") <- list(counts = on_disk)
  saveRDS(object, "seurat5_bpcells.rds")
}

if (part == "bioconductor") {
  suppressPackageStartupMessages(library(SingleCellExperiment))
  experiment <- function(...) SingleCellExperiment(list(...), colData = labels)
  sce <- experiment(logcounts = logged, counts = counts)
  rowData(sce) <- DataFrame(ID = ids, Symbol = rownames(counts))
  rownames(sce) <- ids
  sce$qc <- DataFrame(sum = colSums(dense), flags = I(DataFrame(low = donor == 1)))
  sce$lane <- Rle(factor(c("L1", "L2")), c(30, 50))
  sce$pair <- cbind(x = 1:80, y = 81:160)
  sce$clones <- as.list(1:80)
  sce$when <- as.POSIXct("2024-02-28 10:30:00", tz = "UTC")
  sce$grade <- addNA(factor(c("low", "high", NA, "low"), c("low", "high"), ordered = TRUE))[rep(1:4, 20)]
  sce$sorted <- sort(80:1 + 0.5)
  reducedDims(sce) <- list(PCA = matrix(0, 80, 5), UMAP = places)
  altExp(sce, "tags") <- SummarizedExperiment(list(counts = antibodies))
  saveRDS(sce, "sce.rds")

  sce <- experiment(counts = dense)
  rowRanges(sce) <- setNames(GRanges("chr1", IRanges(1:50 * 100, width = 50), gene_id = ids), rownames(counts))
  saveRDS(sce, "sce_ranges.rds")
  saveRDS(SummarizedExperiment(list(as(counts, "TsparseMatrix")), colData = labels), "summarized.rds")
  saveRDS(experiment(X = logged, umis = as(counts, "RsparseMatrix")), "sce_other_names.rds")

  sce <- experiment(logcounts = logged)
  altExp(sce, "tags") <- SummarizedExperiment(list(counts = antibodies))
  saveRDS(sce, "sce_no_counts.rds")

  object <- seurat()
  object[["SCT"]] <- CreateAssayObject(counts[1:20, ] * 2)
  DefaultAssay(object) <- "SCT"
  saveRDS(as.SingleCellExperiment(object), "sce_from_seurat.rds")

  unnamed <- as(Matrix(unname(dense) * 1, sparse = TRUE), "CsparseMatrix")
  sce <- SingleCellExperiment(list(counts = unnamed))
  saveRDS(sce, "sce_unnamed.rds")
  rowData(sce) <- DataFrame(ID = ids, Symbol = rownames(counts), Type = rep(c("Gene Expression", "Antibody Capture"), c(48, 2)))
  sce$Barcode <- colnames(counts)
  saveRDS(sce, "sce_10x.rds")

  saveRDS(experiment(counts = DelayedArray::DelayedArray(dense)), "sce_delayed.rds")
  on_disk <- HDF5Array::writeHDF5Array(dense, "/tmp/counts.h5", "counts")
  saveRDS(experiment(counts = on_disk), "sce_hdf5.rds")
  unlink("/tmp/counts.h5")

  # An imitation: today's object, with the class that held assays in old releases, which the package still has.
  sce <- experiment(counts = counts)
  sce@assays <- new("ShallowSimpleListAssays", data = SimpleList(counts = counts))
  saveRDS(sce, "sce_old_assays.rds", compress = "xz")
}

if (part == "plain") {
  saveRDS(counts, "sparse.rds", compress = FALSE)
  saveRDS(dense, "dense.rds")
  saveRDS(t(counts), "cells_in_rows.rds")
  saveRDS(list(counts = dense, labels = labels), "plain_list.rds")
  saveRDS(as.data.frame(dense), "frame.rds")
  saveRDS(unname(dense), "unnamed.rds")
  saveRDS(replace(dense, cbind(2, 3), NA), "dense_na.rds")
  saveRDS(labels, "labels.rds")
  saveRDS(1:3, "ascii.rds", ascii = TRUE)
  first <- second <- seurat()
  save(first, second, file = "two.rda", compress = "xz")

  # A workspace with everything that is not data, saved before the object. Running any of it would stop R.
  workspace <- new.env()
  for (number in 1:1500) assign(paste0("a", number), NULL, workspace)
  delayedAssign("b_promise", stop("evaluated"), assign.env = workspace)
  with(workspace, {
    b_compiled <- compiler::cmpfun(eval(bquote(function(x, ...) {
      inner <- function(y = 2) for (i in y) switch(x, a = stop("run"), y ~ x)
      .(compiler::cmpfun(eval(quote(function(z) z + 1), globalenv())))(inner())
    }), globalenv()))
    b_others <- list(
      as.raw(1:5), 1i, sum, `if`, quote(f(x)), y ~ x, new("externalptr"), .BaseNamespaceEnv, emptyenv(),
      asNamespace("stats"), as.environment("package:stats"), rlang::new_weakref(globalenv()), stats::median
    )
    environment(b_others[[6]]) <- globalenv()
    b_matrix <- dense[1:2, 1:2]
    cells <- first
  })
  suppressWarnings(save(list = sort(ls(workspace)), envir = workspace, file = "workspace.RData", eval.promises = FALSE))
}
