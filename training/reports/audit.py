"""The audit's HTML report, which shows the faulty items. It needs none of the `train` extra."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from evenhand.core.errors import BadInput
from evenhand.core.reports import write_report
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import SpeechInput
from evenhand.service.inputs.pictures import read_picture
from evenhand.training.audit.inspection import Inspection
from evenhand.training.audit.result import Audit
from evenhand.training.data.dataset import SPLITS

SETS_SHOWN = 20
ITEMS_PER_SET = 4
THUMBNAIL = 96
MAX_TEXT = 200
GREY_BANDS = 32


@dataclass(frozen=True, slots=True)
class GalleryItem:
    """One item as the report shows it: a thumbnail, or else a text."""

    path: str
    label: str
    split: str
    picture: str | None
    text: str | None


@dataclass(frozen=True, slots=True)
class Gallery:
    """A section of the report that shows sets of items with one kind of problem."""

    title: str
    note: str
    total: int
    sets: list[tuple[list[GalleryItem], int]]
    """The items of each set that are shown, and how many more it has."""


def write_audit(path: Path, audit: Audit, inspection: Inspection) -> None:
    def gallery(title: str, note: str, sets: Sequence[Sequence[int]]) -> Gallery:
        shown = [
            (
                [_item(inspection, row) for row in _evenly_spaced(rows, ITEMS_PER_SET)],
                max(len(rows) - ITEMS_PER_SET, 0),
            )
            for rows in _evenly_spaced(sets, SETS_SHOWN)
        ]
        return Gallery(title, note, len(sets), shown)

    leaks = inspection.leaks()
    galleries = [
        gallery(
            "Leaked: exact duplicates",
            "A held-out item, and the same one in train.",
            [(row, source) for row, source, exact in leaks if exact],
        ),
        gallery(
            "Leaked: near-duplicates",
            "A held-out item, and the closest one in train.",
            [(row, source) for row, source, exact in leaks if not exact],
        ),
        gallery(
            "Conflicting labels",
            "One item under several labels.",
            [sorted(rows, key=inspection.dataset.labels.item) for rows in inspection.conflicts()],
        ),
        gallery(
            "Copies",
            "The same item more than once.",
            [rows.tolist() for rows in inspection.exact_sets()],
        ),
        gallery(
            "Near-duplicates",
            "Chains of alike items. A split that Evenhand makes keeps each on one side.",
            [rows.tolist() for rows in inspection.near_sets()],
        ),
        gallery("Blank", "They hold nothing to learn.", inspection.blank[:, None].tolist()),
    ]
    write_report(
        path,
        "audit.html",
        package=__package__,
        audit=audit,
        galleries=[gallery for gallery in galleries if gallery.total],
        tables=list(_tables(audit)),
        lighting=_lighting(inspection),
    )


def _tables(audit: Audit) -> Iterator[tuple[str, dict[str, dict[str, int]]]]:
    """Counts by split, of the classes and then of each attribute's groups."""
    yield "class", {name: split.classes for name, split in audit.splits.items()}
    for attribute in next(iter(audit.splits.values())).groups:
        yield attribute, {name: split.sizes(attribute) for name, split in audit.splits.items()}


def _evenly_spaced[Value](values: Sequence[Value], most: int) -> list[Value]:
    """Evenly from first to last, so that what is shown is typical."""
    places = np.linspace(0, len(values) - 1, min(most, len(values)))
    return [values[round(place)] for place in places]


def _item(inspection: Inspection, row: int) -> GalleryItem:
    dataset = inspection.dataset
    picture = text = None
    try:
        data = dataset.read(row)
        if dataset.kind == "text":
            text = data.decode(errors="replace")[:MAX_TEXT]
        elif dataset.kind == "speech":
            picture = _data_url(
                Image.fromarray(decoder_for(SpeechInput()).decode(data).array[:, ::-1, 0].T)
            )
        else:
            picture = _data_url(read_picture(data, mode="RGB", side=THUMBNAIL))
    except BadInput as refusal:
        text = refusal.message
    label, split = dataset.classes[dataset.labels[row]], SPLITS[inspection.splits[row]]
    return GalleryItem(dataset.paths[row], label, split, picture, text)


def _data_url(picture: Image.Image) -> str:
    picture.thumbnail((THUMBNAIL, THUMBNAIL))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _lighting(inspection: Inspection) -> dict[str, list[float]]:
    """Each split's histogram of mean grey levels, scaled so that its tallest band is 1."""
    profile, histograms = inspection.profile, {}
    for name, rows in inspection.split_rows.items():
        if inspection.dataset.kind == "image" and (seen := rows & profile.readable).any():
            counts, _ = np.histogram(profile.brightness[seen], GREY_BANDS, (0, 256))
            histograms[name] = (counts / counts.max()).tolist()
    return histograms
