"""The Prometheus rules, checked by promtool and against the alerts, metrics and runbooks."""

import re

import pytest
import yaml

from evenhand.core.schemas.alerts import SEVERITIES
from evenhand.monitoring.grafana.boards import FOLDER
from evenhand.monitoring.prometheus.exposition import FAMILIES
from evenhand.service.http.request_metrics import RequestMetrics
from harness.paths import ROOT
from harness.prometheus import CONFIGURATION, promtool, rules, write

RULES = rules()
ALERTS = [rule for rule in RULES if "alert" in rule]
REGIONS = "east", "west"
CASES = sorted(CONFIGURATION.glob("tests/*.yml"))


def test_the_configurations_and_rules_are_valid():
    promtool("check", "config", "--lint-fatal", CONFIGURATION / "prometheus.yml")
    promtool("check", "config", "--syntax-only", ROOT / "deploy" / "prometheus.yml")


@pytest.mark.parametrize("cases", CASES, ids=lambda file: file.stem)
def test_the_rules_pass_their_promtool_cases(cases):
    promtool("test", "rules", cases)


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_two_deployments_each_get_every_alert_with_their_own_labels(file, tmp_path):
    """The same cases, as the Prometheus Operator labels them, and with a label that no rule names.

    The two have the same job and instances, so a rule that mixed them would change a figure.
    """

    def in_region(series, region):
        instance = re.search(r'instance="(\w+)"', series)[1]
        own = f'pod="{instance}",container="{instance}",node="{instance}"'
        return series.replace("{", f'{{namespace="shop",region="{region}",{own},', 1)

    def expected(alert, region):
        labels = alert["exp_labels"] | {"namespace": "shop", "region": region}
        labels["deployment_labels"] = f"namespace=shop;region={region};cluster=one;"
        if instance := labels.get("instance"):
            labels |= dict.fromkeys(("pod", "container", "node"), instance)
        return alert | {"exp_labels": labels}

    cases = yaml.load(file.read_text(), yaml.BaseLoader)  # to which `0x40` is no number
    cases["rule_files"] = [f"{CONFIGURATION}/rules/*.yml"]
    # It takes too long. tests/ops/test_rates.py gives its rule such labels.
    cases["tests"] = [case for case in cases["tests"] if not case["name"].startswith("Labels stop")]
    for case in cases["tests"]:
        case["external_labels"] = {"cluster": "one", "prometheus_replica": "0"}
        case["input_series"] = [
            each | {"series": in_region(each["series"], region)}
            for each in case["input_series"]
            for region in REGIONS
        ]
        for check in case["alert_rule_test"]:
            alerts = check["exp_alerts"]
            check["exp_alerts"] = [expected(each, region) for each in alerts for region in REGIONS]
    promtool("test", "rules", write(tmp_path / file.name, cases))


def test_the_monitors_alerts_have_rules_of_their_severity():
    ruled = {(rule["alert"], rule["labels"]["severity"]) for rule in ALERTS}
    assert {each for each in ruled if not each[0].startswith("Evenhand")} == set(SEVERITIES.items())


def test_every_alert_is_tested_silent_and_then_firing():
    covered = set()
    for file in CASES:
        for case in yaml.safe_load(file.read_text())["tests"]:
            silent = set()
            for check in case["alert_rule_test"]:
                if not check["exp_alerts"]:
                    silent.add(check["alertname"])
                elif check["alertname"] in silent:
                    covered.add(check["alertname"])
    assert covered == {rule["alert"] for rule in ALERTS}


def test_every_alert_has_its_runbook_and_every_runbook_its_alert():
    runbooks = re.findall(r"^### (\w+)$", (ROOT / "docs" / "runbooks.md").read_text(), re.MULTILINE)
    linked = {(rule["alert"], rule["annotations"]["runbook_url"]) for rule in ALERTS}
    assert linked == {(name, f"docs/runbooks.md#{name.lower()}") for name in runbooks}


def test_rules_dashboards_and_runbooks_name_only_metrics_that_are_exported():
    traffic = RequestMetrics("faces", "1")
    traffic.observe("/predict", 200, 0.1)
    exported = {f"evenhand_{family}" for family in FAMILIES}
    exported |= set(re.findall(r"^evenhand_\w+", traffic.exposition().decode(), re.MULTILINE))
    exported |= {rule["record"] for rule in RULES if "record" in rule}
    files = [*CONFIGURATION.glob("rules/*"), *FOLDER.iterdir(), ROOT / "docs" / "runbooks.md"]
    text = " ".join(file.read_text() for file in files)
    named = set(re.findall(r"(?:\w+:)?evenhand_\w+(?::\w+)?", text))
    assert len(named) > 30
    assert named <= exported
