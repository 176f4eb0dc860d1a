"""Cells with a known truth, for the demo, the tests and the benchmarks."""

from genewinnow.simulate.cohort import Biology, case_control, demo_cohort, simulate_cells
from genewinnow.simulate.mixtures import Tissue

__all__ = ["Biology", "Tissue", "case_control", "demo_cohort", "simulate_cells"]
