"""What the reports of all commands share: the page, its styles and widgets, and the packing of data."""

from genewinnow.figures.frame.citations import Citations, joined
from genewinnow.figures.frame.packing import Store
from genewinnow.figures.frame.page import write_page

__all__ = ["Citations", "Store", "joined", "write_page"]
