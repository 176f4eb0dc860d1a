"""Gene lists a scientist can trust, from single-cell RNA-seq counts."""
