"""Cells with a known truth, for the demo, the tests and the benchmarks."""

from genewinnow.simulate.cohort import Biology, case_control, simulate_cells
from genewinnow.simulate.demo import demo_bulk, demo_cohort
from genewinnow.simulate.mixtures import Tissue
from genewinnow.simulate.programs import Planting, planted_programs

__all__ = [
    "Biology",
    "Planting",
    "Tissue",
    "case_control",
    "demo_bulk",
    "demo_cohort",
    "planted_programs",
    "simulate_cells",
]
