"""The constants that set the donor test's error rate and power.

They were chosen on seeds 40 to 99 of `benchmarks/de_studies.py`, `de_error_rates.py` and `de_designs.py`.
"""

# Shallow genes
TOWARD_NULL = (
    2 / 3
)  # 0 is Wald's test and 1 the score test; below this, real nulls had too many small p-values

# Shared axes
ALWAYS_GIVEN_BACK = 0.3  # of the removed variance: the axes were chosen on the donors that they adjust
CLEAR_Z = 2.576  # the two estimates are compared by their genes beyond this
AXES_PRIOR = 1.0  # log odds for taking the shift off, where the two show as many genes

# The baseline
RIVAL_SHARE = 0.55  # a second peak of effects with this share of the first one's genes is a second reading
DOUBT_FROM, DOUBT_TO = 0.7, 0.3  # as the share of unchanged genes falls, the mean becomes a baseline too

# The list
SMALL_PVALUE = 0.01  # a kind of gene is weighted by its excess of p-values below this
UNCHANGED_BY_CHANCE = 0.75  # genes move together, so a real null can seem to have this few unchanged
SHORT_LIST = 1  # k calls must meet k/(k + this) of the rate: a few are often genotypes that follow the arms
