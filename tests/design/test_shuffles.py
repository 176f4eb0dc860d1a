from support import analyse, cohort, paired_cohort


def shuffled_arms(cells, **options):
    """The rows of `donors`, with a column of arms for each shuffle."""
    result = analyse(cells, checks=True, shuffles=10, **options)
    arms = result.cell_type().cohort.shuffles[..., 0]
    return result.donors.set_index("donor")[[]].assign(**{f"s{at}": arm for at, arm in enumerate(arms)})


def test_shuffles_are_distinct_and_keep_each_batchs_cases():
    arms = shuffled_arms(cohort(), batch="batch")
    assert len(arms.T.drop_duplicates()) == 10
    assert (arms[::2].sum() == 2).all()
    assert (arms[1::2].sum() == 3).all()


def test_paired_donors_swap_only_with_themselves():
    arms = shuffled_arms(paired_cohort())
    assert arms.shape == (12, 10)
    assert (arms.groupby("donor").sum() == 1).all(axis=None)


def test_neither_the_true_split_nor_a_mirror_image_counts():
    arms = shuffled_arms(cohort(), where={"donor": ["donor01", "donor02", "donor09", "donor10"]})
    assert arms.shape == (4, 2)
    assert (arms.loc["donor01"] != arms.loc["donor02"]).all()
