import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.training.study.class_balance import levelled_counts, natural_counts, stratified_sample


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 500), min_size=2, max_size=9), st.floats(0, 1))
def test_both_draws_have_the_size_asked_for_and_every_class(counts, share):
    counts = np.array(counts)
    size = max(round(share * counts.sum()), len(counts))
    natural, levelled = natural_counts(counts, size), levelled_counts(counts, size)
    for quotas in (natural, levelled):
        assert quotas.sum() == size
        assert ((quotas >= 1) & (quotas <= counts)).all()
    assert (levelled == np.minimum(counts, levelled.max()))[levelled < levelled.max() - 1].all()


def test_a_smaller_draw_lies_within_a_larger():
    labels = np.repeat(np.arange(2, dtype=np.int32), [30, 10])
    small, large = (
        stratified_sample(labels, np.array(quotas), seed=3) for quotas in ([4, 4], [12, 8])
    )
    assert np.bincount(labels[large]).tolist() == [12, 8]
    assert set(small) < set(large)


def test_a_size_that_cannot_hold_the_classes_is_refused(evenhand, stripes):
    assert "cannot hold 3 classes" in evenhand.refusal("study", stripes, "--sizes", "2")
    assert "such as 3000" in evenhand.refusal("study", stripes, "--sizes", "many")


def test_a_study_fits_each_arm_and_draws_it(evenhand, stripes, tmp_path):
    net = "tests/training/fitting/builders.py:small"
    options = "--sizes", "50%", "--net", net, "--epochs", 1, "--report", tmp_path / "study.html"
    study = evenhand("study", stripes, *options)
    assert [(arm["data"], list(arm["counts"].values())) for arm in study["arms"]] == [
        ("natural", [29, 20, 11]),
        ("levelled", [20, 20, 20]),
        ("logit", [29, 20, 11]),
    ]
    assert study["scored_on"] == {"across": 25, "down": 25, "slant": 25}
    assert (tmp_path / "study.html").read_text().count("data:image/svg+xml") == 3
