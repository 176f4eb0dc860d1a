"""The constants of the fit for spots.

They were set on spots summed from dissociated cells, on seeds from 40, and on bulk samples cut to few counts.
`benchmarks/bulk_spots.py constants` halves and doubles each.
"""

# The profiles and the platform
UNSHRUNK = 0.5  # of each measured profile is kept, as a gamma prior pulls a lone marker too far
MARKERS_PER_TYPE = 50  # set the tissue's composition; more average out chance, and let in a platform's bias
TAIL_DF = 4.0  # of Student's t, so that a few wrongly measured genes do not move the tissue's composition
TISSUE_PRIOR = 1.0  # a flat prior on that composition, which decides among types that are alike

# The weights
CELL_VARIANCE = 0.02  # of a gene's log share in a spot, so that a few abundant genes do not rule the fit
BURST_SHARE = 0.1  # of a gene's variance between cells, that is left in a spot of several cells
POOL_VARIANCE = 0.03  # of genes that move together, which no depth averages out
POOLS_PER_TYPE = 8  # more lose less information, and take longer

# The prior
PRESENCE_POWER = 0.25  # of a type's share of the tissue, as the first guess at its chance to be in a spot
PRIOR_SPOTS = 20.0  # the weight of that guess, which steadies the prior where spots are few

# From RNA to cells, and the intervals
SIZE_SHRINKAGE = 0.15  # of a type's log amount toward its usual one: much RNA may be a few large cells
SIZE_VARIANCE = 0.5  # of the log RNA that single cells of one type seem to have, by their sizes and states
PLATFORM_MODULES = 4.0  # the genes' ratios are taken as independent, but come in modules

# Set by `benchmarks/bulk_spots.py shallow`.
SHALLOW_COUNTS = 2.5  # for each gene of the panel, below which the fit for bulk samples does worse
SHALLOW_AMONG_DEEP = 0.5  # the same, where most samples are deep and show the platform to the others
