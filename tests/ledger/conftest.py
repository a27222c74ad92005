import time
from contextlib import ExitStack

import pytest

from evenhand.monitoring.daemon import faults, loop, publisher
from evenhand.monitoring.ledger import clock, redis_producer
from evenhand.monitoring.worker import recorder
from harness.redis_server import RedisServer
from tests.ledger.cluster import Cluster


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(loop, "READ_SECONDS", 0.02)
    monkeypatch.setattr(publisher, "MIN_INTERVAL_SECONDS", 0.03)
    monkeypatch.setattr(publisher, "MAX_INTERVAL_SECONDS", 0.03)
    monkeypatch.setattr(redis_producer, "SHIP_SECONDS", 0.02)
    monkeypatch.setattr(redis_producer, "MIRROR_SECONDS", 0.03)
    monkeypatch.setattr(recorder, "HEARTBEAT_SECONDS", 0.2)


@pytest.fixture(autouse=True)
def no_isolated_fault(monkeypatch, caplog):
    """The monitor outlives an exception, so a test would not otherwise notice one."""
    monkeypatch.setattr(faults, "_logged", {})
    yield
    assert not faults._logged, [record.getMessage() for record in caplog.get_records("call")]


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the wall clock on by some seconds, which the ledger believes at once."""
    monkeypatch.setattr(clock.RetentionClock, "at_most", lambda _, wall: wall)
    real, offsets = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(offsets))
    return offsets.append


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def open_cluster(tmp_path):
    with ExitStack() as stack:
        yield lambda *url, **settings: stack.enter_context(Cluster(tmp_path, *url, **settings))


@pytest.fixture
def local(open_cluster):
    return open_cluster()


@pytest.fixture(params=["local", "redis"])
def cluster(request, tmp_path):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    with Cluster(tmp_path, url) as opened:
        yield opened
