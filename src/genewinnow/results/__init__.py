"""What every result has in common: its rows, its folder, and opening it again."""
