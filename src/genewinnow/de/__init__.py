"""Differential expression between donors, stage by stage. `docs/de-method.md` has the formulas."""
