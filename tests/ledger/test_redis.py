"""What only replicas have to live through."""

import orjson
import pytest

from evenhand.core.errors import BadInput
from evenhand.core.schemas.reference import AdoptRequest
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger import redis_protocol
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.worker.recorder import Recorder
from harness.forwarder import Forwarder
from harness.redis_server import RedisServer
from harness.servers import free_port
from tests.ledger.cluster import Cluster, Scrape, predict, predict_many, sample, send, until


@pytest.fixture
def cluster(redis_server, open_cluster):
    return open_cluster(redis_server.url)


def own(replica, name):
    return Scrape([replica.metrics(groups=True).decode()])(name)


def reconnected(*replicas):
    until(lambda: all(own(one, "redis_up") and not own(one, "buffered_bytes") for one in replicas))


@pytest.mark.parametrize("lose_data", [False, True])
def test_replicas_buffer_through_an_outage(cluster, redis_server, lose_data):
    one, other = cluster.worker(), cluster.worker()
    ids = predict_many(one, sample(100)[0])
    cluster.settle()
    cluster.stop(crash=True)
    redis_server.kill(lose_data=lose_data)
    cluster.start()

    ids += predict_many(other, sample(100)[0])
    assert send(one, *({"id": id_, "label": "sad"} for id_ in ids)).accepted == 200
    until(lambda: not own(one, "redis_up"))
    assert own(one, "buffered_bytes") > 0

    redis_server.start()
    reconnected(one, other)
    scrape = cluster.scrape()
    assert scrape("predictions_total") == scrape("labels_total") == 200


def test_a_monitor_without_redis_shows_its_lag(cluster, redis_server, skip_ahead):
    cluster.worker()
    cluster.settle()
    redis_server.kill()
    skip_ahead(100)

    def lag():
        skip_ahead(1)
        return orjson.loads(cluster.front.status())["lag_seconds"]

    until(lambda: lag() > 150 and orjson.loads(cluster.front.status())["state"] != "stale")


def test_a_replica_that_began_without_redis_has_its_ids_honoured(cluster, redis_server):
    first = cluster.worker()
    cluster.settle()
    redis_server.kill()
    late = cluster.worker()
    id_ = predict(late)
    redis_server.start()
    reconnected(first, late)
    until(lambda: IdSigner(first._producer.keyring).verify(id_))
    assert send(first, {"id": id_, "label": "sad"}).accepted == 1
    assert cluster.scrape()("labels_total") == 1


def test_a_label_that_overtakes_its_prediction_waits_for_it(cluster, monkeypatch):
    slow, quick = cluster.worker(), cluster.worker()
    cluster.settle()
    with monkeypatch.context() as patch:
        patch.setattr(slow._producer, "_ship", lambda: 0)
        cluster.settle()
        assert send(quick, {"id": predict(slow), "label": "sad"}).accepted == 1
        assert cluster.scrape()("pending_labels") == 1
    scrape = cluster.scrape()
    assert (scrape("labels_total"), scrape("pending_labels")) == (1, 0)


def test_the_monitor_empties_a_full_redis(cluster, redis_server, monkeypatch):
    monkeypatch.setattr("evenhand.monitoring.daemon.loop.COMMIT_SECONDS", 0.1)
    replica = cluster.worker()
    cluster.settle()
    cluster.stop()
    predict_many(replica, sample(50_000)[0])
    reconnected(replica)

    def is_full():
        """Redis frees its buffers at moments of its own, so the limit follows what it uses."""
        memory = redis_server.client.info("memory")["used_memory"]
        redis_server.client.config_set("maxmemory", memory - 400_000)
        return not own(replica, "redis_up")

    is_full()
    predict(replica)
    until(is_full)
    cluster.start()
    reconnected(replica)
    assert cluster.scrape()("predictions_total") == 50_001


def test_acknowledged_entries_leave_the_stream(cluster, redis_server):
    replica = cluster.worker()
    predict_many(replica, sample(1000)[0])
    replica.adopt(AdoptRequest())  # commits at once
    left = redis_server.client.xrange(redis_protocol.STREAM)
    assert replica._prediction_journal._writer.encode() not in {
        fields[b"writer"] for _, fields in left
    }


def test_a_second_ledger_is_refused_however_long_the_first_is_silent(
    cluster, redis_server, tmp_path
):
    predict(cluster.worker())
    cluster.settle()
    cluster.stop()
    assert redis_server.client.ttl(redis_protocol.OWNER) == -1
    second = Settings(state=tmp_path / "second", redis_url=redis_server.url)
    with pytest.raises(BadInput, match="another monitor's ledger") as refused:
        Recorder(second, serving=False)
    cluster.start()
    assert cluster.scrape()("predictions_total") == 1

    cluster.stop()
    redis_server.client.delete(refused.value.message.split("'")[-2])
    Recorder(second, serving=False).close()


def test_after_a_failover_both_ends_find_the_new_primary(tmp_path, caplog):
    with (
        RedisServer(tmp_path / "old") as old,
        RedisServer(tmp_path / "new", "--replicaof", "127.0.0.1", str(old.port)) as new,
        Forwarder(old.port) as address,
        Cluster(tmp_path, f"redis://127.0.0.1:{address.port}") as cluster,
    ):
        old.client.config_set("repl-diskless-sync-delay", 0)
        first = predict(replica := cluster.worker())
        cluster.settle()
        until(lambda: old.client.info().get("slave0", {}).get("state") == "online")
        old.client.execute_command("FAILOVER")
        until(lambda: "read-only replica" in caplog.text)
        address.target = new.port
        ids = first, predict(replica)
        until(lambda: new.client.info()["connected_clients"] > 2)
        cluster.settle()
        send(replica, *({"id": id_, "label": "sad"} for id_ in ids))
        scrape = cluster.scrape()
        assert (scrape("predictions_total"), scrape("labels_total")) == (2, 2)


@pytest.mark.parametrize("serving", [True, False])
@pytest.mark.parametrize("database", ["", "/1"])
def test_redis_cluster_is_named(tmp_path, serving, database):
    options = "--cluster-enabled", "yes", "--cluster-port", str(free_port())
    with RedisServer(tmp_path / "redis", *options) as node:
        settings = Settings(state=tmp_path / "state", redis_url=node.url + database)
        with pytest.raises(BadInput, match="Redis Cluster is not supported"):
            Recorder(settings, serving=serving)


def test_a_monitor_that_lost_its_ledger_is_told_of_the_versions_again(cluster, skip_ahead):
    replica = cluster.worker()
    cluster.settle()
    cluster.stop()
    for file in cluster.state.path.glob("ledger.sqlite*"):
        file.unlink()
    cluster.start()
    skip_ahead(6)
    cluster.settle()
    until(lambda: cluster.status()["models"])
    predict(replica)
    assert cluster.scrape()("predictions_total") == 1


def test_another_format_in_redis_is_refused(redis_server, open_cluster):
    redis_server.client.set(redis_protocol.PREFIX + "format", 99)
    with pytest.raises(BadInput, match="format 99"):
        open_cluster(redis_server.url)
