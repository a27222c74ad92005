"""The join of labels to their predictions."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from evenhand.core.prediction_log import PredictionLog
from evenhand.monitoring.daemon.version_registry import VersionRegistry
from evenhand.monitoring.daemon.version_state import VersionState
from evenhand.monitoring.ledger.group_encoding import fill_groups, overlay_groups
from evenhand.monitoring.ledger.ids import namespaced_keys
from evenhand.monitoring.ledger.label_store import JoinedLabel, ReceivedLabel
from evenhand.monitoring.ledger.rows import ERASED, GROUPS, INPUT_ID, LedgerRows, row_type
from evenhand.monitoring.ledger.store import LedgerStore
from evenhand.monitoring.ledger.transport import ABSENT, EXPIRED, LOST

LABELS_PER_BATCH = 20_000


class LabelJoiner:
    """Joins labels to predictions, in whatever order and however often they arrive."""

    def __init__(self, store: LedgerStore, versions: VersionRegistry) -> None:
        self._store = store
        self._versions = versions

    def look_up(self, targets: Sequence[int], *, all_read: bool = False) -> list[int]:
        """For each target, the first-ranked version that can take its label, or why none can.

        `all_read` says that no prediction that has been given an id is still on its way.
        """
        found, models, now = self._find([key for key in targets if key < 0]), [], time.time()
        oldest = now - self._store.horizon(now)
        held = {
            address: EXPIRED if original == ERASED else model
            for model, rows in self._fetch([at for at in targets if at > 0]).items()
            for address, original in rows.table[["address", "original"]].tolist()
        }
        for target in targets:
            model = EXPIRED if target in found else ABSENT
            if target > 0:
                model = held.get(target, LOST if all_read else ABSENT)
            for candidate, address in found.get(target, ()):
                if (self._store.chunks.arrival_time(address) or 0) > oldest:
                    model = candidate
                    break
            models.append(model)
        return models

    def join(self, labels: Sequence[ReceivedLabel]) -> None:
        """Join labels in time order. Those whose predictions are not here are stored as pending."""
        labels = sorted(labels, key=attrgetter("time"))
        for start in range(0, len(labels), LABELS_PER_BATCH):
            self._join(labels[start : start + LABELS_PER_BATCH])

    def _find(self, keys: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
        """By key, each version that has it, with the address of its latest row."""
        found = defaultdict(list)
        distinct = np.unique(np.array(keys, np.int64))
        for version in self._versions.ordered() if keys else ():
            if version.lifecycle.has_input_ids or version.lifecycle.has_event_ids:
                addresses = self._store.keys.find(namespaced_keys(version.model.key, distinct))
                hits = addresses != 0
                for key, address in np.stack([distinct[hits], addresses[hits]], axis=1).tolist():
                    found[key].append((version.model.key, address))
        return dict(found)

    def _fetch(self, addresses: Iterable[int]) -> dict[int, LedgerRows]:
        types = {v.model.key: row_type(len(v.model.classes)) for v in self._versions}
        return self._store.chunks.fetch(addresses, row_types=types)

    def _join(self, labels: Sequence[ReceivedLabel]) -> None:
        found = self._find([label.target for label in labels if label.target < 0])
        addressed = [
            (address, label)
            for label in labels
            for _, address in found.get(label.target, [(0, label.target)])
            if address > 0
        ]
        joined_targets: set[int] = set()
        by_model = self._fetch([at for at, _ in addressed])
        for key, rows in by_model.items():
            # A duplicate's label belongs to its original, which may itself be a duplicate.
            counted = {address: address for address in rows.table["address"].tolist()}
            while (duplicates := rows.table[rows.table["original"] != 0]).size:
                moved = dict(duplicates[["address", "original"]].tolist())
                counted = {address: moved.get(at, at) for address, at in counted.items()}
                fetched = self._fetch(counted.values())
                rows = fetched.get(key) or rows[:0]
            own = [(counted[at], label) for at, label in addressed if at in counted]
            joined_targets.update(label.target for _, label in own)
            self._apply(self._versions[key], rows, own)
        self._store.labels.add_pending(
            [label for label in labels if label.target not in joined_targets]
        )

    def _apply(
        self, version: VersionState, rows: LedgerRows, addressed: list[tuple[int, ReceivedLabel]]
    ) -> None:
        """Store the labels of one version's rows, and update its counters and statistics."""
        model, tag, epoch = version.model, version.model.tag, version.lifecycle.epoch
        places = {address: place for place, address in enumerate(rows.table["address"].tolist())}
        subjects, times = rows.table["subject"].tolist(), rows.table["time"].tolist()
        groups, inputs = rows.texts[:, GROUPS].tolist(), rows.texts[:, INPUT_ID].tolist()
        classes = {
            given: model.class_of(given) for given in {label.label for _, label in addressed}
        }
        before = self._store.labels.fetch(places)
        after: dict[tuple[int, str], JoinedLabel] = {}
        first: list[JoinedLabel] = []
        corrections = 0
        for address, label in addressed:
            if (place := places.get(address)) is None or (name := classes[label.label]) is None:
                continue
            current = after.get((address, label.kind)) or before.get((address, label.kind))
            if current and current.time > label.time:  # out of order, so it only fills gaps
                new = current._replace(groups=fill_groups(current.groups, label.groups))
            else:
                new = JoinedLabel(
                    address,
                    label.kind,
                    name,
                    None if label.label == name else label.label,
                    overlay_groups(current.groups if current else groups[place], label.groups),
                    label.time,
                    current.epoch if current else 0.0,
                    inputs[place],
                    f"{subjects[place]:016x}" if subjects[place] else None,
                    tag,
                )
            if current is None:
                first.append(new)
            elif _differs(current, new):
                corrections += 1
            after[address, label.kind] = new

        def log(joined: list[JoinedLabel]) -> PredictionLog:
            chosen = rows[np.array([places[one.address] for one in joined], np.intp)]
            chosen.set_groups([one.groups for one in joined])
            codes = np.array([version.codes[one.label] for one in joined], np.int32)
            return replace(version.to_log(chosen), label=codes)

        # Predictions from before an adopted span say nothing about the traffic since.
        changed = [
            new
            for key, new in after.items()
            if new.kind == "sample"
            and times[places[new.address]] >= version.reference_start
            and (key not in before or _differs(before[key], new))
        ]
        replaced = [before.get((new.address, new.kind)) for new in changed]
        after |= {(new.address, new.kind): new._replace(epoch=epoch) for new in changed}
        self._store.labels.put(list(after.values()), new=len(first))
        version.count_labels(
            log([one for one in first if one.kind == "sample"]),
            reports=[version.codes[one.label] for one in first if one.kind == "report"],
            corrections=corrections,
        )
        version.observe_labels(
            log(changed), retracted=log([old for old in replaced if old and old.epoch == epoch])
        )


def _differs(one: JoinedLabel, other: JoinedLabel) -> bool:
    return one.label != other.label or one.groups != other.groups
