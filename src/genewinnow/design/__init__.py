"""The study's design, from a table of cells or of samples. It knows no genes."""
