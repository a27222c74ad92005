"""Damaged files and wrong clocks: no more is lost than must be, and nothing in silence."""

import os
import random
import shutil
import sqlite3
import threading
import time
import zlib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.settings import Settings
from evenhand.monitoring.daemon import faults
from evenhand.monitoring.daemon.opening import opened
from evenhand.monitoring.ledger import clock, frames, recovery
from evenhand.monitoring.ledger.checksums import corrected
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.upkeep.backup import back_up
from evenhand.monitoring.upkeep.check import check
from evenhand.monitoring.upkeep.erase import erase
from evenhand.monitoring.worker.context import InputContext
from tests.ledger.cluster import MODEL, exported, predict, predict_many, sample, send, until

DAY = 86_400


def record(worker, rows, *, batch=10, name="in"):
    scores, ids = sample(rows)[0], []
    for start in range(0, rows, batch):
        contexts = [InputContext(input_id=f"{name}{n}") for n in range(start, start + batch)]
        ids += worker.record(MODEL, contexts, scores[start : start + batch]).ids
    return ids


def labels(ids):
    return [{"id": id_, "label": "sad"} for id_ in ids]


def flipped(data, bit):
    return (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")


def overwrite(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


def journal_of(cluster, worker):
    writer = worker._prediction_journal._writer
    (path,) = cluster.folder.rglob(f"{writer}-*.journal")
    return path


@given(st.binary(min_size=1, max_size=3000), st.data())
def test_a_checksum_locates_one_flipped_bit(data, draw):
    bit = draw.draw(st.integers(0, 8 * len(data) - 1))
    assert corrected(flipped(data, bit), zlib.crc32(data)) == data
    assert corrected(flipped(flipped(data, bit), bit ^ 1), zlib.crc32(data)) is None


def test_no_flipped_bit_costs_a_journal_anything():
    parts = [frames.encode(1, 7, 1.8e9, 5 + n, 1, b"scores", b"[%d]" % n) for n in range(3)]
    whole = b"".join(parts)
    for bit in range(8 * len(whole)):
        assert frames.decode_all(flipped(whole, bit)) == frames.decode(whole)[0]


@pytest.mark.parametrize("seed", range(3))
def test_damage_to_a_journal_costs_only_its_frames_and_is_counted(cluster, seed, caplog):
    worker, draw = cluster.worker(), random.Random(seed)
    cluster.settle()
    cluster.stop()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker._producer, "_ship", lambda: False, raising=False)
        predict(worker)
        before = (path := journal_of(cluster, worker)).stat().st_size
        record(worker, 1000)
        size = path.stat().st_size
        for _ in range(3):
            overwrite(
                path, draw.randrange(before, size - 1000), draw.randbytes(draw.randint(2, 600))
            )
        assert not check(path.parents[1]).passed
    cluster.start()
    scrape = cluster.scrape()
    lost = scrape("ledger_losses_total", reason="damaged_journal")
    assert 10 <= lost <= 90
    assert scrape("predictions_total") + lost == 1001
    assert "is damaged or cut" in caplog.text


def test_a_damaged_chunk_or_label_costs_only_itself(local):
    worker = local.worker()
    ids = record(worker, 1000, batch=1000)
    send(worker, *labels(ids[:100]))
    local.settle()
    local.stop()
    assert check(local.state.path).passed
    with closing(sqlite3.connect(local.state.database)) as database, database:
        update = "UPDATE chunks SET numbers = ? WHERE id = ?"
        chunks = database.execute("SELECT numbers FROM chunks").fetchall()
        database.execute(update, (flipped(chunks[2][0], 777), 3))
        database.execute(update, (chunks[3][0][::-1], 4))
        database.execute("UPDATE labels SET label = 'sat' WHERE id = 5")
    assert len(check(local.state.path).ledgers[0].problems) == 3
    local.start()
    assert len(exported(worker)) == 99
    send(worker, *labels(ids[100:]))
    scrape = local.scrape()
    assert scrape("ledger_losses_total", reason="damaged_ledger") == 128 + 1
    assert scrape("labels_total") == 1000 - 128


@pytest.mark.parametrize("page", [0, 0.2, 0.5, 0.8])
def test_a_ledger_with_a_ruined_page_is_rebuilt(local, page, caplog):
    worker = local.worker()
    send(worker, *labels(record(worker, 5000, batch=1000)))
    local.settle()
    local.stop()
    path = local.state.database
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT pageno FROM dbstat WHERE name = 'labels' AND pagetype = 'leaf'"
        leaves = [number for (number,) in database.execute(query)]
    number = leaves[int(page * len(leaves))] if page else 1
    overwrite(path, 4096 * (number - 1), random.Random(0).randbytes(4096))
    assert not check(path.parent).passed
    if page:
        with pytest.raises(sqlite3.DatabaseError), opened(local.settings, server="") as loop:
            loop.handle(b'["export", 0]')
    with opened(local.settings, server="") as loop:
        held = loop._store.chunks.count + loop._store.labels.count
        lost = loop._store.losses.counts["damaged_ledger"]
    assert held + lost == 10_000
    assert 0 < lost < 100 or not page
    assert "has been rebuilt" in caplog.text
    assert check(path.parent).passed
    local.start()


def test_a_ledger_that_was_put_back_to_an_older_copy_says_what_it_lacks(open_cluster, tmp_path):
    cluster = open_cluster()
    kept = record(worker := cluster.worker(), 100)
    cluster.restart()
    cluster.stop()
    shutil.copy(cluster.state.database, tmp_path / "older")
    cluster.start()
    gone = record(worker, 50, name="later")
    cluster.settle()
    cluster.retire(worker)
    cluster.stop()
    shutil.copy(tmp_path / "older", cluster.state.database)
    assert not check(cluster.state.path).passed
    cluster.start()
    time.sleep(0.01)
    result = send(cluster.worker(), *labels(kept + gone))
    assert (result.accepted, result.expired) == (100, 50)
    scrape = cluster.scrape()
    assert scrape("labels_total") == 100
    assert scrape("ledger_losses_total", reason="damaged_ledger") == 50
    assert scrape("ledger_losses_total", reason="missing_prediction") == 50


@pytest.mark.parametrize("name", ["secret", "secret.copy"])
@pytest.mark.parametrize("content", [None, b"", bytes(32), bytes(36)])
def test_either_file_of_the_secret_mends_the_other(tmp_path, name, content):
    settings = Settings(state=tmp_path)
    secret = StateFolder(settings).secret
    whole = (file := tmp_path / name).read_bytes()
    file.unlink() if content is None else file.write_bytes(content)
    assert StateFolder(settings).secret == secret
    assert file.read_bytes() == whole


def test_an_empty_secret_is_never_used(tmp_path):
    (tmp_path / "secret").touch()
    with pytest.raises(BadInput, match="secret is damaged"):
        StateFolder(Settings(state=tmp_path))


@pytest.mark.parametrize("days", [100, -100])
@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_that_is_wrong_for_a_moment_costs_nothing(local, monkeypatch, days, restart):
    worker, real = local.worker(), time.time
    ids = record(worker, 300)
    send(worker, *labels(ids[:200]))
    local.settle()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + days * DAY)
        ids += predict_many(worker, sample(10)[0])
        worker._producer.call(b'["commit", null]', seconds=60)
        if restart:
            local.restart()
        worker._producer.call(b'["commit", null]', seconds=60)
    until(lambda: not worker._client.snapshot().stale)
    ids += predict_many(worker, sample(100, 1)[0])
    worker._producer.call(b'["commit", null]', seconds=60)
    assert len(exported(worker)) == 200
    assert send(worker, *labels(ids[200:300])).accepted == 100
    scrape = local.scrape()
    assert scrape("watched_rows_total") == (100 if restart and days > 0 else 400)
    assert scrape("last_prediction_timestamp_seconds") < time.time()
    assert scrape("labels_total") == 300
    assert not faults._logged


