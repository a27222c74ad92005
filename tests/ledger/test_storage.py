"""The files: what they hold, how large they get, and what a torn or full disk does."""

import errno
import os
import stat
import subprocess
import sys

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.log_reader import read_log
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon.lifecycle import Lifecycle
from evenhand.monitoring.ledger import frames, journal
from evenhand.monitoring.ledger.announcement import Announcement
from evenhand.monitoring.ledger.arrays import unpack_log
from evenhand.monitoring.ledger.database import connect
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.ids import IdSigner, input_keys
from evenhand.monitoring.ledger.journal import Journal
from evenhand.monitoring.ledger.key_index import KeyIndex
from evenhand.monitoring.ledger.losses import Losses
from evenhand.monitoring.ledger.snapshot import Snapshot
from evenhand.monitoring.upkeep.contents import unread_slices
from evenhand.monitoring.worker.context import InputContext
from tests.ledger.cluster import MODEL, predict, predict_many, sample, send, sure_of


def test_the_size_limit_holds_and_the_horizon_tells_the_truth(
    open_cluster, skip_ahead, monkeypatch
):
    monkeypatch.setattr("evenhand.monitoring.daemon.loop.COMMIT_SECONDS", 0)
    cluster = open_cluster(ledger_bytes=2 << 20)
    worker, firsts = cluster.worker(), []
    for step in range(20):
        skip_ahead(1000)
        contexts = [InputContext(input_id=f"{step}/{n}") for n in range(3000)]
        firsts.append(worker.record(MODEL, contexts, sample(3000, step)[0]).ids[0])
        cluster.settle()
    scrape = cluster.scrape()
    assert scrape("ledger_bytes") <= scrape("ledger_limit_bytes") == 2 << 20
    assert cluster.state.database.stat().st_size < 3 << 20
    kept = round(scrape("label_horizon_seconds") / 1000)
    assert 4 < kept < 20
    result = send(worker, *({"id": id_, "label": "sad"} for id_ in firsts))
    assert [one.row for one in result.refusals] == list(range(1, 21 - kept))
    keyed = [{"input_id": f"{step}/1", "label": "sad"} for step in range(20)]
    assert send(worker, *keyed).accepted == kept
    scrape = cluster.scrape()
    assert (scrape("labels_total"), scrape("predictions_total")) == (2 * kept, 60_000)


def test_labels_cannot_fill_the_ledger_nor_count_again_once_dropped(open_cluster, monkeypatch):
    monkeypatch.setattr("evenhand.monitoring.daemon.loop.COMMIT_SECONDS", 0)
    cluster = open_cluster(ledger_bytes=2 << 20)
    worker, labels = cluster.worker(), []
    for step in range(8):
        names = [f"{step}/{n}" + "x" * 500 for n in range(400)]
        ids = worker.record(MODEL, [InputContext(input_id=n) for n in names], sample(400)[0]).ids
        labels += [{"id": id_, "label": "sad"} for id_ in ids]
        send(worker, *labels[-400:], *({"input_id": f"?{n}", "label": "sad"} for n in names))
        cluster.settle()
    assert send(worker, *labels).expired > 0
    scrape = cluster.scrape()
    assert scrape("ledger_bytes") <= 2 << 20
    assert scrape("labels_total") == 3200


def test_files_are_private_and_hold_no_subject(tmp_path):
    script = """
from evenhand.monitoring.worker.recorder import Recorder
from evenhand.core.settings import Settings
from tests.ledger.cluster import *
worker = Recorder(Settings())
worker.register(MODEL, reference())
send(worker, {"id": predict(worker, subject="Ann Example", input_id="a"), "label": "sad"})
worker.events(MODEL, b"predicted,subject\\nsad,Ann Example\\n")
sys.stdout.buffer.writelines(worker.export_feedback())
worker.close()
"""
    exports = []
    for folder in (tmp_path / "one", tmp_path / "other"):
        env = os.environ | {"EVENHAND_STATE": str(folder)}
        command = [sys.executable, "-c", "import sys" + script]
        exports.append(subprocess.check_output(command, env=env, umask=0))
        assert (folder / "ledger.sqlite").exists()
        for path in (folder, *folder.rglob("*")):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
            assert not path.is_file() or b"Example" not in path.read_bytes()
    assert exports[0] != exports[1], "the hash of a subject must depend on the folder's secret"


def test_a_reference_keeps_who_is_who_but_no_hash_of_a_name():
    log = read_log(b"predicted,subject\nhappy,Ann\nsad,\nsad,Bo\nhappy,Ann\n")
    stored = unpack_log(Announcement.of(MODEL, log).reference)
    assert stored.subject.tolist() == [1, 0, 3, 1]


