"""Run in a peer's own environment: `autogenes_panel.py MEANS.npy SIZE GENERATIONS SEED`.

The means are types × genes. Prints the CPU seconds of the search, then the chosen genes' positions.
"""

import sys
import time

import numpy as np
from autogenes.core import AutoGeneS

if __name__ == "__main__":
    size, generations, seed = map(int, sys.argv[2:])
    search = AutoGeneS(np.load(sys.argv[1]))
    started = time.process_time()
    search.run(ngen=generations, mode="fixed", nfeatures=size, seed=seed, verbose=False)
    print(time.process_time() - started, *np.flatnonzero(search.select()))
