"""A built bento under `bentoml serve`, on FER2013's test split."""

import io
import random
import subprocess
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
from PIL import Image

from harness.prometheus import prometheus
from harness.servers import BIN, environment, running, wait_for


def test_a_bento_counts_exactly_stays_silent_and_then_sees_a_collapse(data, tmp_path):
    with zipfile.ZipFile(data / "fer2013.zip") as archive:
        names = [name for name in archive.namelist() if "test/" in name and name.endswith(".jpg")]
        random.Random(0).shuffle(names)
        rows = [(archive.read(n), n.split("/")[-2], "abc"[i % 3]) for i, n in enumerate(names)]
    assert len(rows) == 3589
    build = [BIN / "evenhand", "build", "faces"]
    tag = subprocess.check_output(build, env=environment(tmp_path), text=True).strip()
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
