"""Gene programs, and their lists at a false discovery rate. `docs/programs-method.md` has the formulas."""
