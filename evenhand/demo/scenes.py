"""The script: who passes the cameras of three sites, and what goes wrong with the cameras."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.core.schemas.alerts import AlertName

Camera = Literal["sound", "failing", "grainy"]

SITES = ("dock", "lobby", "shop")
FAVOURED_CLASS, FAVOURED_SHARE = "happy", 0.6


@dataclass(frozen=True, slots=True)
class Scene:
    title: str
    setting: str
    awaited: AlertName | None
    """The scene runs over, for a while, until this is on; or with None, until nothing is."""
    labelled: bool = True
    happier: bool = False
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    """By site, where it is not sound."""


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


class Shot(NamedTuple):
    """One face, as one site's camera sees it."""

    face: int
    site: str
    camera: Camera


def shoot(
    scene: Scene, truths: Sequence[str], *, count: int, random: np.random.Generator
) -> list[Shot]:
    """Draw `count` of the faces, whose true classes are `truths`."""
    weights = np.ones(len(truths))
    favoured = np.array(truths) == FAVOURED_CLASS
    if scene.happier and favoured.any():
        weights = np.where(favoured, FAVOURED_SHARE, 1 - FAVOURED_SHARE)
        weights /= np.where(favoured, favoured.sum(), (~favoured).sum())
    faces = random.choice(len(truths), count, p=weights / weights.sum()).tolist()
    sites = random.choice(SITES, count).tolist()
    return [
        Shot(face, site, scene.cameras.get(site, "sound"))
        for face, site in zip(faces, sites, strict=True)
    ]


def seen_by(
    camera: Camera, pixels: NDArray[np.uint8], random: np.random.Generator
) -> NDArray[np.uint8]:
    gain, grain = {"sound": (1, 0), "failing": (0.05, 3), "grainy": (1, 15)}[camera]
    exposed = gain * pixels.astype(np.float32) + random.normal(0, grain, pixels.shape)
    return np.clip(exposed.round(), 0, 255).astype(np.uint8)
