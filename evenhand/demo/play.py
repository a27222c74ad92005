"""Runs the demo: sends each scene's traffic at a steady rate, and watches the server's status."""

import time
from collections.abc import Callable

import httpx
import numpy as np
from pydantic import BaseModel, Field

from evenhand.core.schemas.status import Status, VersionAlert
from evenhand.demo.narration import Narrator
from evenhand.demo.scenes import SCENES, Scene, sample_captures
from evenhand.demo.server import temporary_server
from evenhand.demo.sources import Photos, Recording

STEP_SECONDS = 0.25
FACES_A_STEP = 150
MAX_OVERRUN_SECONDS = 30


class SceneResult(BaseModel):
    """The alerts that one scene caused."""

    title: str
    predictions: int
    raised: list[VersionAlert] = Field(description="The alerts that turned on during the scene.")
    alerts: list[VersionAlert] = Field(description="Those that were on at its end.")


class DemoResult(BaseModel):
    """The outcome of the demo, which `--json` prints."""

    recorded: bool = Field(description="Whether recorded outputs stood in for pictures.")
    scenes: list[SceneResult]

    def __str__(self) -> str:
        predictions = sum(scene.predictions for scene in self.scenes)
        return f"\nThat was {predictions:,} predictions. For pictures of your own: evenhand serve"


def run_demo(
    photos: Photos | None,
    *,
    port: int | None,
    seconds: float,
    stay: bool,
    say: Callable[[str], None],
) -> DemoResult:
    """Each scene lasts at least `seconds`. With `stay`, the server runs on until interrupted."""
    source = photos or Recording.load()
    narrator = Narrator(say)
    narrator.tell(f"Starting a server of the bundled face model, with its monitor. {source}")
    with temporary_server(port) as http:
        token = http.headers["Authorization"].removeprefix("Bearer ")
        narrator.tell(f"Watch it at {http.base_url}/#token={token}")
        player = ScenePlayer(http, source, narrator)
        scenes = [player.play(scene, seconds=seconds) for scene in SCENES]
        if stay:
            say("\nThe server stays, with healthy traffic, until you press Ctrl-C.")
            player.idle()
    return DemoResult(recorded=photos is None, scenes=scenes)


class ScenePlayer:
    """Sends a scene's predictions and labels to the server, a step at a time."""

    def __init__(self, http: httpx.Client, source: Photos | Recording, narrator: Narrator) -> None:
        self._http = http
        self._source = source
        self._narrator = narrator
        self._random = np.random.default_rng(0)

    def play(self, scene: Scene, *, seconds: float) -> SceneResult:
        self._narrator.introduce(scene)
        started = time.monotonic()
        raised: list[VersionAlert] = []
        # Steps are counted, not timed, so a slow machine sends the same traffic more slowly.
        for step in range(1, round((seconds + MAX_OVERRUN_SECONDS) / STEP_SECONDS) + 1):
            status = self._step(scene)
            raised += self._narrator.report_changes(status, seconds=time.monotonic() - started)
            if step * STEP_SECONDS >= seconds and _is_as_expected(scene, status):
                break
        self._narrator.summarise(scene, status)
        return SceneResult(
            title=scene.title, predictions=step * FACES_A_STEP, raised=raised, alerts=status.alerts
        )

    def idle(self) -> None:
        started = time.monotonic()
        try:
            while True:
                self._narrator.report_changes(
                    self._step(SCENES[0]), seconds=time.monotonic() - started
                )
        except KeyboardInterrupt:
            return

    def _step(self, scene: Scene) -> Status:
        due = time.monotonic() + STEP_SECONDS
        true_classes = self._source.true_classes
        captures = sample_captures(scene, true_classes, count=FACES_A_STEP, random=self._random)
        ids = self._source.send(self._http, captures)
        if scene.labelled:
            labels = [
                {"id": id_, "label": true_classes[capture.face]}
                for id_, capture in zip(ids, captures, strict=True)
            ]
            self._http.post("/feedback", json=labels).raise_for_status()
        time.sleep(max(0.0, due - time.monotonic()))
        return Status.model_validate_json(self._http.get("/status").raise_for_status().content)


def _is_as_expected(scene: Scene, status: Status) -> bool:
    on = {alert.alert for alert in status.alerts}
    if "PredictionCollapse" in on:
        return scene.expected_alert == "PredictionCollapse"
    return scene.expected_alert in on if scene.expected_alert else not on
