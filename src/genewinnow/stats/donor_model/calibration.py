"""The constants that set the donor test's error rate and power. `benchmarks/constants_de.py` moves each.

The model's were chosen on seeds 0 to 29 of `de_error_rates.py`. The others were chosen on seeds 40 to 99 of
that benchmark, `de_designs.py` and `de_studies.py`.
"""

# The model
LINEAR_BELOW = 4.0  # counts, in units of overdispersion, below which the transform turns from log to linear
SIZE_VARIANCE = 0.05  # between donors; it keeps a few abundant genes from setting a row's size
LEAST_ROW_VARIANCE = (
    0.3  # of a shallow row's sampling variance; it keeps a few deep rows from outweighing all
)
BUMP_WIDTH = 0.55  # the variances' prior is a mixture of log-normal bumps, and so never narrower than this
FLAT_PRIOR = 0.005  # the share of that prior that keeps every variance possible
MODEL_DF = 30  # what a sampling variance is worth, as it is an estimate too

# Standard errors
TOWARD_NULL = (
    2 / 3
)  # 0 is Wald's test and 1 the score test; below this, real nulls had too many small p-values
POOLED_FROM = 0.25  # of the largest influence; unequal variance matters little among donors above it
POOLED_OVER = 0.3  # those this much further up count alike, which gains degrees of freedom

# Screens, chosen on seeds 40 to 49 of `de_screens.py`
CHANGED_Z = 3.0  # a level this far from the others does not measure the gene's noise: its effect may vary
LEVEL_DF = 60  # what the other levels' noise is worth for one level, beside the spread of its own replicates
ODD_SPREAD = 3e-4  # a spread as rare as this halves that worth, so that one odd replicate makes no call
ODD_DF = 6  # what the worth falls to

# Shared axes
ALWAYS_GIVEN_BACK = 0.3  # of the removed variance: the axes were chosen on the donors that they adjust
CLEAR_Z = 3.0  # the two estimates are compared by their genes beyond this
AXES_PRIOR = 1.0  # log odds for taking the shift off, where the two show as many genes
LEAST_MEASURED = 0.3  # denoising raises no p-value by more than one over this

# The baseline
RIVAL_SHARE = 0.55  # a second peak of effects with this share of the first one's genes is a second reading
RIVAL_GENES = 0.2  # of all genes, which it needs too; where all change, as in yeast, bumps hold up to 0.11
DOUBT_FROM = 0.3  # with more of the genes changed, their mean starts to be a baseline too
DOUBT_OVER = 0.4  # with this many more, it is wholly one

# The list
SMALL_PVALUE = 0.01  # a kind of gene is weighted by its excess of p-values below this
CHANGED_BY_CHANCE = 0.25  # genes move together, so a real null can seem to have this share changed
EVEN_WEIGHT = 0.25  # of the weight is shared out evenly, so that no kind of gene is shut out
SHORT_LIST = 0.5  # k calls must meet k/(k + this) of the rate: a lone one is often a genotype
