"""Tuned constants. `benchmarks/type_proportions.py constants` halves and doubles each."""

LINEAR_BELOW = 1.0  # cells; below it the transform turns from log to linear, so that depth moves no zero
FLOOR = 2.0  # expected counts ÷ residual df are added to each count; guards small studies from skew
OUTLYING = 0.1  # the chance of so large a variance in any type, below which a type keeps more of its own
CHANGED_SHARE = 0.1  # of types, before the data are seen; keeps a type that changed out of the reference
CHANGE_SPREAD = 1.0  # of the natural log changes of those types
DRIFTING = 0.2  # the chance, before the data are seen, that all types change a little
MOST_PRIOR_DF = 20.0  # a few types can look alike in variance by chance
NOISE_PRIOR_DF = 4.0  # keeps a type that was quiet by chance from being the whole reference
LEAST_VARIANCE = 0.01  # between donors, of a log share; no sample counts as exact
