"""Matches a data set's classes with each other and with a model's, by the one name rule."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.categorical import MISSING
from evenhand.core.names import class_index, class_key, commonest_spellings
from evenhand.training.data.dataset import Dataset, encode_labels


def unify_spellings(dataset: Dataset) -> Dataset:
    """Classes with equal names become one, in its commonest spelling."""
    spellings = commonest_spellings(Counter(dataset.classes[c] for c in dataset.labels.tolist()))
    classes, codes = encode_labels([spellings[name] for name in dataset.classes])
    return replace(dataset, classes=classes, labels=codes[dataset.labels])


def note_respellings(dataset: Dataset, written: Iterable[str]) -> Dataset:
    """Say which of the classes as they were `written` were read in another spelling."""
    final = {class_key(name): name for name in dataset.classes}
    changed = [
        f"{name!r} as {final[class_key(name)]!r}"
        for name in dict.fromkeys(written)
        if final.get(class_key(name), name) != name
    ]
    if not changed:
        return dataset
    listed = ", ".join(changed[:10]) + ", …" * (len(changed) > 10)
    note = f"Classes with equal names are one class. Read {listed}."
    return replace(dataset, notes=(*dataset.notes, note))


def match_classes(
    names: Sequence[str], classes: tuple[str, ...], aliases: Mapping[str, str] | None = None
) -> NDArray[np.int32]:
    """Each name's index among a model's `classes`, as feedback finds it; else `MISSING`.

    `aliases` gives the class of each fine name that was merged into one.
    """
    aliases = respell_aliases(aliases or {}, classes)
    index, known = class_index(classes, aliases), {*classes, *aliases}

    def find(name: str) -> int:
        if len(name) == 1 and name not in known and name.swapcase() in names:
            return MISSING  # The data tells `a` from `A`, so the model's `A` is not both.
        if (code := index.find(name)) != MISSING:
            return code
        # Between classes with equal names, the separators decide and letter case does not.
        alike = [code for code, one in enumerate(classes) if _folded(one) == _folded(name)]
        return alike[0] if len(alike) == 1 else MISSING

    return np.array([find(name) for name in names], np.int32)


def respell_aliases(aliases: Mapping[str, str], classes: tuple[str, ...]) -> dict[str, str]:
    """The aliases that lead to one of `classes`, each to that class's own spelling."""
    codes = {fine: class_index(classes).find(coarse) for fine, coarse in aliases.items()}
    return {fine: classes[code] for fine, code in codes.items() if code != MISSING}


def class_order(names: tuple[str, ...], classes: tuple[str, ...]) -> NDArray[np.int32] | None:
    """Each name's index among `classes`, if the two hold the same classes; else None."""
    order = match_classes(names, classes)
    return order if sorted(order.tolist()) == list(range(len(classes))) else None


def adopt_classes(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    """The data set in the spelling and order of `classes`, if it has just those; else as it is."""
    codes = match_classes(dataset.classes, classes)
    if set(codes.tolist()) != set(range(len(classes))):
        return dataset
    aliases = respell_aliases(dataset.aliases, classes)
    return replace(dataset, classes=classes, labels=codes[dataset.labels], aliases=aliases)


def classes_with_equal_names(classes: Sequence[str]) -> list[str]:
    """Those that share a name with another. A stored model may have such classes."""
    counts = Counter(map(class_key, classes))
    return [name for name in classes if counts[class_key(name)] > 1]


def _folded(name: str) -> str:
    """What kept two classes apart in a model of release 0.1.0."""
    return unicodedata.normalize("NFC", name.strip()).casefold()
