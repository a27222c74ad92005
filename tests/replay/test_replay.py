import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from evenhand.cli.app import main
from evenhand.core.errors import BadInput
from evenhand.core.log_reader import read_log
from evenhand.core.metrics import figures
from evenhand.core.tables import delimited, write_csv
from evenhand.core.tolerances import Tolerances
from evenhand.monitoring.replay import replay, version_replayer
from harness.logs import write_tables
from tests.replay.traffic import as_csv, traffic

REFERENCE = as_csv(traffic(2_000, seed=0))


def faulty():
    return traffic(1_500, seed=1) + traffic(1_000, seed=2, stuck="cat")


def collapses(result):
    return [alert for alert in result.alerts if alert.alert == "PredictionCollapse"]


def run(tmp_path, rows, *options, env=None):
    (log := tmp_path / "log.csv").write_bytes(as_csv(rows))
    (reference := tmp_path / "reference.csv").write_bytes(REFERENCE)
    arguments = ["replay", log, "--reference", reference, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), env=env)


def test_the_json_has_the_public_keys(tmp_path):
    ran = run(tmp_path, faulty(), "--json")
    result = json.loads(ran.stdout)
    (alert,) = [alert for alert in result["alerts"] if alert["alert"] == "PredictionCollapse"]
    assert (ran.exit_code, result["rows"]) == (0, 2_500)
    assert alert.keys() >= {"row", "attribute", "group", "class", "cause", "message"}
    assert 1_500 < alert["row"] <= 2_000


def test_the_exit_status(tmp_path):
    assert run(tmp_path, faulty(), "--fail-on", "warning").exit_code == 1
    healthy = run(tmp_path, traffic(1_500, seed=1), "--fail-on", "info")
    assert (healthy.exit_code, healthy.stdout[:24]) == (0, "No alerts in 1,500 rows.")
    bad = run(tmp_path, traffic(3, seed=1, label="cow"))
    assert (bad.exit_code, bad.stdout) == (2, "")
    assert "log.csv, row 2: label is 'cow'" in bad.stderr


def test_the_settings_declare_intersections(tmp_path):
    rows = traffic(100, seed=1, group_sex="F", group_age="old")
    env = {"EVENHAND_ALERTS__INTERSECTIONS": '[["sex", "age"]]'}
    (played,) = json.loads(run(tmp_path, rows, "--json", env=env).stdout)["models"]
    assert list(played["figures"]["attributes"]["sex&age"]["groups"]) == ["f&old"]


def test_every_format_and_size_of_piece_gives_the_same(tmp_path, monkeypatch):
    rows = [
        row | {"subject": f"s{n // 2}", "group_site": "ab"[n % 2]} for n, row in enumerate(faulty())
    ]
    results = [
        replay(
            write_tables(tmp_path / f"log.{suffix}", iter([pa.Table.from_pylist(rows)])), REFERENCE
        )
        for suffix in ("csv", "jsonl", "parquet")
    ]
    assert results[0] == results[1] == results[2]
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5_000)
    small = replay(tmp_path / "log.csv", REFERENCE)
    assert [(a.alert, a.row) for a in small.alerts] == [(a.alert, a.row) for a in results[0].alerts]
    assert small.models[0].figures == figures(read_log(tmp_path / "log.csv"))