def test_a_folder_of_another_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(BadInput, match="format 2"):
        StateFolder(Settings(state=tmp_path))
    assert (tmp_path / "format").read_text() == "2\n"


def test_a_journal_cut_at_any_byte_gives_the_whole_frames_before_it(tmp_path):
    (tmp_path := tmp_path / "journals").mkdir()
    writer = Journal(tmp_path, ledger_bytes=1 << 20)
    for number in range(3):
        writer.append(frames.LABELS, 1, 0.0, 0, b"binary", b"%d" % number)
    writer.close()
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for size in range(len(whole)):
        for rest in (b"", bytes(200)):  # a loss of power may leave zeros
            path.write_bytes(whole[:size] + rest)
            pieces = unread_slices(tmp_path.parent, {})
            read = [frame.text for piece in pieces for frame in piece.frames if frame.kind]
            assert read == [b"0", b"1", b"2"][: size // (len(whole) // 3)]


def test_a_short_write_loses_only_its_own_batch(local, monkeypatch):
    monkeypatch.setattr(journal, "RETRY_SECONDS", 0)
    worker, write = local.worker(), os.write
    predict(worker)
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda file, data: write(file, data[: len(data) // 2]))
        receipt = worker.record(MODEL, [InputContext()], sure_of("sad"))
    assert not receipt.recorded
    result = send(worker, *({"id": i, "label": "sad"} for i in (*receipt.ids, predict(worker))))
    assert (result.unknown, result.accepted) == (1, 1)
    assert local.scrape()("predictions_total") == 2


def test_without_a_monitor_the_backlog_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MIN_BACKLOG", 0)
    writer = Journal(tmp_path, ledger_bytes=1 << 20)
    with pytest.raises(OSError, match="waiting for the monitor") as refused:
        for _ in range(2000):
            writer.append(frames.EVENTS, 1, 0.0, 1, bytes(1000), b"")
    assert refused.value.errno == errno.EDQUOT
    assert 1 << 19 < journal.backlog_bytes(tmp_path) < 1 << 20


def test_a_backlog_of_many_segments_is_read_whole(open_cluster):
    cluster = open_cluster(ledger_bytes=4 << 20)
    worker = cluster.worker()
    cluster.settle()
    cluster.stop()
    ids = [id_ for _ in range(30) for id_ in predict_many(worker, sample(1000)[0])]
    send(worker, *({"id": id_, "label": "sad"} for id_ in ids[::100]))
    assert len(list(cluster.state.journals.iterdir())) > 3
    cluster.start()
    scrape = cluster.scrape()
    assert (scrape("predictions_total"), scrape("labels_total")) == (30_000, 300)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 1500)), max_size=12))
def test_the_key_index_agrees_with_a_dict(stretches):
    database, latest, address = connect(":memory:"), {}, 1
    keys = input_keys(map(str, range(5000)))
    for start, count in stretches:
        index = KeyIndex(database, Losses(database), ledger_bytes=1 << 19)
        some, addresses = keys[start : start + count], np.arange(address, address + count)
        index.add(some, addresses, now=1.0)
        latest |= dict(zip(some.tolist(), addresses.tolist(), strict=True))
        address += count
        assert index.find(keys).tolist() == [latest.get(key, 0) for key in keys.tolist()]


def test_an_id_is_honoured_only_as_it_was_minted():
    signer = IdSigner([b"one"])
    (id_,) = signer.mint(7, 1234.5, 99, 1)
    assert signer.verify(f" {id_.upper()}\n") == (7, 1234.5, 99)
    assert IdSigner([b"other", b"one"]).verify(id_)
    assert not IdSigner([b"other"]).verify(id_)
    for place, digit in enumerate(id_):
        assert not signer.verify(id_[:place] + ("1" if digit == "0" else "0") + id_[place + 1 :])


def test_the_stored_keys_are_those_of_format_1():
    stored = {
        "announced": 1.0,
        "borrowed": True,
        "era": 2.0,
        "last_prediction": 3.0,
        "last_row_time": 4.0,
        "last_served": 5.0,
        "servers": {"host:1": 6.0},
        "input_ids": True,
        "foreign_ids": False,
        "collapses": [[7.0, 8.0]],
    }
    assert (
        orjson.loads(Lifecycle.from_json(orjson.dumps(stored)).to_json()).items() >= stored.items()
    )
    stored = {
        "updated": 1.0,
        "expired_until": 2.0,
        "foreign_ids": True,
        "standby": False,
        "unsaved": {"writer": 3},
        "versions": [["faces", "1", ["a", "b"], {}]],
        "status": "{}",
        "series": [{"model": 4, "owner": "host:1", "overall": {}, "groups": {}, "states": []}],
    }
    written = orjson.loads(Snapshot.from_json(orjson.dumps(stored)).to_json())
    assert written | {"standby": False} == stored
