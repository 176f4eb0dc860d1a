"""Former names, now in `bulk.mixture.result`."""

from genewinnow.bulk.mixture.result import FITTED, UNKNOWN, Deconvolution

MixtureFindings = Deconvolution

__all__ = ["FITTED", "UNKNOWN", "MixtureFindings"]