def test_in_a_rollout_only_the_broken_version_alerts_and_at_its_row_in_the_log(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    old = traffic(2_500, seed=3, model="pets", version="1")
    new = [row | {"model": "pets", "version": "2"} for row in faulty()]
    both = replay(as_csv([row for pair in zip(old, new, strict=True) for row in pair]), REFERENCE)
    alone = replay(as_csv(new), REFERENCE)
    assert [(m.version, m.rows, m.state) for m in both.models] == [
        ("1", 2_500, "ok"),
        ("2", 2_500, "firing"),
    ]
    assert collapses(both)
    assert [(a.version, a.row) for a in both.alerts] == [("2", 2 * a.row) for a in alone.alerts]


def test_models_with_different_classes_each_get_their_own_reference():
    def two_models(seed):
        mail = traffic(600, seed=seed, classes=("ham", "spam"), model="mail")
        return traffic(600, seed=seed, model="pets") + mail

    result = replay(as_csv(two_models(1)), reference := as_csv(two_models(2)))
    assert [list(m.reference.shares) for m in result.models] == [
        ["cat", "dog", "fox"],
        ["ham", "spam"],
    ]
    assert not result.alerts
    with pytest.raises(BadInput, match="has no rows of birds"):
        replay(as_csv(traffic(5, seed=1, model="birds")), reference)


def test_a_class_that_the_reference_lacks_may_first_come_late(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1_000)
    reference = b"predicted\n" + b"cat\ndog\n" * 500
    result = replay(reference + b"fox\n" * 1_000, reference)
    assert result.models[0].reference.shares == {"cat": 0.5, "dog": 0.5, "fox": 0}
    assert "fox" in collapses(result)[0].message


def test_scores_for_a_class_that_the_reference_lacks():
    (played,) = replay(
        as_csv(traffic(300, seed=1, classes=("fox", "owl", "cat"))), REFERENCE
    ).models
    assert played.reference.shares["owl"] == 0
    assert set(played.figures.classes) == {"cat", "fox", "owl"}


def test_a_class_that_is_never_predicted_must_be_named():
    log, reference = b"predicted,label\ncat,fox\n", b"predicted\ncat\ndog\n"
    with pytest.raises(BadInput, match="row 2: label is 'fox'"):
        replay(log, reference)
    (played,) = replay(log, reference, classes=["fox"]).models
    assert played.figures.classes["fox"].recall.estimate == 0


def test_either_file_may_lack_scores():
    plain = [
        {"predicted": max(("cat", "dog", "fox"), key=lambda c: row[f"score_{c}"])}
        for row in faulty()
    ]
    assert collapses(replay(as_csv(plain), REFERENCE))
    assert collapses(replay(as_csv(faulty()), as_csv(plain[:1_500])))


def test_what_may_mislead_is_noted():
    rows = [row | {"time": 1.8e9 - 10 * n, "sex": "f"} for n, row in enumerate(traffic(50, seed=1))]
    order, labels, columns = replay(as_csv(rows), b"predicted\ncat\ndog\n").notes
    assert ("order" in order, "no labels" in labels, "not used: sex." in columns) == (True,) * 3
    assert not replay(REFERENCE, REFERENCE).notes


def test_an_empty_log_is_not_called_healthy():
    with pytest.raises(BadInput, match="has no predictions"):
        replay(b"predicted,label\n", REFERENCE)


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(version_replayer, "CLUSTER_ROWS", 5_000)
    pets = np.random.default_rng(0).choice(["cat", "dog", "fox"], 160_000).tolist()
    # Enough junk groups to fill the bounded cache of `name_key` before the measured half begins.
    cells = ([pet, pet, 1.8e9 + n, f"s{n // 5}", f"junk{n // 10}"] for n, pet in enumerate(pets))
    log = b"".join(write_csv(["predicted", "label", "time", "subject", "group_x"], cells))
    held = []
    tracemalloc.start()
    try:
        replay(
            log,
            REFERENCE,
            Tolerances(max_groups=32),
            progress=lambda _: held.append(tracemalloc.get_traced_memory()[0]),
        )
    finally:
        tracemalloc.stop()
    _, _, third, last = map(max, np.array_split(held, 4))
    assert last - third < 4 * len(pets) / 4, "under 4 bytes a row"


def test_groups_that_are_still_watched_are_never_pooled(monkeypatch):
    monkeypatch.setattr(version_replayer, "CLUSTER_ROWS", 1)
    replayer = version_replayer.VersionReplayer(
        ("", ""), read_log(REFERENCE), Tolerances(max_groups=1)
    )
    for site, blocks in (dict.fromkeys("abcdefg", 12) | {"new": 10}).items():
        block = read_log(as_csv(traffic(4000, seed=1, group_site=site)))
        for _ in range(blocks):
            replayer.play(block, np.arange(4000))
    assert "new" in replayer.finish().figures.attributes["site"].groups
