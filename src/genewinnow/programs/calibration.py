"""The constants of `programs` that were tuned, and not derived.

They were set on the planted programs and the noise of `benchmarks/programs_error_rates.py`, or, where it
says so, on the cells of `benchmarks/programs_real.py`. `benchmarks/constants_programs.py` halves and doubles
each. Read them as `calibration.NAME` when they are used, so that it can.
"""

# The number of programs.

# A program's evidence, as a multiple of what a search reaches by chance. Guards against programs in noise.
LEAST_EVIDENCE = 1.05
# The log of how many times more sets a lucky search is credited with. Guards against programs of a few genes,
# whose evidence varies most.
LUCK = 2.0
# The same for a seed, which has fewer genes. Guards the time that is spent on hopeless seeds.
SEED_EVIDENCE = 0.8
# A seed's correlation with a stronger one of its wave, as a share of its strength. Guards against twins.
MOST_SEED_OVERLAP = 0.6
# Stands in for the diagonal while a seed grows. Guards against swings between two sets of genes.
SEED_DAMPING = 0.15
# The share of a program's variance that the others must leave. Guards against one program found twice.
LEAST_UNIQUE_SHARE = 0.25
# Fold changes multiply, so a strong program's genes bend away from a straight line. These guard against
# calling the bend a program. The first is the correlation with another program from which curves are tried.
# The other two shape the curve tanh(slope × score + offset), a cell type's step.
CURVE_CORRELATION = 0.3
STEP_SLOPE = 2.0
STEP_OFFSET = 1.0

# The anchors.

# An anchor's evidence for another program, as a share of that for its own. Guards against programs that are
# cut differently in each sample. Set on real cells.
MOST_SECOND = 0.28

# The programs that a gene's test adjusts for.

# How much a gene's fall with a program counts, beside its rise with another. Among cell types, each can stand
# for the other. Guards against a choice by chance. Set on real cells.
FALL_WEIGHT = 0.5

# The margin that a gene's loading must pass.

# A share of the gene's loading on another program. Guards against its leaking into correlated programs.
LEAK_MARGIN = 0.1
# A share of the program's typical fold change. Guards against errors in the sizes of very many cells.
FOLD_MARGIN = 0.02
# A multiple of the ordinary genes' drift with the program. Guards against listing most genes for a real cell
# type, and against adjusting for a second program that a gene only drifts with. Set on real cells.
DRIFT_MARGIN = 1.25
# The squared standard errors of that drift that are put down to chance. Guards the recall of faint programs.
CHANCE_DRIFT = 1.8
# The z-score of the genes that show a program's typical fold change and its share of induced genes.
CLEAR_Z = 4.0

# The weights of the genes' tests. They move recall, and any weights that average one hold the error rate.

# The constant c of the optimal weights Φ(−z/2 − c/z) of Roeder and Wasserman (2009), for an expected z.
PRIORITY_CONSTANT = 4.0
# The fold changes that the weights are averaged over, as multiples of the program's typical one.
PRIORITY_FOLDS = (0.5, 0.8, 1.2)
# The least weight. Guards the genes whose fold change is far from typical.
LEAST_PRIORITY = 0.3
