"""How long a collapse takes to page and to resolve, in real time: about ten minutes.

Each scenario has a server, a Prometheus and an Alertmanager of its own, with the shipped rules and
timings. It sends FER2013's test faces to /predict, one a request, without subjects or labels.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from evenhand.core.local_tokens import stored_tokens
from evenhand.demo.photos import read_photos
from evenhand.demo.scenes import SCENES, SITES, sample_captures
from evenhand.service.model import store
from evenhand.service.model.artefact import Artefact
from harness.paths import DATA
from harness.prometheus import alertmanager, prometheus
from harness.servers import environment, free_port, serve

HEALTHY = SCENES[0]
PAGE_SECONDS, RESOLVE_SECONDS = 120, 300
BURST_SECONDS = 20


class Deployment:
    """A server with its own Prometheus and Alertmanager, and the traffic that it is sent."""

    def __init__(self, stack, folder, photos, rate):
        self.folder, self.photos, self.rate = folder, photos, rate
        self.random = np.random.default_rng(0)
        self.port = free_port()
        self.serving = stack.enter_context(ExitStack())
        self.alertmanager = stack.enter_context(alertmanager(folder))
        url = f"http://127.0.0.1:{self.port}"
        _, read_token = stored_tokens(folder / "state")
        stack.enter_context(prometheus(folder, [url], token=read_token, notify=self.alertmanager))
        self.collapsed_seconds = 0
        self.requests, self.seconds = 0, 0.0

    def release(self, model):
        """Stop the server, and start one of `model` on the same port and state folder."""
        self.serving.close()
        server = serve(self.folder, model=model, workers=1, port=self.port)
        self.server = self.serving.enter_context(server)

    def play(self, scene, seconds, *, until=lambda: False, picture=None):
        started = time.monotonic()
        for second in range(seconds):
            shots = sample_captures(
                scene, self.photos.true_classes, count=self.rate, random=self.random
            )
            for turn, (face, site, camera) in enumerate(shots):
                time.sleep(max(0, started + second + turn / self.rate - time.monotonic()))
                body = picture() if picture else self.photos.picture(face, camera)
                groups = {"X-Groups": f"site={site}"}
                self.server.http.post("/predict", content=body, headers=groups).raise_for_status()
            self.requests += self.rate
            self.collapsed_seconds += "PredictionCollapse" in self.server.alerts()
            if until():
                break
        self.seconds += time.monotonic() - started

    def wait_for_page(self, status, scene, *, since, limit):
        """The seconds from `since` to the webhook's call."""
        self.play(scene, limit + 60, until=lambda: self.alertmanager.sent("page", status))
        sent = self.alertmanager.sent("page", status)
        return sent[0]["time"] - since if sent else float("inf")

    def incident(self, scene, *, begin=lambda: None, end=lambda: None):
        self.play(HEALTHY, 60)
        began = time.monotonic()
        begin()
        paged = self.wait_for_page("firing", scene, since=began, limit=PAGE_SECONDS)
        self.play(scene, 70)  # past Alertmanager's next round, which could be a second page
        ended = time.monotonic()
        end()
        resolved = self.wait_for_page("resolved", HEALTHY, since=ended, limit=RESOLVE_SECONDS)
        self.play(HEALTHY, 210)  # past the rule that holds back a group's alert
        pages = len(self.alertmanager.sent("page"))
        met = pages == 1 and paged <= PAGE_SECONDS and resolved <= RESOLVE_SECONDS
        return met, f"{pages} page(s), after {paged:.0f} s; resolved after {resolved:.0f} s"


def recovery(deployment):
    deployment.release("faces")
    return deployment.incident(replace(HEALTHY, cameras=dict.fromkeys(SITES, "failing")))


def one_site(deployment):
    deployment.release("faces")
    return deployment.incident(replace(HEALTHY, cameras={"dock": "failing"}))


def rollback(deployment):
    """Times include the restarts. The bad version, and so its reference, favours two classes."""
    bundled = store.find("faces")
    favour = [3.0 * (name in ("happy", "neutral")) for name in bundled.manifest.classes]
    copy = shutil.copytree(bundled.folder, deployment.folder / "copy")
    good = _stored(copy, deployment.folder)
    logits = np.multiply(favour, bundled.manifest.calibration.temperature)
    _add_to_logits(Artefact.open(copy), logits)
    reference = bundled.reference()
    scores = reference.scores * np.exp(favour, dtype=np.float32)
    scores /= scores.sum(axis=1, keepdims=True)
    predicted = scores.argmax(axis=1).astype(np.int32)
    Artefact.open(copy).save_reference(replace(reference, scores=scores, predicted=predicted))
    bad = _stored(copy, deployment.folder)
    deployment.release(good)
    return deployment.incident(
        HEALTHY, begin=lambda: deployment.release(bad), end=lambda: deployment.release(good)
    )


def bursts(deployment):
    """Four of them, each of one face with a little noise, at different times between scrapes."""
    deployment.release("faces")
    deployment.play(HEALTHY, 60)
    longest = 0
    for pixels in deployment.random.choice(deployment.photos.pixels, 4):

        def frame(pixels=pixels):
            noisy = pixels.squeeze() + deployment.random.normal(0, 2, pixels.squeeze().shape)
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
            return file.getvalue()

        deployment.collapsed_seconds = 0
        deployment.play(HEALTHY, BURST_SECONDS, picture=frame)
        deployment.play(HEALTHY, 103)
        longest = max(longest, deployment.collapsed_seconds)
    pages = len(deployment.alertmanager.sent("page"))
    return not pages, f"{pages} page(s); the monitor's state was on for {longest} s at most"


SCENARIOS = {scenario.__name__: scenario for scenario in (recovery, one_site, rollback, bursts)}


def _add_to_logits(artefact, amounts):
    """Rewrite the last layer's bias in an int8 engine file, in place of a bad training."""
    engine = artefact.engine_file.read_bytes()
    interpreter = Interpreter(model_content=engine)
    (tensor,) = (
        each
        for each in interpreter.get_tensor_details()
        if each["dtype"] == np.int32 and list(each["shape"]) == [len(amounts)]
    )
    bias = interpreter.get_tensor(tensor["index"])
    moved = bias + (amounts / tensor["quantization_parameters"]["scales"]).astype(np.int32)
    assert engine.count(bias.tobytes()) == 1
    artefact.engine_file.write_bytes(engine.replace(bias.tobytes(), moved.tobytes()))


def _stored(artefact, home):
    """In a process of its own, since BentoML reads `BENTOML_HOME` only once."""
    save = "import sys, pathlib, evenhand.service.model.store as s\n"
    save += "print(s.save(pathlib.Path(sys.argv[1]), 'm'))"
    command = [sys.executable, "-c", save, artefact]
    return subprocess.check_output(command, env=environment(home), text=True).strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS, action="append")
    parser.add_argument("--rate", type=int, default=50, help="Requests a second.")
    options = parser.parse_args()
    photos = read_photos(DATA / "fer2013.zip")

    def run(name):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            deployment = Deployment(stack, Path(folder), photos, options.rate)
            met, outcome = SCENARIOS[name](deployment)
        tickets = [
            each["groupLabels"]["alertname"] for each in deployment.alertmanager.sent("ticket")
        ]
        rate = deployment.requests / deployment.seconds
        print(f"{name:9} {rate:.1f} requests/s: {outcome}; tickets: {tickets}", flush=True)
        return met

    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        sys.exit(not all(list(pool.map(run, options.only or SCENARIOS))))


if __name__ == "__main__":
    main()
