"""One run of the demo, scraped by Prometheus: its story, and every dashboard's queries."""

import json
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass, replace
from string import Template

import httpx
import numpy as np
import pytest
from click.testing import CliRunner

from evenhand.cli.app import main
from evenhand.core.local_tokens import stored_tokens
from evenhand.demo.photos import read_photos
from evenhand.demo.scenes import Capture
from evenhand.demo.sources import Recording, engine_digest
from evenhand.monitoring.grafana.boards import FOLDER, documents
from evenhand.service.model import store
from harness.decisions import selections
from harness.logs import write_log
from harness.prometheus import Prometheus, prometheus
from harness.servers import BIN, environment, free_port, serve, wait_for

BOARDS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.glob("*.json"))}

OF_TWO_CLASSES = "Selection rate", "Impact ratio"


@dataclass
class Demo:
    url: str
    process: subprocess.Popen
    scraper: Prometheus
    narration: str
    started: float


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("demo"), free_port()
    url, said = f"http://127.0.0.1:{port}", folder / "narration"
    (folder / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    # Settings meant for a real server, which the demo's own must not take.
    variables = environment(
        folder, {"EVENHAND_TOKEN": "real", "PYTHONPATH": folder, "HOME": folder}
    )
    _, read_token = stored_tokens(folder / ".local/state/evenhand")
    command = [BIN / "evenhand", "demo", f"--port={port}", "--seconds=2", "--stay", "--json"]
    started = time.time()
    with (
        prometheus(folder, [url], speed=10, token=read_token) as scraper,
        said.open("wb") as output,
        subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=output) as process,
    ):
        try:
            wait_for(lambda: "Ctrl-C" in said.read_text() or process.poll() is not None, 300)
            assert process.poll() is None, said.read_text()
            yield Demo(url, process, scraper, said.read_text(), started)
        finally:
            process.terminate()
    assert not (folder / "state").exists()


def choices(board, scraper):
    """Each variable as Grafana would first fill it in: with all its values, or the first."""
    chosen = {"__rate_interval": "40s"}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            query = Template(variable["query"]).substitute(chosen)
            among, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
            values = scraper.get(f"label/{label}/values", **{"match[]": among})
            assert values, query
            every = variable.get("includeAll")
            chosen[variable["name"]] = f"({'|'.join(values)})" if every else values[0]
    return chosen


@pytest.mark.parametrize("name", BOARDS)
def test_every_query_of_a_dashboard_gives_numbers(demo, name):
    chosen = choices(BOARDS[name], demo.scraper)
    targets = [(panel, target) for panel in BOARDS[name]["panels"] for target in panel["targets"]]
    assert len(targets) >= 10
    barren = []
    for panel, target in targets:
        query = Template(target["expr"].replace(":regex}", "}")).substitute(chosen)
        if target.get("instant"):
            found = [each | {"values": [each["value"]]} for each in demo.scraper.query(query)]
        else:
            span = {"start": demo.started, "end": time.time(), "step": 1}
            found = demo.scraper.get("query_range", query=query, **span)["result"]
        values = {value for series in found for _, value in series["values"]}
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        named = all(legend <= series["metric"].keys() for series in found)
        if not (values and named) or values & {"NaN", "+Inf", "-Inf"}:
            barren.append((panel["title"], target["legendFormat"]))
    assert [each for each in barren if each[0] not in OF_TWO_CLASSES] == []


