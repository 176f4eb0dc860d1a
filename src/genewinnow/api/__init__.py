"""The public calls and their results: read, compute, then `save` and `annotate`."""
