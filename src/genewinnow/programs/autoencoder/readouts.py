"""Former names, now in `programs.autoencoder.fit` and `programs.autoencoder.result`."""

from genewinnow.programs.autoencoder.fit import Quality, measure
from genewinnow.programs.autoencoder.result import Autoencoder

Fitted = Autoencoder

__all__ = ["Fitted", "Quality", "measure"]
