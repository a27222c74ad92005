"""The demo's two sources of traffic: real pictures, or the predictions recorded for them.

Neither sends a `lighting` group. The same faces are drawn again and again, so a chance difference
between fixed sets of them would look like a real gap. Sites are drawn afresh each time.
"""

import base64
import hashlib
import io
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, get_args

import httpx
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evenhand.core.prediction_log import PredictionLog, from_arrays, section, to_arrays
from evenhand.demo.scenes import Camera, Capture, apply_camera
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.model.artefact import Artefact
from evenhand.service.model.engine import Engine

RECORDING_FILE = Path(__file__).with_name("recording.npz")


@dataclass(frozen=True, slots=True)
class Photos:
    """Labelled pictures of faces, which the server classifies itself."""

    name: str
    pixels: NDArray[np.uint8]
    true_classes: Sequence[str]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __str__(self) -> str:
        count = len(self.true_classes)
        return f"It classifies {count:,} real pictures from {self.name}, drawn at random."

    def picture(self, face: int, camera: Camera) -> bytes:
        file = io.BytesIO()
        pixels = apply_camera(camera, self.pixels[face], self.random)
        Image.fromarray(pixels.squeeze()).save(file, "PNG", compress_level=0)
        return file.getvalue()

    def send(self, http: httpx.Client, captures: Sequence[Capture]) -> list[str]:
        """Gives the predictions' ids."""
        items = [
            {
                "data": base64.b64encode(self.picture(face, camera)).decode(),
                "groups": {"site": site, "lighting": None},
            }
            for face, site, camera in captures
        ]
        reply = http.post("/predict/batch", json={"items": items}).raise_for_status()
        return [prediction["id"] for prediction in reply.json()["predictions"]]


@dataclass(frozen=True, slots=True)
class Recording:
    """One model's stored predictions for every face through every camera."""

    engine: str
    """The digest of that model's engine file."""
    true_classes: Sequence[str]
    logs: Mapping[Camera, PredictionLog]

    def __str__(self) -> str:
        return (
            f"No pictures are sent: it is played the model's recorded outputs for"
            f" {len(self.true_classes):,} of FER2013's test faces. With --data it gets real images."
        )

    @classmethod
    def make(cls, artefact: Artefact, photos: Photos) -> Self:
        engine, spec = Engine(artefact), artefact.manifest.input
        logs = {}
        for camera in get_args(Camera):
            seen = [
                decoder_for(spec).decode(photos.picture(face, camera))
                for face in range(len(photos.true_classes))
            ]
            scores, predicted = engine.predict([each.array for each in seen])
            logs[camera] = PredictionLog(
                classes=engine.classes,
                predicted=predicted,
                scores=scores.round(4),
                usable=np.array([each.usable for each in seen]),
            )
        return cls(engine_digest(artefact), photos.true_classes, logs)

    def save(self) -> None:
        arrays = {"engine": np.array(self.engine), "truths": np.array(self.true_classes)}
        for camera, log in self.logs.items():
            arrays |= to_arrays(log, prefix=f"{camera}.")
        np.savez_compressed(RECORDING_FILE, allow_pickle=False, **arrays)

    @classmethod
    def load(cls) -> Self:
        with np.load(RECORDING_FILE) as arrays:
            logs = {name: from_arrays(section(arrays, f"{name}.")) for name in get_args(Camera)}
            return cls(arrays["engine"].item(), arrays["truths"].tolist(), logs)

    def send(self, http: httpx.Client, captures: Sequence[Capture]) -> list[str]:
        """Gives the predictions' ids."""
        events = [self._event(capture) for capture in captures]
        http.post("/events", json=events).raise_for_status()
        return [event["id"] for event in events]

    def _event(self, capture: Capture) -> dict[str, Any]:
        log = self.logs[capture.camera]
        assert log.scores is not None and log.usable is not None
        scores = zip(log.classes, log.scores[capture.face].tolist(), strict=True)
        return {
            "id": uuid.uuid4().hex,
            "predicted": log.classes[log.predicted[capture.face]],
            "usable": bool(log.usable[capture.face]),
            "group_site": capture.site,
            **{f"score_{name}": score for name, score in scores},
        }


def engine_digest(artefact: Artefact) -> str:
    return hashlib.sha256(artefact.engine_file.read_bytes()).hexdigest()
