"""Each cell type's expression in each bulk sample, and the types that carry a change between groups."""
