"""A built bento under `bentoml serve`, from predictions and labels to an alert in Prometheus."""

import io
import random
import subprocess
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image

from harness.datasets import CLASSES, picture, write
from harness.prometheus import prometheus
from harness.servers import BIN, environment, running, wait_for


def evenhand(folder, *arguments):
    command = [BIN / "evenhand", *arguments]
    return subprocess.check_output(command, env=environment(folder), text=True).strip()


@pytest.fixture
def fer2013(data):
    """The bundled model, and the files and labels of FER2013's test split."""
    with zipfile.ZipFile(data / "fer2013.zip") as archive:
        names = [name for name in archive.namelist() if "test/" in name and name.endswith(".jpg")]
        assert len(names) == 3589
        random.Random(0).shuffle(names)
        return "faces", [(archive.read(name), name.split("/")[-2]) for name in names]


@pytest.fixture
def stripes(tmp_path):
    """A model trained here on made-up pictures, and more such pictures with their labels.

    One label in ten is wrong, so that the model has errors to count.
    """
    items = [(picture(n, n), CLASSES[(n + (n % 10 == 0)) % 3]) for n in range(3000)]
    files = {f"{label}/{n}.png": file for n, (file, label) in enumerate(items[:1500])}
    data = write(tmp_path / "stripes", files)
    evenhand(tmp_path, "train", data, "--name=stripes", "--net=fc", "--epochs=10")
    return "stripes", items[1500:]


@pytest.mark.parametrize("source", ["stripes", "fer2013"])
def test_a_bento_counts_exactly_stays_silent_and_then_sees_a_collapse(source, request, tmp_path):
    model, items = request.getfixturevalue(source)
    sites = random.Random(0).choices("abc", k=len(items))
    rows = [(*item, site) for item, site in zip(items, sites, strict=True)]
    tag = evenhand(tmp_path, "build", model)
    env = {"EVENHAND_WORKERS": 2, "EVENHAND_TOKEN": "secret"}

    with running([BIN / "bentoml", "serve", tag], tmp_path, env=env) as server:

        def predict(row):
            headers = {"X-Groups": f"site={row[2]}", "Connection": "close"}
            return server.http.post("/predict", content=row[0], headers=headers).json()

        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(predict, rows))
        labels = [{"id": a["id"], "label": row[1]} for a, row in zip(answers, rows, strict=True)]
        assert httpx.post(f"{server.url}/feedback", json=labels).status_code == 401
        assert server.http.post("/feedback", json=labels).json()["accepted"] == len(rows)
        wait_for(lambda: server.total("evenhand_labels_total") == len(rows))

        seen = [(a["label"], row[1], row[2]) for a, row in zip(answers, rows, strict=True)]
        errors = [(true, site) for said, true, site in seen if said != true]
        assert 1 - len(errors) / len(rows) >= 0.70
        assert {said for said, _, _ in seen} == {true for _, true, _ in seen}
        for metric, sent in {
            "predictions": [(said, site) for said, _, site in seen],
            "labels": [(true, site) for _, true, site in seen],
            "errors": errors,
        }.items():
            for name, count in Counter(name for name, _ in sent).items():
                assert server.total(f"evenhand_{metric}_total", class_=name) == count
            for (name, site), count in Counter(sent).items():
                by_group = f"evenhand_group_{metric}_total"
                assert server.total(by_group, attribute="site", group=site, class_=name) == count
        requests = "evenhand_http_request_duration_seconds_count"
        assert server.total(requests, route="/predict", status="200") == len(rows)
        assert len(server.workers()) == 2
        assert server.alerts() == set()

        Image.new("L", (48, 48)).save(black := io.BytesIO(), "JPEG")
        with prometheus(tmp_path, [server.url], token="secret", speed=20) as scraper:
            for _ in range(500):
                server.http.post("/predict", content=black.getvalue())
            wait_for(lambda: "PredictionCollapse" in server.alerts())
            firing = wait_for(
                lambda: scraper.query('ALERTS{alertstate="firing",severity="critical"}')
            )
    assert {alert["metric"]["alertname"] for alert in firing} == {"PredictionCollapse"}
