"""What a labelled reference says of each cell type: means, RNA content and covariances."""
