"""Which cell types became more or less common. It needs only the cells' labels."""
