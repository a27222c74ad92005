"""Plays the scenes to a server at a steady rate, and watches its status."""

import time
from collections.abc import Callable

import httpx
import numpy as np
from pydantic import BaseModel, Field

from evenhand.core.schemas.status import Status, VersionAlert
from evenhand.demo.narration import Narrator
from evenhand.demo.scenes import SCENES, Scene, shoot
from evenhand.demo.sources import Photos, Recording
from evenhand.demo.stage import own_server

BEAT_SECONDS = 0.25
BEAT_FACES = 150
OVERRUN_SECONDS = 30


class SceneResult(BaseModel):
    title: str
    predictions: int
    raised: list[VersionAlert] = Field(description="The alerts that turned on during the scene.")
    alerts: list[VersionAlert] = Field(description="Those that were on at its end.")


class DemoResult(BaseModel):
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
    with own_server(port) as http:
        narrator.tell(f"Watch it at {http.base_url}/")
        player = Player(http, source, narrator)
        scenes = [player.play(scene, seconds=seconds) for scene in SCENES]
        if stay:
            say("\nThe server stays, with healthy traffic, until you press Ctrl-C.")
            player.idle()
    return DemoResult(recorded=photos is None, scenes=scenes)


class Player:
    def __init__(self, http: httpx.Client, source: Photos | Recording, narrator: Narrator) -> None:
        self._http = http
        self._source = source
        self._narrator = narrator
        self._random = np.random.default_rng(0)

    def play(self, scene: Scene, *, seconds: float) -> SceneResult:
        self._narrator.open(scene)
        started = time.monotonic()
        raised: list[VersionAlert] = []
        # Beats are counted, not timed, so a slow machine shows the same story more slowly.
        for beat in range(1, round((seconds + OVERRUN_SECONDS) / BEAT_SECONDS) + 1):
            status = self._beat(scene)
            raised += self._narrator.follow(status, seconds=time.monotonic() - started)
            if beat * BEAT_SECONDS >= seconds and _shows(scene, status):
                break
        self._narrator.close(scene, status)
        return SceneResult(
            title=scene.title, predictions=beat * BEAT_FACES, raised=raised, alerts=status.alerts
        )

    def idle(self) -> None:
        started = time.monotonic()
        try:
            while True:
                self._narrator.follow(self._beat(SCENES[0]), seconds=time.monotonic() - started)
        except KeyboardInterrupt:
            return

    def _beat(self, scene: Scene) -> Status:
        due = time.monotonic() + BEAT_SECONDS
        truths = self._source.truths
        shots = shoot(scene, truths, count=BEAT_FACES, random=self._random)
        ids = self._source.send(self._http, shots)
        if scene.labelled:
            labels = [
                {"id": id_, "label": truths[shot.face]}
                for id_, shot in zip(ids, shots, strict=True)
            ]
            self._http.post("/feedback", json=labels).raise_for_status()
        time.sleep(max(0.0, due - time.monotonic()))
        return Status.model_validate_json(self._http.get("/status").raise_for_status().content)


def _shows(scene: Scene, status: Status) -> bool:
    on = {alert.alert for alert in status.alerts}
    if "PredictionCollapse" in on:
        return scene.awaited == "PredictionCollapse"
    return scene.awaited in on if scene.awaited else not on
