"""The figures of `panel`, `deconvolve` and `study`."""
