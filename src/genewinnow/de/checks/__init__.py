"""The checks that come with every run, and the test of gene sets."""
