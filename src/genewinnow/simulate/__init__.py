"""Cells with a known truth, for the demo, the tests and the benchmarks."""

from genewinnow.simulate.cohort import Biology, case_control, demo_cohort, simulate_cells

__all__ = ["Biology", "case_control", "demo_cohort", "simulate_cells"]
