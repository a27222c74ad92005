"""Joins labels to their predictions, in whatever order and however often they come."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.daemon.versions import Versions
from evenhand.monitoring.ledger.ids import within
from evenhand.monitoring.ledger.labels import Joined, Label
from evenhand.monitoring.ledger.rows import GROUPS, INPUT_ID, LedgerRows, row_type
from evenhand.monitoring.ledger.spelling import overlay
from evenhand.monitoring.ledger.store import Store
from evenhand.monitoring.ledger.transport import ABSENT, EXPIRED

LABELS_AT_ONCE = 20_000


class LabelJoiner:
    def __init__(self, store: Store, versions: Versions) -> None:
        self._store = store
        self._versions = versions

    def look_up(self, keys: Sequence[int]) -> list[int]:
        """For each key, the foremost version that can take its label."""
        found, models, now = self._find(keys), [], time.time()
        oldest = now - self._store.horizon(now)
        for key in keys:
            model = EXPIRED if key in found else ABSENT
            for candidate, address in found.get(key, ()):
                if (self._store.chunks.arrival_of(address) or 0) > oldest:
                    model = candidate
                    break
            models.append(model)
        return models

    def join(self, labels: Sequence[Label]) -> None:
        """Those whose predictions are not here are left waiting."""
        labels = sorted(labels, key=attrgetter("time"))
        for start in range(0, len(labels), LABELS_AT_ONCE):
            self._join(labels[start : start + LABELS_AT_ONCE])

    def _find(self, keys: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
        """By key, each version that has it, with the address of its latest row."""
        found = defaultdict(list)
        distinct = np.unique(np.array(keys, np.int64))
        for watch in self._versions.ordered() if keys else ():
            if watch.life.input_ids or watch.life.foreign_ids:
                addresses = self._store.keys.find(within(watch.model.key, distinct))
                hits = addresses != 0
                for key, address in np.stack([distinct[hits], addresses[hits]], axis=1).tolist():
                    found[key].append((watch.model.key, address))
        return dict(found)

    def _join(self, labels: Sequence[Label]) -> None:
        found = self._find([label.target for label in labels if label.target < 0])
        aimed = [
            (address, label)
            for label in labels
            for _, address in found.get(label.target, [(0, label.target)])
            if address > 0
        ]
        types = {watch.model.key: row_type(len(watch.model.classes)) for watch in self._versions}
        placed: set[int] = set()
        for key, rows in self._store.chunks.fetch([at for at, _ in aimed], row_types=types).items():
            # A label for a retry belongs to the row that counts, and that may repeat another.
            counted = {address: address for address in rows.table["address"].tolist()}
            while (repeats := rows.table[rows.table["original"] != 0]).size:
                moved = dict(repeats[["address", "original"]].tolist())
                counted = {address: moved.get(at, at) for address, at in counted.items()}
                fetched = self._store.chunks.fetch(counted.values(), row_types=types)
                rows = fetched.get(key) or rows[:0]
            own = [(counted[at], label) for at, label in aimed if at in counted]
            placed.update(label.target for _, label in own)
            self._apply(self._versions[key], rows, own)
        self._store.labels.wait([label for label in labels if label.target not in placed])

    def _apply(self, watch: VersionState, rows: LedgerRows, aimed: list[tuple[int, Label]]) -> None:
        model, tag, era = watch.model, watch.model.tag, watch.life.era
        places = {address: place for place, address in enumerate(rows.table["address"].tolist())}
        subjects, times = rows.table["subject"].tolist(), rows.table["time"].tolist()
        groups, inputs = rows.texts[:, GROUPS].tolist(), rows.texts[:, INPUT_ID].tolist()
        classes = {given: model.class_of(given) for given in {label.label for _, label in aimed}}
        before = self._store.labels.of(places)
        after: dict[tuple[int, str], Joined] = {}
        first: list[Joined] = []
        corrections = 0
        for address, label in aimed:
            if (place := places.get(address)) is None or (name := classes[label.label]) is None:
                continue
            held = after.get((address, label.kind)) or before.get((address, label.kind))
            if held and held.time > label.time:  # overtaken on its way, so it only fills gaps
                new = held._replace(groups=overlay(label.groups, held.groups))
            else:
                new = Joined(
                    address,
                    label.kind,
                    name,
                    None if label.label == name else label.label,
                    overlay(held.groups if held else groups[place], label.groups),
                    label.time,
                    held.era if held else 0.0,
                    inputs[place],
                    f"{subjects[place]:016x}" if subjects[place] else None,
                    tag,
                )
            if held is None:
                first.append(new)
            elif _differs(held, new):
                corrections += 1
            after[address, label.kind] = new

        def log(joined: list[Joined]) -> PredictionLog:
            chosen = rows[np.array([places[one.address] for one in joined], np.intp)]
            chosen.texts[:, GROUPS] = [one.groups for one in joined]
            codes = np.array([watch.codes[one.label] for one in joined], np.int32)
            return replace(watch.log(chosen), label=codes)

        # Predictions from before an adopted span say nothing about the traffic since.
        changed = [
            new
            for key, new in after.items()
            if new.kind == "sample"
            and times[places[new.address]] >= watch.since
            and (key not in before or _differs(before[key], new))
        ]
        replaced = [before.get((new.address, new.kind)) for new in changed]
        after |= {(new.address, new.kind): new._replace(era=era) for new in changed}
        self._store.labels.put(list(after.values()), new=len(first))
        watch.count_labels(
            log([one for one in first if one.kind == "sample"]),
            reports=[watch.codes[one.label] for one in first if one.kind == "report"],
            corrections=corrections,
        )
        watch.weigh_labels(
            log(changed), retracted=log([old for old in replaced if old and old.era == era])
        )


def _differs(one: Joined, other: Joined) -> bool:
    return one.label != other.label or one.groups != other.groups
