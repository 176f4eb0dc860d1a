"""Bulk samples as mixtures of the reference types. Amounts are in units of RNA, samples × types."""
