"""Yes/no models as people log them, through the command and through `evenhand.replay`."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from fairlearn import metrics

import evenhand
from evenhand.cli.app import main

ADULT = {"column": {"label": "income"}, "groups": "sex,race", "positive": "high", "threshold": 0.1}


def frame(rows=2000, seed=0, names=("low", "high"), score="probability"):
    random = np.random.default_rng(seed)
    probability = random.beta(1, 4, rows).round(2)
    return pd.DataFrame(
        {
            score: probability,
            "label": np.array(names)[1 * (random.random(rows) < probability)],
            "sex": random.choice(["f", "m"], rows),
        }
    )


def figures_of(log, reference=None, **options):
    return (
        evenhand.replay(log, log if reference is None else reference, **options).models[0].figures
    )


def test_adult_has_fairlearns_rates_and_names_women_without_labels(data):
    log, reference = (data / "logs" / name for name in ("adult.csv", "adult_reference.csv"))
    table, found = pd.read_csv(log), figures_of(log, reference, **ADULT)
    truth, chosen = table.income == "high", table.probability >= 0.1
    for attribute in ("sex", "race"):
        own, by = found.attributes[attribute], table[attribute].str.lower()
        names = ("selection_rate", "false_positive_rate", "false_negative_rate")
        theirs = metrics.MetricFrame(
            metrics={name: getattr(metrics, name) for name in names},
            y_true=truth,
            y_pred=chosen,
            sensitive_features=by,
        ).by_group
        for (group, name), rate in theirs.stack().items():
            assert getattr(own.groups[group], name).estimate == pytest.approx(rate, abs=1e-12)
        assert min(g.impact_ratio.estimate for g in own.groups.values()) == pytest.approx(
            metrics.demographic_parity_ratio(truth, chosen, sensitive_features=by)
        )
    unlabelled = (pd.read_csv(path).drop(columns="income") for path in (log, reference))
    first = evenhand.replay(*unlabelled, **ADULT | {"column": {}}, favourable="high").alerts[0]
    assert (first.alert, first.group) == ("SelectionRateGap", "female")
    assert first.row <= 2000


@pytest.mark.parametrize(
    ("names", "score", "options"),
    [
        (("low", "high"), "probability", {"positive": "High"}),
        (("low", "high"), "score_high", {}),
        (("low", "high"), "P(high)", {"positive": "high", "column": {"score": "P(high)"}}),
        ((0, 1), "score", {}),
        ((0, 1), "score", {"positive": 1}),
        ((False, True), "probability", {}),
        (("No", "Yes"), "probability", {}),
    ],
)
def test_one_score_is_read_with_its_threshold(names, score, options):
    log = frame(names=names, score=score)
    found = figures_of(log, threshold=0.25, **options)
    chosen, truth = log[score] >= 0.25, log.label == names[1]
    assert found.selection_rate.estimate == pytest.approx(chosen.mean())
    assert found.false_negative_rate.estimate == pytest.approx(1 - chosen[truth].mean())
    assert not found.outcomes.threshold_is_default


def test_a_threshold_that_was_assumed_is_said_wherever_the_result_is_read():
    log = frame(score="score_high").assign(score_low=lambda f: 1 - f.score_high)
    decided = log.assign(predicted=np.where(log.score_high > 0.5, "high", "low"))
    for pair in (
        (log, log),
        (log, decided),
        (decided, log),
        (decided.assign(predicted=decided.predicted[:5]), decided),
    ):
        result = evenhand.replay(*pair)
        assert result.models[0].figures.outcomes.threshold_is_default
        assert all("from a score of 0.5" in text for text in (str(result), result.html()))
    assert "0.5" not in str(figures_of(decided).outcomes)


def test_a_logged_prediction_outranks_the_threshold_and_a_note_says_so():
    log = frame().assign(predicted="low")
    result = evenhand.replay(
        log, log, column={"score": "probability"}, positive="high", threshold=0.3
    )
    assert result.models[0].figures.selection_rate.estimate == 0
    assert "The predictions were used" in result.notes[0]


def test_a_score_beside_a_prediction_is_not_taken_for_a_probability():
    log = frame().assign(predicted="low")
    assert "probability" in evenhand.replay(log, log, positive="high").notes[-1]


def test_the_other_class_may_be_named_by_the_log_alone():
    log = frame()
    found = figures_of(log, log.drop(columns="label"), positive="high", threshold=0.2)
    assert set(found.classes) == {"high", "low"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {}, "say with --positive which class probability"),
        ({}, {"positive": "hihg"}, "--positive hihg is not a class"),
        ({}, {"positive": "high", "favourable": "rich"}, "--favourable rich is not a class"),
        ({}, {"positive": "high", "threshold": 5}, "threshold"),
        ({}, {"positive": "high", "groups": ["gender"]}, "has a column gender"),
        ({}, {"column": {"truth": "label"}}, "no role 'truth'"),
        ({}, {"column": {"label": "sex", "predicted": "sex"}}, "two roles"),
        ({"probability": 7}, {"positive": "high"}, "row 1: probability is '7', which is no prob"),
        ({"label": [*"abcd"] * 500}, {"positive": "a"}, "one score, probability, for 4 classes"),
        ({"sex": [1, "m"] * 1000}, {"positive": "high"}, "cannot be read.*sex"),
    ],
)
def test_what_cannot_be_read_names_its_cause(change, options, message):
    with pytest.raises(evenhand.BadInput, match=message):
        figures_of(frame().assign(**change), **options)


def test_the_function_gives_the_commands_result_for_any_kind_of_table(tmp_path):
    log = frame().set_index(pd.date_range("2027-01-01", periods=2000, freq="s", name="time"))
    log = log.astype({"sex": "category"})
    log.to_csv(file := tmp_path / "log.csv")
    options = "--positive", "high", "--threshold", "0.2", "--groups", "sex", "--json"
    printed = CliRunner().invoke(main, ["replay", str(file), "--reference", str(file), *options])
    for table in (log, pa.table(log), str(file)):
        result = evenhand.replay(table, table, positive="high", threshold=0.2, groups=["sex"])
        assert result.model_dump(mode="json", by_alias=True) == json.loads(printed.stdout)
    assert result._repr_html_().startswith("<iframe sandbox")
    assert "Impact ratio" in result._repr_html_()


def test_a_misspelt_favourable_class_does_not_become_the_other_one():
    log = frame().drop(columns="label")
    with pytest.raises(evenhand.BadInput, match="add --class hihg"):
        figures_of(log, positive="high", favourable="hihg")
    assert figures_of(log, positive="high", favourable="low", classes=["low"]).outcomes.favourable


@pytest.mark.parametrize("column", ["score_note", "score_high"])
def test_an_empty_score_column_names_no_positive_class(column):
    log = frame()[["label"]].assign(predicted=lambda f: f.label, **{column: ""})
    assert figures_of(log).outcomes.positive is None


def test_bands_and_periods_are_groups_by_their_names():
    log = frame().assign(
        age=pd.cut([20, 50] * 1000, [0, 30, 90]),
        month=pd.PeriodIndex(["2026-06", "2026-07"] * 1000, freq="M"),
    )
    found = figures_of(log, positive="high", groups="age,month").attributes
    assert [*found["age"].groups, *found["month"].groups] == [
        "(0, 30]",
        "(30, 90]",
        "2026-06",
        "2026-07",
    ]


def test_files_that_were_decided_at_different_thresholds_are_refused():
    log = frame(score="score_high")
    decided = log.assign(predicted=np.where(log.score_high >= 0.2, "high", "low"))
    for pair in ((log, decided), (decided, log)):
        with pytest.raises(evenhand.BadInput, match=r"predicts high at scores down to 0\.2,"):
            evenhand.replay(*pair)
        assert evenhand.replay(*pair, threshold=0.2).alerts == []


def test_a_ratio_that_the_whole_log_proves_is_a_warning():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"sex": ["f", "m"] * 1000})
    log["predicted"] = 1 * (random.random(2000) < np.where(log.sex == "f", 0.08, 0.16))
    result = evenhand.replay(log, log, groups="sex", favourable=1)
    (alert,) = result.alerts
    assert (alert.alert, alert.group, alert.row) == ("SelectionRateGap", "f", 2000)
    assert result.reached("warning")
    assert result.models[0].verdict == alert.message
    fair = log.assign(site=random.integers(20, size=2000))
    assert evenhand.replay(fair, fair, groups="site", favourable=1).alerts == []


def test_true_is_the_class_one():
    log = frame(names=(False, True)).assign(predicted=lambda f: 1 * f.label)
    assert figures_of(log).accuracy.estimate == 1


def test_string_views_are_read_as_polars_gives_them():
    table = pa.table(frame())
    views = table.cast(
        pa.schema(zip(table.column_names, [pa.float64(), *[pa.string_view()] * 2], strict=True))
    )
    views = views.append_column("race", views["sex"].dictionary_encode())
    found = figures_of(views, positive="high", groups="sex,race")
    assert found.attributes["race"] == found.attributes["sex"]