def test_a_clock_that_stays_ahead_is_believed_within_two_periods(monkeypatch):
    now = {"wall": 1.8e9, "steady": 0.0}
    monkeypatch.setattr(clock.time, "time", lambda: now["wall"])
    monkeypatch.setattr(clock.time, "monotonic", lambda: now["steady"])
    retention, lag = clock.RetentionClock({}), []
    for hour in range(60):
        now["wall"] += 3600 + (hour == 5) * 100 * DAY
        now["steady"] += 3600
        retention.tick(now["wall"])
        retention = clock.RetentionClock(retention.marks())
        lag.append(now["wall"] - retention.at_most(now["wall"]))
    assert lag[4] == 0
    assert min(lag[5:29]) > 99 * DAY
    assert lag[53] == 0


def test_a_damaged_index_is_found_and_built_again(local):
    worker = local.worker()
    send(worker, *labels(record(worker, 300)))
    local.settle()
    local.stop()
    with closing(sqlite3.connect(path := local.state.database)) as database:
        query = "SELECT pageno FROM dbstat WHERE name = 'labels_by_input' AND pagetype = 'leaf'"
        start = 4096 * (database.execute(query).fetchone()[0] - 1)
    overwrite(path, path.read_bytes().index(b"sample", start) - 1, b"~")
    with pytest.raises(sqlite3.DatabaseError), opened(local.settings, server="") as loop:
        loop.run(threading.Event())
    local.start()
    assert len(exported(worker)) == 300


