"""Reading cells and tables, and writing result folders."""
