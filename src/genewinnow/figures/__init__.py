"""Figures and the frame of the pages."""
