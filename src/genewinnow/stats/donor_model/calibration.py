"""The constants that set the donor test's error rate and power.

They were chosen on seeds 40 to 99 of `benchmarks/de_studies.py`, `de_error_rates.py` and `de_designs.py`.
"""

# Shallow genes
TOWARD_NULL = (
    2 / 3
)  # 0 is Wald's test and 1 the score test; below this, real nulls had too many small p-values

# Standard errors
# Unequal variance matters little between donors of nearly equal influence, and counting them alike gains
# degrees of freedom. These are shares of the largest influence.
POOLED_FROM, POOLED_TO = 0.25, 0.55

# Shared axes
ALWAYS_GIVEN_BACK = 0.3  # of the removed variance: the axes were chosen on the donors that they adjust
CLEAR_Z = 3.0  # the two estimates are compared by their genes beyond this
AXES_PRIOR = 1.0  # log odds for taking the shift off, where the two show as many genes
LEAST_MEASURED = 0.3  # denoising raises no p-value by more than one over this

# The baseline
RIVAL_SHARE = 0.55  # a second peak of effects with this share of the first one's genes is a second reading
DOUBT_FROM, DOUBT_TO = 0.7, 0.3  # as the share of unchanged genes falls, the mean becomes a baseline too

# The list
SMALL_PVALUE = 0.01  # a kind of gene is weighted by its excess of p-values below this
UNCHANGED_BY_CHANCE = 0.75  # genes move together, so a real null can seem to have this few unchanged
EVEN_WEIGHT = 0.25  # of the weight is shared out evenly, so that no kind of gene is shut out
SHORT_LIST = 0.5  # k calls must meet k/(k + this) of the rate: a few are often genotypes that follow the arms
