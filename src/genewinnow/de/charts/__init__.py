"""The figures of `de`."""