def test_a_slow_clock_has_no_journal_read_twice(local, monkeypatch):
    worker, real = local.worker(), time.time
    record(worker, 100)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() - 100 * DAY)
        predict(worker)
        worker._producer.call(b'["commit", null]', seconds=60)
    for _ in range(2):
        worker._producer.call(b'["commit", null]', seconds=60)
    assert local.scrape()("predictions_total") == 101


def test_a_rebuild_that_cannot_be_written_keeps_the_old_ledger(local, monkeypatch):
    send(worker := local.worker(), *labels(record(worker, 2000, batch=1000)))
    local.settle()
    local.stop()
    before, connect = local.state.database.read_bytes(), recovery.connect

    def small(path):
        (database := connect(path)).execute("PRAGMA max_page_count = 40")
        return database

    monkeypatch.setattr(recovery, "connect", small)
    with pytest.raises(sqlite3.OperationalError, match="full"):
        recovery.rebuild(local.state.database)
    assert local.state.database.read_bytes() == before
    local.start()


def test_the_write_that_a_kill_cut_off_is_no_loss(cluster):
    worker = cluster.worker()
    predict(worker)
    cluster.settle()
    half = frames.encode(frames.PREDICTIONS, MODEL.key, time.time(), 1, 1, bytes(9000), b"")[:8192]
    name = journal_of(cluster, worker).with_name(f"killed-{0:016x}.journal")
    (draft := cluster.folder / "draft").write_bytes(half)
    draft.replace(name)
    worker._producer.call(b'["commit", null]', seconds=60)
    until(lambda: worker._producer.call(b'["commit", null]', seconds=60) and not name.exists())
    assert cluster.scrape()("ledger_losses_total") == 0


@pytest.mark.parametrize("at", [0, 16, 18, 21, 44])
def test_a_damaged_header_costs_nothing_and_a_cut_backup_is_counted(local, tmp_path, at):
    send(worker := local.worker(), *labels(record(worker, 1000)))
    local.settle()
    local.stop()
    back_up(local.state.path, copy := tmp_path / "copy", local.settings)
    overwrite(local.state.database, at, b"\x77" * 4)
    os.truncate(copy / "ledger.sqlite", (copy / "ledger.sqlite").stat().st_size - 20_000)
    for state in (local.state.path, copy):
        with opened(Settings(state=state), server="") as loop:
            held = loop._store.chunks.count + loop._store.labels.count
            assert held + loop._store.losses.counts["damaged_ledger"] == 2000
            assert held == 2000 or state == copy
    with pytest.raises(BadInput, match="move it away"):
        erase(copy, local.settings, subjects=["a"], input_ids=[])
    local.start()