def test_the_panels_for_two_classes_give_numbers(tmp_path):
    write_log(
        log := selections(2000, np.random.default_rng(0), [0.3, 0.1]), file := tmp_path / "log"
    )
    options = "--reference", file, "--favourable", "yes"
    with (
        serve(tmp_path, command="monitor", options=options) as server,
        prometheus(tmp_path, [server.url], speed=10, token=server.token) as scraper,
    ):
        server.http.post("/events", content=file.read_bytes()).raise_for_status()
        wait_for(lambda: scraper.query('ALERTS{alertname="SelectionRateGap", group="a1"}'))
        chosen, found = choices(BOARDS["fairness"], scraper), {}
        for panel in BOARDS["fairness"]["panels"]:
            if panel["title"] in OF_TWO_CLASSES:
                query = Template(panel["targets"][0]["expr"]).substitute(chosen)
                values = {s["metric"]["group"]: float(s["value"][1]) for s in scraper.query(query)}
                found[panel["title"]] = values["a1"]
    rates = [log.predicted[log.groups["a"].codes == code].mean() for code in (0, 1)]
    assert found == pytest.approx({"Selection rate": rates[1], "Impact ratio": rates[1] / rates[0]})


def test_every_rule_runs_on_the_real_metrics(demo):
    rules = [rule for group in demo.scraper.get("rules")["groups"] for rule in group["rules"]]
    assert [rule for rule in rules if rule["health"] == "err"] == []
    assert demo.scraper.query("class:evenhand_predictions:ratio_rate1m")
    assert not demo.scraper.query('ALERTS{alertname=~"Evenhand.*", alertstate="pending"}')


def test_real_pictures_get_the_answers_that_were_recorded(demo, data):
    photos, recording = read_photos(data / "fer2013.zip"), Recording.load()
    assert photos.true_classes == recording.true_classes
    few = replace(photos, pixels=photos.pixels[::50], true_classes=photos.true_classes[::50])
    again = Recording.make(store.find("faces"), few).logs["sound"].predicted
    assert (again == recording.logs["sound"].predicted[::50]).mean() > 0.9  # CPUs round apart
    with httpx.Client(base_url=demo.url, timeout=60) as http:
        assert (
            len(set(photos.send(http, [Capture(face, "dock", "sound") for face in range(5)]))) == 5
        )


def test_each_scene_gives_the_verdict_that_it_narrates(demo):
    """It ends the demo, so it comes after the tests that need its server."""
    demo.process.send_signal(signal.SIGINT)
    result = json.loads(demo.process.stdout.read())
    assert demo.process.wait() == 0
    with pytest.raises(httpx.ConnectError):
        httpx.get(demo.url)

    def among(alerts):
        return {(alert["alert"], alert["group"]) for alert in alerts}

    healthy, happier, failing, gap, recovery = result["scenes"]
    assert result["recorded"]
    assert "recorded outputs" in " ".join(demo.narration.split())
    assert healthy["raised"] == []
    assert {alert["severity"] for alert in happier["raised"]} == {"info"}
    assert {alert["cause"] for alert in happier["alerts"]} == {"population"}
    assert ("PredictionCollapse", None) in among(failing["alerts"])
    gaps = {group for alert, group in among(gap["alerts"]) if alert == "GroupErrorGap"}
    assert gaps == {"dock"}
    assert "critical" not in {alert["severity"] for alert in gap["alerts"]}
    assert recovery["alerts"] == []
    assert demo.narration.count("This pages") == 1


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = CliRunner().invoke(main, ["demo", f"--port={taken.getsockname()[1]}"])
    assert refused.exit_code == 2
    assert "choose another with --port" in refused.stderr


def test_the_recording_is_of_the_bundled_model():
    assert Recording.load().engine == engine_digest(store.find("faces")), (
        "see evenhand/demo/photos.py"
    )


def test_the_committed_dashboards_are_the_generated_ones():
    committed = {file.name: file.read_text() for file in FOLDER.iterdir()}
    assert committed == documents(), "run python -m evenhand.monitoring.grafana"


@pytest.mark.parametrize("name", BOARDS)
def test_a_dashboard_has_its_variables_units_and_descriptions(name):
    variables = [variable["name"] for variable in BOARDS[name]["templating"]["list"]]
    assert variables[:3] == ["datasource", "job", "model"]
    for panel in BOARDS[name]["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
