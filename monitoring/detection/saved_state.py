"""The form in which ledgers store a `DetectorSuite`, and the migration from each earlier form."""

import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from evenhand.monitoring.detection import accuracy, group_streams, overall_stream
from evenhand.monitoring.detection.alert_tracker import AlertTracker
from evenhand.monitoring.detection.concentration import Overprediction
from evenhand.monitoring.detection.coverage import CoverageTracker
from evenhand.monitoring.detection.schedule import STREAM_SPAN

type Arrays = Mapping[str, NDArray[Any]]


class SavedStreams(BaseModel):
    """A `StreamDetector`'s groups and trackers, each with its stream."""

    scopes: list[tuple[int, tuple[str | None, str | None]]]
    trackers: list[tuple[int, AlertTracker]]


class SavedSelection(BaseModel):
    """The `SelectionRateDetector`, which starts afresh if the favourable class is another."""

    favourable: str | None
    rows: int
    columns: list[str]
    trackers: list[AlertTracker]


class SuiteMetadata(BaseModel):
    """The JSON part of the state. Ledgers store these field names."""

    format: Literal[2] = 2
    rows: int
    labels: int
    overall: SavedStreams
    by_group: SavedStreams
    performance: dict[str, AlertTracker]
    """The `AccuracyDetector`'s trackers."""
    gaps: list[AlertTracker]
    stereotype: Overprediction | None
    attributes: list[str]
    """The names of the `LabelHistory`'s columns."""
    coverage: CoverageTracker
    selection: SavedSelection | None = None


def upgraded(state: Arrays) -> tuple[SuiteMetadata, Arrays]:
    """A saved state of any format, in the present one."""
    notes = json.loads(state["notes"].item())
    if notes["format"] == 1:
        notes, state = _from_format_1(notes, state)
    return SuiteMetadata.model_validate(notes), state


def _from_format_1(notes: dict[str, Any], state: Arrays) -> tuple[dict[str, Any], Arrays]:
    """It had one table for each stream, and no settled pasts. Those begin at the upgrade."""
    sizes = state["sizes"]
    marks = np.split(state["marks"], sizes.cumsum()[:-1])
    sums, stamps = (np.split(state[key], (sizes + 1).cumsum()[:-1]) for key in ("totals", "stamps"))
    arrays, streams = dict(state), notes["streams"]
    notes = notes | {"format": 2, "coverage": {"watched": notes["rows"]}}
    for name, places, past_rows in (
        ("overall", range(1), overall_stream.PAST_ROWS),
        ("by_group", range(1, len(streams)), group_streams.PAST_ROWS),
    ):
        saved: dict[str, list[Any]] = {"scopes": [], "trackers": []}
        positions, spans = [np.zeros(0, np.int64)], []
        for stream, place in enumerate(places):
            offset, trackers = stream * STREAM_SPAN, streams[place][2]
            saved["scopes"].append((stream, (trackers[0]["attribute"], trackers[0]["group"])))
            saved["trackers"] += [(stream, t | {"floor": t["floor"] + offset}) for t in trackers]
            positions.append(np.append(marks[place], STREAM_SPAN - 1) + offset)
            healthy = not any(t["alert"] and t["name"] == "ModelDegraded" for t in trackers)
            spans.append(offset + marks[place][-1] + np.array([0, past_rows * healthy]))
        notes[name] = saved
        own = {
            "sums.counts": np.array([streams[place][0] for place in places], np.int64),
            "sums.positions": np.concatenate(positions),
            "sums.sums": np.vstack([sums[0][:0], *(sums[place] for place in places)]),
            "sums.event_times": np.vstack([stamps[0][:0], *(stamps[place] for place in places)]),
            "past_spans": np.array(spans, np.int64).reshape(-1, 2),
            "approved": np.zeros(len(places), np.bool_),
            "collapse_sums": state["past"][list(places)],
        }
        arrays |= {f"{name}.{key}": array for key, array in own.items()}
    cadence = [(streams[place][0], 1, *stamps[place][-1], 0, 0) for place in range(1, len(streams))]
    dropped = any(
        t["alert"] and t["name"] == "AccuracyDropped" for t in notes["performance"].values()
    )
    return notes, arrays | {
        "by_group.cadence": np.array(cadence, np.float64).reshape(-1, 6),
        "accuracy.past_span": notes["labels"]
        + np.array([[0, accuracy.PAST_LABELS * (not dropped)]]),
        "overall.class_mix": np.array([0, -1]),
        "accuracy.past_cells": np.zeros(0),
        "repeats": np.zeros((2, 0), np.uint64),
    }
