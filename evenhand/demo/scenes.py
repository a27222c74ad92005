"""The demo's scenes: who passes the cameras of three sites, and which cameras are faulty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.schemas.alerts import AlertName

Camera = Literal["sound", "failing", "grainy"]
"""The condition of a camera. These names are also keys in the recording's file."""

SITES = ("dock", "lobby", "shop")
FAVOURED_CLASS, FAVOURED_SHARE = "happy", 0.6


@dataclass(frozen=True, slots=True)
class Scene:
    """One phase of the demo: the traffic to simulate, and the alert that it should cause."""

    title: str
    description: str
    expected_alert: AlertName | None
    """The scene is extended for a while until this alert is on, or with None until none is."""
    labelled: bool = True
    happier: bool = False
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    """By site, for those whose camera is faulty."""


SCENES = (
    Scene(
        "Healthy traffic", "Faces pass the cameras of three sites, and their labels follow.", None
    ),
    Scene(
        "A happier crowd",
        f"Now {FAVOURED_SHARE:.0%} of the people really are {FAVOURED_CLASS}. No labels say so.",
        "ClassMixDrift",
        labelled=False,
        happier=True,
    ),
    Scene(
        "A failing camera",
        "The usual crowd is back, but the pictures go nearly black. There are still no labels.",
        "PredictionCollapse",
        labelled=False,
        cameras=dict.fromkeys(SITES, "failing"),
    ),
    Scene(
        "A group gap",
        "The cameras are mended, but the dock's is left grainy. Labels come again.",
        "GroupErrorGap",
        cameras={"dock": "grainy"},
    ),
    Scene("Recovery", "The dock gets a new camera.", None),
)


class Capture(NamedTuple):
    """One face, as one site's camera sees it."""

    face: int
    site: str
    camera: Camera


def sample_captures(
    scene: Scene, true_classes: Sequence[str], *, count: int, random: np.random.Generator
) -> list[Capture]:
    """Draw `count` of the faces, whose true classes are `true_classes`."""
    weights = np.ones(len(true_classes))
    favoured = np.array(true_classes) == FAVOURED_CLASS
    if scene.happier and favoured.any():
        weights = np.where(favoured, FAVOURED_SHARE, 1 - FAVOURED_SHARE)
        weights /= np.where(favoured, favoured.sum(), (~favoured).sum())
    faces = random.choice(len(true_classes), count, p=weights / weights.sum()).tolist()
    sites = random.choice(SITES, count).tolist()
    return [
        Capture(face, site, scene.cameras.get(site, "sound"))
        for face, site in zip(faces, sites, strict=True)
    ]


def apply_camera(
    camera: Camera, pixels: NDArray[np.uint8], random: np.random.Generator
) -> NDArray[np.uint8]:
    gain, grain = {"sound": (1, 0), "failing": (0.05, 3), "grainy": (1, 15)}[camera]
    exposed = gain * pixels.astype(np.float32) + random.normal(0, grain, pixels.shape)
    return np.clip(exposed.round(), 0, 255).astype(np.uint8)
