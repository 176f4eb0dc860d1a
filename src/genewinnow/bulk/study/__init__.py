"""The simulation study that compares the strategies on genes of known classes."""
