"""The figures of `programs`."""
