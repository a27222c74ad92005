import pytest

from evenhand.core.schemas.alerts import SEVERITIES
from harness.prometheus import alertmanager
from harness.servers import wait_for

LESSER = [name for name in SEVERITIES if name != "PredictionCollapse"]
DOCK = {"attribute": "site", "group": "dock"}
LOBBY = {"attribute": "site", "group": "lobby"}


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    with alertmanager(tmp_path_factory.mktemp("alertmanager"), speed=60) as router:
        yield router


@pytest.fixture
def heard(router, request):
    """Raise alerts under a job of this test's own, and give those that are not inhibited."""
    job = request.node.name

    def raise_(*alerts):
        common = {"job": job, "model": "faces", "version": "1"}
        labels = [
            common | {"alertname": name, "severity": SEVERITIES.get(name, "warning")} | more
            for name, more in alerts
        ]
        router.http.post(
            "/api/v2/alerts", json=[{"labels": each} for each in labels]
        ).raise_for_status()

        def audible():
            query = {"filter": f'job="{job}"', "inhibited": False}
            listed = [
                each["labels"] for each in router.http.get("/api/v2/alerts", params=query).json()
            ]
            return [alert for alert, each in zip(alerts, labels, strict=True) if each in listed]

        return audible

    return raise_


def test_a_collapse_silences_all_that_it_causes_but_not_another_version(heard):
    kept = [("PredictionCollapse", {}), ("ModelDegraded", {"version": "2"}), ("EvenhandSlow", {})]
    caused = [(name, where) for name in LESSER for where in ({}, DOCK)]
    audible = heard(*kept, ("PredictionCollapse", DOCK), *caused)
    wait_for(lambda: audible() == kept)


def test_a_collapse_in_one_group_leaves_other_groups_audible(heard):
    kept = [("PredictionCollapse", DOCK), ("GroupErrorGap", LOBBY)]
    audible = heard(*kept, ("GroupErrorGap", DOCK), ("AccuracyDropped", {}))
    wait_for(lambda: audible() == kept)


def test_a_dead_monitor_explains_counters_that_stand_still(heard):
    kept = [("EvenhandMonitorDown", {}), ("EvenhandNotRecording", {})]
    audible = heard(*kept, ("EvenhandTrafficStopped", {}), ("EvenhandLabelsStopped", {}))
    wait_for(lambda: audible() == kept)


def test_severity_picks_the_receiver_and_groups_share_a_notification(router, heard, request):
    heard(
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
