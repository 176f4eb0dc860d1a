"""The constants of the tests across cell types, chosen on seeds 40 to 99 of `de_across_types.py`."""

MOST_GROUPS = 48  # more donors are summed into this many groups, which bounds memory and costs little power

# What the other types say of a gene
LIKENESS_Z = 4.0  # scores are cut to this when types are compared, so that no one gene makes two alike
PRIOR_LIKENESS = 2.0  # standard errors that are added to every likeness: types start out as alike

# The weights
KNOTS = (-4.0, -1.5, 1.0, 2.0, 3.0, 4.5)  # of the others' score, counted in the gene's own direction
PRIOR_LIFT = (1.0, 0.3, 1.0, 4.0, 12.0, 30.0)  # how much more often genes change there, until the data say
PRIOR_GENES = 1.0  # changed genes that this prior is worth at each knot; more cost type-specific genes power
CHANGED_Z = 3.3  # the score of a gene that can just be found, for which the weights are best
SHARPNESS = 1.25  # a weight gains more than its share of changed genes, as power is concave in the cutoff
EVEN_WEIGHT = 0.15  # is shared out evenly, so that a gene which changes in one type alone is not shut out
SHORT_LIST = 2.0  # as the donor model's, but stricter, since weights give a lone chance gene a second chance
