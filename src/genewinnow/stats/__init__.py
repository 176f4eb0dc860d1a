"""Statistics that know only arrays: the donor model, comparisons between groups, and error rates."""
