"""The low-rank Poisson model of eSVD: counts have mean exp(XYᵀ + CZᵀ)."""
