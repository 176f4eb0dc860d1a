"""The checks that come with every run."""
