"""Turns an inspection into the audit's counts, and into a sentence for each problem."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.stats import binom, ks_2samp

from evenhand.training.audit.inspection import Inspection
from evenhand.training.audit.result import (
    Audit,
    LeakCounts,
    LeakedItem,
    SplitCounts,
    UnreadableItem,
)

IMBALANCE_RATIO = 2.0
"""The ratio from which classes, groups, or a class's shares in two groups count as uneven."""
LIGHTING_SHIFT = 0.2
"""The Kolmogorov–Smirnov distance from which two splits are lit differently."""
ALPHA = 0.001


def audit(inspection: Inspection) -> Audit:
    dataset, duplicates, paths = inspection.dataset, inspection.duplicates, inspection.dataset.paths
    split_rows = inspection.split_rows
    leaks, by_subject = inspection.leaks(), inspection.leaked_by_subject()
    leaked = [
        LeakedItem(path=paths[row], split=name, source=paths[source], exact=exact)
        for name, rows in split_rows.items()
        for row, source, exact in leaks
        if rows[row]
    ]
    counts = Counter((leak.split, leak.exact) for leak in leaked)
    distinct = len(np.unique(duplicates.originals))
    conflicts, blank, unreadable = inspection.conflicts(), inspection.blank, inspection.unreadable
    result = Audit(
        data=dataset.name,
        kind=dataset.kind,
        items=len(dataset),
        splits_given=dataset.has_splits,
        splits={name: inspection.count(rows) for name, rows in split_rows.items()},
        leaked={
            name: LeakCounts(exact=counts[name, True], near=counts[name, False])
            for name in split_rows
            if name != "train"
        },
        leaked_by_subject={
            name: int(by_subject[rows].sum())
            for name, rows in split_rows.items()
            if name != "train"
        },
        test_in_validation=inspection.test_in_validation(),
        redundant=len(dataset) - distinct,
        near_duplicates=distinct - len(np.unique(duplicates.clusters)),
        conflicting=len(conflicts),
        blank=len(blank),
        unreadable=len(unreadable),
        findings=[],
        notes=[*dataset.notes, *duplicates.notes],
        leaked_items=leaked,
        conflicting_items=[paths[rows].tolist() for rows in conflicts],
        blank_items=paths[blank].tolist(),
        unreadable_items=[
            UnreadableItem(path=paths[row], reason=why) for row, why in unreadable.items()
        ],
    )
    findings = [
        *filter(None, [inspection.unsplittable]),
        *_leaks(result),
        *(line for name, split in result.splits.items() for line in _classes(name, split)),
        *(line for name, split in result.splits.items() for line in _groups(name, split)),
        *_lighting(inspection),
        *_items(result),
    ]
    return result.model_copy(update={"findings": findings})


def _leaks(result: Audit) -> Iterator[str]:
    for name, leaks in result.leaked.items():
        split, by_subject = result.splits[name], result.leaked_by_subject[name]
        if leaked := leaks.exact + leaks.near + by_subject:
            subjects = f" Another {by_subject:,} have their subject there." if by_subject else ""
            yield (
                f"{name} is {leaked / split.items:.1%} leaked: {leaks.exact:,} "
                f"of its items have an exact duplicate in train, and {leaks.near:,} more a"
                f" near-duplicate.{subjects}"
            )
        if split.shared_subjects:
            yield (
                f"{split.shared_subjects:,} of {name}'s {split.subjects:,} subjects are in train "
                "too, so its scores will flatter the model on new ones."
            )
    if result.test_in_validation:
        yield (
            f"{result.test_in_validation:,} other test item(s) have a duplicate or a subject in "
            "validation, which chooses and calibrates the model."
        )


def _classes(name: str, split: SplitCounts) -> Iterator[str]:
    if absent := [of_class for of_class, count in split.classes.items() if not count]:
        yield f"{name} has no item of {', '.join(absent)}."
    if ratio := _uneven(split.classes):
        yield f"{name}'s classes are uneven, {ratio}."


def _groups(name: str, split: SplitCounts) -> Iterator[str]:
    for attribute, groups in split.groups.items():
        sizes = split.sizes(attribute)
        if attribute != "lighting" and (ratio := _uneven(sizes)):
            yield f"{name}'s {attribute} groups are uneven, {ratio}."
        if name == "train" and (association := _strongest_association(groups, sizes)):
            group, of_class, inside, outside = association
            yield (
                f"In train, {of_class} is {inside:.0%} of {attribute}={group} and {outside:.0%} "
                "of the rest, so a model can learn the group in place of the class."
            )


def _uneven(counts: dict[str, int]) -> str | None:
    order = sorted((name for name in counts if counts[name]), key=counts.__getitem__)
    if not order or (ratio := counts[order[-1]] / counts[order[0]]) < IMBALANCE_RATIO:
        return None
    most, least = order[-1], order[0]
    return f"{ratio:.1f} to 1 ({counts[most]:,} {most} against {counts[least]:,} {least})"


def _strongest_association(
    groups: dict[str, dict[str, int]], sizes: dict[str, int]
) -> tuple[str, str, float, float] | None:
    """The class that is most over-represented in one group, if that is beyond chance."""
    totals: Counter[str] = sum(map(Counter, groups.values()), Counter())
    associations = []
    for group, counts in groups.items():
        for of_class, count in counts.items():
            inside = count / sizes[group]
            outside = (totals[of_class] - count) / max(totals.total() - sizes[group], 1)
            if inside >= IMBALANCE_RATIO * outside and len(groups) > 1:
                p_value = binom.sf(count - 1, sizes[group], totals[of_class] / totals.total())
                if p_value * len(groups) * len(totals) < ALPHA:
                    associations.append((group, of_class, inside, outside))
    return max(associations, key=lambda association: association[2] - association[3], default=None)


def _lighting(inspection: Inspection) -> Iterator[str]:
    if inspection.dataset.kind != "image":
        return
    profile = inspection.profile
    levels = {
        name: profile.brightness[rows & profile.readable]
        for name, rows in inspection.split_rows.items()
    }
    train = levels.pop("train", np.empty(0))
    for name, held_out in levels.items():
        if len(train) and len(held_out):
            test = ks_2samp(train, held_out, method="asymp")
            if test.statistic >= LIGHTING_SHIFT and test.pvalue < ALPHA:
                yield (
                    f"{name} is lit differently from train: grey levels of {held_out.mean():.0f} "
                    f"± {held_out.std():.0f} against {train.mean():.0f} ± {train.std():.0f}."
                )


def _items(result: Audit) -> Iterator[str]:
    if result.redundant or result.near_duplicates:
        yield (
            f"{result.redundant:,} item(s) are redundant copies, and {result.near_duplicates:,} "
            "more are near-duplicates of another."
        )
    if result.conflicting:
        first = " and ".join(result.conflicting_items[-1][:2])
        yield f"{result.conflicting:,} set(s) of copies have conflicting labels, such as {first}."
    if result.blank:
        yield f"{result.blank:,} item(s) are blank, such as {result.blank_items[0]}."
    if result.unreadable:
        item = result.unreadable_items[0]
        yield f"{result.unreadable:,} item(s) cannot be read, such as {item.path}: {item.reason}."
