"""Former names, now in `bulk.panel.result`."""

from genewinnow.bulk.panel.result import EXCLUDED, GIVEN, Panel

PanelFindings = Panel

__all__ = ["EXCLUDED", "GIVEN", "PanelFindings"]
