"""Criteria for a panel, the strategies that choose one, and their cross-validation."""
