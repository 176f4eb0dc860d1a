"""What the reports of all commands share: the page, its styles and widgets, and the packing of data."""

from genewinnow.report.frame.citations import Citations, joined
from genewinnow.report.frame.packing import Store
from genewinnow.report.frame.page import write_page

__all__ = ["Citations", "Store", "joined", "write_page"]
