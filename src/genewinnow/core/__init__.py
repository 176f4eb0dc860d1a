"""What every analysis shares: counts, labels, designs, the donor-level model, errors and progress."""
