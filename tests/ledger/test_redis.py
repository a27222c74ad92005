"""What only replicas have to live through."""

import orjson
import pytest

from evenhand.core.errors import BadInput
from evenhand.core.schemas.reference import AdoptRequest
from evenhand.monitoring.ledger import redis_consumer
from evenhand.monitoring.ledger.ids import Signer
from tests.ledger.sites import Scrape, Site, predict, predict_many, sample, send, until


@pytest.fixture
def site(redis_server, open_site):
    return open_site(redis_server.url)


def own(replica, name):
    return Scrape([replica.metrics(groups=True).decode()])(name)


def reconnected(*replicas):
    until(lambda: all(own(one, "redis_up") and not own(one, "buffered_bytes") for one in replicas))


@pytest.mark.parametrize("lose_data", [False, True])
def test_replicas_buffer_through_an_outage(site, redis_server, lose_data):
    one, other = site.worker(), site.worker()
    ids = predict_many(one, sample(100)[0])
    site.settle()
    site.stop(crash=True)
    redis_server.kill(lose_data=lose_data)
    site.start()

    ids += predict_many(other, sample(100)[0])
    assert send(one, *({"id": id_, "label": "sad"} for id_ in ids)).accepted == 200
    until(lambda: not own(one, "redis_up"))
    assert own(one, "buffered_bytes") > 0

    redis_server.start()
    reconnected(one, other)
    scrape = site.scrape()
    assert scrape("predictions_total") == scrape("labels_total") == 200


def test_a_monitor_without_redis_shows_its_lag(site, redis_server, skip_ahead):
    site.worker()
    site.settle()
    redis_server.kill()
    skip_ahead(100)

    def lag():
        skip_ahead(1)
        return orjson.loads(site.front.status())["lag_seconds"]

    until(lambda: lag() > 150 and orjson.loads(site.front.status())["state"] != "stale")


def test_a_replica_that_began_without_redis_has_its_ids_honoured(site, redis_server):
    first = site.worker()
    site.settle()
    redis_server.kill()
    late = site.worker()
    id_ = predict(late)
    redis_server.start()
    reconnected(first, late)
    until(lambda: Signer(first._link.ring).verify(id_))
    assert send(first, {"id": id_, "label": "sad"}).accepted == 1
    assert site.scrape()("labels_total") == 1


def test_a_label_that_overtakes_its_prediction_waits_for_it(site, monkeypatch):
    slow, quick = site.worker(), site.worker()
    site.settle()
    with monkeypatch.context() as patch:
        patch.setattr(slow._link, "_ship", lambda: 0)
        site.settle()
        assert send(quick, {"id": predict(slow), "label": "sad"}).accepted == 1
        assert site.scrape()("pending_labels") == 1
    scrape = site.scrape()
    assert (scrape("labels_total"), scrape("pending_labels")) == (1, 0)


def test_the_monitor_empties_a_full_redis(site, redis_server, monkeypatch):
    monkeypatch.setattr("evenhand.monitoring.daemon.loop.COMMIT_SECONDS", 0.1)
    replica = site.worker()
    site.settle()
    site.stop()
    predict_many(replica, sample(50_000)[0])
    reconnected(replica)
    memory = redis_server.client.info("memory")["used_memory"]
    redis_server.client.config_set("maxmemory", memory - 400_000)
    predict(replica)
    until(lambda: not own(replica, "redis_up"))
    site.start()
    reconnected(replica)
    assert site.scrape()("predictions_total") == 50_001


def test_acknowledged_entries_leave_the_stream(site, redis_server):
    replica = site.worker()
    predict_many(replica, sample(1000)[0])
    replica.adopt(AdoptRequest())  # commits at once
    left = redis_server.client.xrange(redis_consumer.STREAM)
    assert replica._journal._writer.encode() not in {fields[b"writer"] for _, fields in left}


def test_a_second_monitor_stands_by_and_exports_nothing(site, redis_server, tmp_path):
    predict(site.worker())
    site.settle()
    with Site(tmp_path / "second", redis_server.url) as second:
        until(lambda: second.front._line.local_snapshot().standby)
        assert second.front.metrics(groups=True) == b""
        until(lambda: orjson.loads(second.front.status())["models"])
        assert site.scrape()("predictions_total") == 1


def test_a_monitor_that_lost_its_ledger_is_told_of_the_versions_again(site, skip_ahead):
    replica = site.worker()
    site.settle()
    site.stop()
    for file in site.state.path.glob("ledger.sqlite*"):
        file.unlink()
    site.start()
    skip_ahead(6)
    site.settle()
    until(lambda: site.status()["models"])
    predict(replica)
    assert site.scrape()("predictions_total") == 1


def test_another_format_in_redis_is_refused(redis_server, open_site):
    redis_server.client.set(redis_consumer.PREFIX + "format", 99)
    with pytest.raises(BadInput, match="format 99"):
        open_site(redis_server.url)
