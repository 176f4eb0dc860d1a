"""One contrast in several cell types: the mean change, its unevenness, and the evidence they lend."""
