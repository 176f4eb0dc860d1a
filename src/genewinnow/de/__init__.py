"""Differential expression between donors, stage by stage. `docs/de-stages.md` walks through them."""
