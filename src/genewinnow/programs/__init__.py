"""Gene programs, and their gene lists at a false discovery rate. `docs/programs-method.md` has the formulas."""
