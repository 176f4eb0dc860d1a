"""Tests with donors as the replicates, on counts summed by donor. `docs/de-method.md` has the formulas.

Arrays are rows × genes, on the natural log scale. A row is a donor under one condition.
"""
