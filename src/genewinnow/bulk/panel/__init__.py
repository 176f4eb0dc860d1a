"""Screening genes, and choosing a panel among them."""
