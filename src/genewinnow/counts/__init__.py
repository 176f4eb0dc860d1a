"""Validated raw counts, handed out as blocks, and their sums."""
