"""Gene panels from a labelled reference, and cell fractions in bulk samples."""
