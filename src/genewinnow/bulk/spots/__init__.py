"""The fractions of cell types in spatial spots, and in other shallow samples."""
