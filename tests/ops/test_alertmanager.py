"""Routing and inhibition in a real Alertmanager, on the shipped configuration."""

import pytest

from evenhand.core.schemas.alerts import SEVERITIES
from harness.prometheus import alertmanager, read
from harness.servers import wait_for

CAUSED = [name for name in SEVERITIES if name not in ("PredictionCollapse", "MonitoringIncomplete")]
DOCK = {"attribute": "site", "group": "dock"}
LOBBY = {"attribute": "site", "group": "lobby"}


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    with alertmanager(tmp_path_factory.mktemp("alertmanager"), speed=60) as router:
        yield router


@pytest.fixture
def raise_alerts(router, request):
    """Raises alerts under this test's own job, and gives a function that lists the uninhibited."""
    job = request.node.name

    def send(*alerts):
        common = {"job": job, "model": "faces", "version": "1"}
        labels = [
            common | {"alertname": name, "severity": SEVERITIES.get(name, "warning")} | more
            for name, more in alerts
        ]
        router.http.post(
            "/api/v2/alerts", json=[{"labels": each} for each in labels]
        ).raise_for_status()

        def uninhibited():
            query = {"filter": f'job="{job}"', "inhibited": False}
            listed = [
                each["labels"] for each in router.http.get("/api/v2/alerts", params=query).json()
            ]
            return [alert for alert, each in zip(alerts, labels, strict=True) if each in listed]

        return uninhibited

    return send


def test_a_collapse_inhibits_all_that_it_causes_but_not_another_version(raise_alerts):
    kept = [("PredictionCollapse", {}), ("ModelDegraded", {"version": "2"}), ("EvenhandSlow", {})]
    caused = [(name, where) for name in CAUSED for where in ({}, DOCK)]
    uninhibited = raise_alerts(*kept, ("PredictionCollapse", DOCK), *caused)
    wait_for(lambda: uninhibited() == kept)


def test_a_collapse_in_one_group_leaves_other_groups_uninhibited(raise_alerts):
    kept = [("PredictionCollapse", DOCK), ("GroupErrorGap", LOBBY)]
    uninhibited = raise_alerts(*kept, ("GroupErrorGap", DOCK), ("AccuracyDropped", {}))
    wait_for(lambda: uninhibited() == kept)


@pytest.mark.parametrize("where", [{}, DOCK], ids=["overall", "group"])
def test_a_collapse_does_not_hide_what_is_not_watched(raise_alerts, where):
    incomplete = [("MonitoringIncomplete", {}), ("MonitoringIncomplete", DOCK)]
    kept = [("PredictionCollapse", where), *incomplete]
    uninhibited = raise_alerts(*kept, ("GroupDrift", DOCK), ("OutputDrift", {}))
    wait_for(lambda: uninhibited() == kept)


def test_a_dead_monitor_explains_counters_that_stand_still(raise_alerts):
    kept = [("EvenhandMonitorDown", {}), ("EvenhandNotRecording", {})]
    uninhibited = raise_alerts(*kept, ("EvenhandTrafficStopped", {}), ("EvenhandLabelsStopped", {}))
    wait_for(lambda: uninhibited() == kept)


@pytest.mark.parametrize(
    ("cause", "effects"),
    [
        ("EvenhandMonitorStalled", ["EvenhandRedisUnreachable", "EvenhandMonitorLagging"]),
        ("EvenhandMonitorDown", ["EvenhandMonitorStalled"]),
        ("EvenhandUnavailable", ["EvenhandSheddingLoad", "EvenhandTrafficStopped"]),
    ],
)
def test_a_page_takes_the_place_of_the_alerts_that_it_explains(raise_alerts, cause, effects):
    uninhibited = raise_alerts((cause, {}), *((name, {}) for name in effects))
    wait_for(lambda: uninhibited() == [(cause, {})])


@pytest.mark.parametrize("label", ["namespace", "cluster", "deployment_labels"])
def test_one_deployment_neither_inhibits_another_nor_shares_its_notification(
    router, raise_alerts, request, label
):
    staging, production = {label: "staging"}, {label: "production"}
    kept = [
        ("EvenhandDown", staging),
        ("EvenhandUnavailable", staging),
        ("PredictionCollapse", staging),
        ("EvenhandMonitorDown", production),
        ("EvenhandRedisUnreachable", production),
        ("EvenhandSheddingLoad", production),
        ("PredictionCollapse", production | DOCK),
    ]
    inhibited = ("EvenhandMonitorStalled", staging), ("ModelDegraded", staging)
    uninhibited = raise_alerts(*kept, *inhibited)
    wait_for(lambda: uninhibited() == kept)

    def paged():
        groups = [each["groupLabels"] for each in router.sent("page")]
        return {each[label] for each in groups if each["job"] == request.node.name}

    wait_for(lambda: paged() == {"staging", "production"})


def test_every_inhibition_stays_within_one_deployment():
    for rule in read("alertmanager.yml")["inhibit_rules"]:
        assert {"job", "cluster", "namespace", "deployment_labels"} <= set(rule["equal"]), rule


def test_severity_picks_the_receiver_and_groups_share_a_notification(router, raise_alerts, request):
    raise_alerts(
        ("PredictionCollapse", {"version": "2"}),
        ("GroupErrorGap", DOCK),
        ("GroupErrorGap", LOBBY),
        ("ClassMixDrift", {}),
    )

    def notified():
        return {
            (each["receiver"], each["groupLabels"]["alertname"], len(each["alerts"]))
            for each in router.notifications
            if each["groupLabels"]["job"] == request.node.name
        }

    wanted = {
        ("page", "PredictionCollapse", 1),
        ("ticket", "GroupErrorGap", 2),
        ("nobody", "ClassMixDrift", 1),
    }
    wait_for(lambda: notified() == wanted)
