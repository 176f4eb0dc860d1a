"""FlashDeconv's warm CPU seconds on the spots and the reference in a folder."""

import sys
import time

import anndata as ad
import flashdeconv

spots = ad.read_h5ad(f"{sys.argv[1]}/spots.h5ad")
reference = ad.read_h5ad(f"{sys.argv[1]}/reference.h5ad")
times = []
for _ in range(4):
    started = time.process_time()
    flashdeconv.tl.deconvolve(spots, reference, cell_type_key="cell_type")
    times.append(time.process_time() - started)
print(min(times))
