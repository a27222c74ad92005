import numpy as np
import pytest

from evenhand.core.categorical import Categorical
from evenhand.core.errors import BadInput
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import TextInput
from evenhand.training.backend import choose_device, keras
from evenhand.training.data import Examples
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.debiasing import debias, error_gap
from evenhand.training.fitting.loop import fit
from evenhand.training.models.building import logits_of
from evenhand.training.recipe import Recipe

SPEC = TextInput(terms=8)


def remarks(counts, seed=0):
    """`counts[site][class]` texts: the site, and a word that gives the class 4 times in 5."""
    random = np.random.default_rng(seed)
    rows = [
        (site, label) for site, of in counts.items() for label, n in enumerate(of) for _ in range(n)
    ]
    texts = [f"{site} {('calm', 'cross')[label ^ (random.random() < 0.2)]}" for site, label in rows]
    return Examples(
        classes=("calm", "cross"),
        arrays=np.array([decoder_for(SPEC).decode(text.encode()).array for text in texts]),
        labels=np.array([label for _, label in rows], np.int32),
        groups={"site": Categorical.of([site for site, _ in rows])},
        subject=None,
        usable=np.ones(len(rows), bool),
        leaked=np.zeros(len(rows), bool),
        paths=np.array(texts, object),
        rows=np.arange(len(rows)),
    )


def debiasing(train, method="logit", name="site"):
    return debias(balance(train.labels, 2, method=method, seed=0), train, name)


def gap_of(right, labels, groups):
    """The gap term for rows that give the true class these probabilities."""
    labels, right = np.array(labels), np.array(right, np.float32)
    scores = np.where(np.eye(2, dtype=bool)[labels], right[:, None], 1 - right[:, None])
    terms = debiasing(remarks({"a": (1, 1), "b": (1, 1), "c": (1, 1)}))
    return float(keras.ops.convert_to_numpy(terms.gap(np.log(scores), labels, np.array(groups))))


def test_the_gap_is_each_classs_distance_from_its_best_group():
    assert gap_of([0.9, 0.7, 0.5, 0.6, 0.6], [0, 0, 0, 1, 1], [0, 0, 1, 0, 1]) == pytest.approx(
        0.15
    )


def test_groups_that_differ_only_in_class_mix_have_no_gap():
    right, labels = [0.9, 0.9, 0.4, 0.9, 0.4, 0.4], [0, 0, 1, 0, 1, 1]
    assert gap_of(right, labels, [0, 0, 0, 1, 1, 1]) == pytest.approx(0, abs=1e-6)


def test_a_batch_of_one_group_has_no_gap():
    assert gap_of([0.9, 0.2], [0, 0], [2, 2]) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("method", ["none", "oversample", "trim"])
def test_rare_groups_are_drawn_more_and_classes_keep_their_shares(method):
    train = remarks({"north": (400, 400), "south": (400, 16)})
    rows = debiasing(train, method).balancing.epoch(0, seed=0)
    usual = balance(train.labels, 2, method=method, seed=0)
    assert np.bincount(train.labels[rows]) == pytest.approx(usual.quotas, abs=2)
    cross = train.groups["site"].codes[rows[train.labels[rows] == 1]]
    assert np.mean(cross == train.groups["site"].values.index("south")) > 4 * 16 / 416


def test_rows_without_a_group_and_classes_that_a_group_lacks_still_train():
    train = remarks({"north": (30, 30), "south": (30, 0), None: (30, 30)})
    terms = debiasing(train, name=" Site")
    assert set(terms.balancing.epoch(0, seed=0)) == set(range(len(train)))
    assert np.isfinite(terms.offsets).all()


@pytest.mark.parametrize(
    ("sites", "name", "cause"),
    [
        (["north", None], "site", "not 1"),
        (map(str, range(101)), "site", "not 101"),
        ("ab", "sex", "no such"),
    ],
)
def test_a_column_that_cannot_be_debiased_is_refused(sites, name, cause):
    with pytest.raises(BadInput, match=cause):
        debiasing(remarks(dict.fromkeys(sites, (1, 1))), name=name)


def test_a_group_seldom_seen_in_one_class_is_no_longer_taken_for_the_other():
    train = remarks({"north": (500, 500), "south": (500, 40)})
    test = remarks({"north": (500, 500), "south": (500, 500)}, seed=1)
    gaps, accuracies = {}, {}
    for name in (None, "site"):
        recipe = Recipe(debias=name, epochs=2, batch_size=64)
        network, fitted = fit(train, train, SPEC, recipe, device=choose_device("cpu"))
        log = test.log(logits_of(network, test.arrays))
        gaps[name], accuracies[name] = error_gap(log, "site"), np.mean(log.predicted == log.label)
    assert gaps[None] > 0.25 and gaps["site"] < 0.05
    assert accuracies["site"] > 0.77
    assert all("val_gap" in row for row in fitted.history)
