"""The constants that set the fractions' error, their intervals and the unknown share.

They were tuned, not derived. `benchmarks/constants_bulk.py` halves and doubles each.
"""

# The regressions. Set by the error in `benchmarks/bulk_real.py` and `bulk_mixtures.py`.
TAIL_DF = 4.5  # of Student's t, so that a few wrongly measured genes do not move the fractions
SCALE_STEP = 1.5  # the power of each update of a sample's scale; above 1, it converges in fewer steps
MEAN_SAMPLE_PRIOR = 1.0  # a flat prior on its fractions, which decides among types that are alike
SAMPLE_PRIOR = 0.05  # weak, so that a type can be absent from one sample
TYPE_SPECIFIC_VARIANCE = 0.03  # what a platform does to a gene in one type alone
SAMPLE_VARIANCE = 0.03  # of a gene in a sample, so that genes which donors hardly vary do not rule the fit
GENE_PRIOR_SAMPLES = 6  # steadies a gene's weight where samples are few
MOST_STRAYED = 25  # a squared z-score, so that one sample cannot silence a gene

# The intervals. Set by the coverage in `benchmarks/bulk_mixtures.py`.
# Genes are taken as independent, but errors come in modules, which multiplies the variances.
PLATFORM_MODULES = 1.2  # for the platform's part of the mean sample's error
DONOR_MODULES = 7.0  # for the reference's part of it
SAMPLE_MODULES = 8.0  # for each sample's fit
STATE_VARIANCE = 0.012  # of a type's markers all together in a sample, which no fit can tell from its amount
CONTENT_DF = 8  # RNA per cell has heavy tails among donors, and few donors to measure it on
UNKNOWN_SE_FACTOR = 2  # the unknown share's jackknife error leaves out the choice of its genes
MOST_ABSORBED = 0.6  # of the unknown RNA, that may have been counted as known types

# Unknown content. Set by the complete and the incomplete references of `benchmarks/bulk_mixtures.py`.
SURPRISE_VARIANCE = 0.1  # added to the platform's, so that on a quiet one small ratios are no surprise
CANDIDATE_SHARE = 0.15  # of the measured genes, the most surprising are searched for a foreign group
MOST_CANDIDATES = 400  # keeps genes that are merely abundant out of the groups, and the search quick
LEVEL_PSEUDOCOUNT = 0.2  # keeps a level near zero from making a gene seem to vary
FULL_SPREAD = 0.5  # a gene that varies more than this, in logs, is no more foreign for it
FULL_SURPRISE = 1.5  # a gene that is fewer standard deviations too abundant counts less
N_GROUPS = 12  # that are tried; more find a group by chance
GROUP_SIZE = 10  # genes, enough to average out one gene's quirks
HALF_TRUSTED_T = 4.5  # the best of many groups is trusted by half at this t, which guards complete references
TRUST_POWER = 4  # how sharply trust rises with t
FEW_SAMPLES = 16  # with about this many samples or fewer, t must be larger still
N_PUREST = 15  # markers of a known type that show how much unknown RNA it absorbed
