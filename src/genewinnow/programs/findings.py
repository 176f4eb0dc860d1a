"""Former names, now in `programs.result`."""

from genewinnow.programs.result import CALL_FDR, Programs

ProgramFindings = Programs

__all__ = ["CALL_FDR", "ProgramFindings"]
