"""The constants of the types' expression and of its tests. `benchmarks/bulk_expression.py` measures both."""

# The cohort's mean profiles, around the reference's. Variances are of natural logarithms.
TYPE_VARIANCE = 0.03  # what another cohort and platform do to a gene in one type alone
LEAK = 0.0025  # a type may hold a twentieth of a gene's mean level unseen, by ambient RNA or wrong fractions
MOST_VARIANCE = 2.0  # all that is assumed of a profile that is badly known
UNKNOWN_VARIANCE = 1.0  # of unknown content's profile about the bulk's
MOST_ENRICHED = 3  # its limit there, or a little unknown content would explain any genes that rise together
LEAST_FRACTION = 0.002  # a fraction of zero is an estimate, and must not predict no counts at all

# The samples, around the cohort's mean.
PRIOR_SAMPLES = 4  # steadies a gene's variance where samples are few
SQUARE_VARIANCE = 2  # of a squared z-score, by which differences in the samples' variances are judged
TAIL_DF = 5  # of the deviations; it widens the intervals of far values
TECHNICAL_VARIANCE = 0.002  # of a library beyond counting, so that no gene is taken as exact
RESOLVED = 0.25  # the share of a type's variance that the bulk must show; a correlation of 0.5

# The tests.
FEWEST_COUNTS = 5  # in the mean sample; the logarithm of fewer is far from normal
EFFECT_SIZES = (0.25, 0.5, 1.0)  # standard deviations of a change in logs, whose weights are learnt
MODULES = 3  # genes vary in modules, which multiplies the variance of the fractions that they give
LOOSENESS = 4  # widens the profiles' prior, so that an error of the reference is not read as a change
FOREIGN_SPREAD = 2.0  # of the log surplus of a gene whose RNA the reference lacks
PRIOR_GENES = 2  # spread over the kinds of change, so that a few changed genes rule none out
