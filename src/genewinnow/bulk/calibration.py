"""The constants that set the fractions' error, their intervals and the unknown share.

They were tuned, not derived. `benchmarks/constants_bulk.py` halves and doubles each.
"""

# The regressions. Set by the error in `benchmarks/bulk_real.py` and `bulk_mixtures.py`.
TAIL_DF = 4.5  # of Student's t, so that a few wrongly measured genes do not move the fractions
MEAN_TAIL_DF = 20.0  # the mean sample's ratios are nearly normal, and heavy tails discard a lone marker
STRENGTH_POWER = 1 / 3  # a marker counts as this power of its log fold, as weak ones share their errors
FRACTION_SPREAD = 3.0  # the variance of log fractions among types, toward whose mean a doubtful fit is drawn
SCALE_STEP = 1.5  # the power of each update of a sample's scale; above 1, it converges in fewer steps
MEAN_SAMPLE_PRIOR = 1.0  # a flat prior on its fractions, which decides among types that are alike
SAMPLE_PRIOR = 0.05  # weak, so that a type can be absent from one sample
TYPE_SPECIFIC_VARIANCE = 0.03  # what a platform does to a gene in one type alone
SAMPLE_VARIANCE = 0.03  # of a gene in a sample, so that genes which donors hardly vary do not rule the fit
GENE_PRIOR_SAMPLES = 6  # steadies a gene's weight where samples are few
MOST_STRAYED = 25  # a squared z-score, so that one sample cannot silence a gene

# The intervals. Set by the coverage in `benchmarks/bulk_mixtures.py` and `bulk_real.py`.
STATE_BIAS = 1.75  # the variance that a type's markers share, per unit of their disagreement
PLATFORM_BIAS = 0.35  # and per unit of what genes of one abundance and strength share
DISAGREEMENT_PRIOR = 20.0  # pure markers' worth of all types' disagreement, which steadies that of one
USUAL_MODULE = 6.0  # genes that are worth one independent gene, where samples are too few to show it
MODULE_PRIOR_SAMPLES = 4  # the samples that this guess is worth
STATE_VARIANCE = 0.018  # of a type's markers all together in a sample, which no fit can tell from its amount
UNMEASURED_SIZE = 0.3  # the variance of a type's log RNA per cell, where the reference cannot show it
UNKNOWN_SE_FACTOR = 2  # the unknown share's jackknife error leaves out the choice of its genes
MOST_ABSORBED = 0.6  # of the unknown RNA, that may have been counted as known types

# Unknown content in one sample. Set by tumour lines mixed into blood, in `benchmarks/bulk_real.py`.
MARKER_TAIL = 0.15  # the lowest markers, which unknown cells are taken to leave alone
SHORTFALL_DOUBT = 0.15  # the shortfall that a platform brings about, in standard deviations of its ratios
FEW_FOREIGN = 0.015  # of the abundant genes lie far above the reference in any sample
MANY_FOREIGN = 0.035  # and with this share of them, a shortfall is taken in full for unknown RNA

# Unknown content that varies. Set by the complete and incomplete references of `benchmarks/bulk_mixtures.py`.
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

# Unknown content in some samples of a cohort. Set by other cells mixed into blood, and by pairs of studies.
CARRIED_GENES = 0.007  # of the expressed genes, that are foreign in a sample beyond those in the cleanest
LEAST_CARRIED = 0.15  # of its RNA; a sample with less differs from the others no more than donors do
CARRIER_SPREAD = 2.0  # the squared scale of its log amounts about the clean ones, for types drowned out
CARRIED_SE = 0.04  # of its log shortfall, and as much again for each unit of that
CARRIED_TRACE = 0.03  # of its RNA, with which a sample no longer counts as clean
FOUND_TOGETHER = 0.75  # of the carriers' RNA; if no group is clean, a fit of all that finds so much is kept
MOST_CARRIER_SCALE = 4.0  # times the donors' variance; the markers of another platform strayed 5 to 18 times

# The flags. Set by how they part good fits from bad ones in `benchmarks/bulk_real.py`.
FLAGGED_UNKNOWN = 0.1  # of a sample's RNA
FLAGGED_SHORTFALL = 0.5  # in logs, of the markers, that nothing confirms as unknown RNA
FLAGGED_BIAS = 0.6  # the standard deviation of what its types' markers share, in logs
FLAGGED_MISFIT = 2.25  # the median fold error; sound bulks of another platform lay below it
FLAGGED_RESIDUAL = 2.0  # times the median sample's
