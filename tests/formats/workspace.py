"""Puts the same questions to any release's `evenhand`, through its command line and its server.

A question is plain JSON, so it is stored beside the answer that the release gave.
"""

import json
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from harness.servers import environment, running, wait_for

RELEASES = Path(__file__).with_name("releases")
FILES, ANSWERS = "files.tar.xz", "answers.json"

NEVER_EXPIRE = {"EVENHAND_LEDGER_DAYS": 365_000, "EVENHAND_FEEDBACK_DAYS": 365_000}
STORED_GAUGES = ("_ratio", "_pending_labels")
"""Endings of the gauges that follow from the state folder alone, and not from the clock."""


@dataclass
class Workspace:
    """One `evenhand` program, with a folder that holds its model store, state folder and data."""

    program: Path
    folder: Path
    env: dict = field(default_factory=dict)

    @classmethod
    def unpack(cls, program, release, folder):
        with tarfile.open(release / FILES) as archive:
            archive.extractall(folder)
        return cls(program, folder)

    def run(self, *arguments, status=0):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=environment(self.folder, self.env | {"XDG_CACHE_HOME": self.folder / "cache"}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def report(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def serve(self, model, *, state="state"):
        env = self.env | NEVER_EXPIRE | {"EVENHAND_STATE": self.folder / state}
        return running([self.program, "serve", model, "--workers", 1], self.folder, env=env)

    def predict(self, server, file, headers=None):
        body = (self.folder / file).read_bytes()
        return server.http.post("/predict", content=body, headers=headers).raise_for_status().json()

    def model_answers(self, model, files):
        """What a stored model says of itself, of its reference and of each file."""
        with self.serve(model, state=f"state of {model}") as server:
            predictions = {file: self.predict(server, file) for file in files}
            for prediction in predictions.values():
                del prediction["id"]
            return {
                "model": server.http.get("/model").json(),
                "reference": catch_up(server),
                "predictions": predictions,
            }

    def ask(self, server, question):
        """Send the question's request, if it has one, and read back what it asks to see."""
        answer = {}
        match question:
            case {"post": route, "body": body}:
                answer["reply"] = server.http.post(route, json=body).raise_for_status().json()
            case {"predict": file, "headers": headers}:
                answer["reply"] = {"label": self.predict(server, file, headers)["label"]}
            case {"command": arguments}:
                answer["reply"] = self.report(*arguments, "--url", server.url)
        answer["reference"] = catch_up(server)
        metrics = stored_metrics(server)
        answer["counters"] = {k: v for k, v in metrics.items() if "_ratio{" not in k}
        if "statistics" in question["see"]:
            answer["ratios"] = {k: v for k, v in metrics.items() if "_ratio{" in k}
            answer["status"] = server.http.get("/status").json()
        if "export" in question["see"]:
            self.run("feedback", "export", "export.csv", "--url", server.url)
            answer["export"] = (self.folder / "export.csv").read_text().splitlines()
        return answer


def catch_up(server):
    """Wait until /status and /metrics show all that was sent, and return /reference.

    The monitor reads its journals to the end before it answers /reference, so the next
    snapshot that it publishes is complete.
    """

    def references():
        reply = server.http.get("/reference")
        return reply.is_success and reply.json()

    def updated():
        return server.http.get("/status").json()["updated"]

    found, before = wait_for(references), updated()
    wait_for(lambda: updated() != before)
    return found


def stored_metrics(server):
    """The counters and ratios that are not zero, by series."""
    series = {}
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        if family.type == "counter" or family.name.endswith(STORED_GAUGES):
            for name, labels, value, *_ in family.samples:
                if value and name.startswith("evenhand_"):
                    pairs = ",".join(f"{key}={labels[key]}" for key in sorted(labels))
                    series[f"{name}{{{pairs}}}"] = value
    return series
