"""Reads class folders: `happy/1.jpg`, or `train/happy/1.jpg`, inside any wrapping folders."""

from collections import Counter
from pathlib import Path

import numpy as np

from evenhand.core.categorical import MISSING
from evenhand.core.errors import BadInput
from evenhand.training.data.dataset import Dataset, encode_labels, split_named
from evenhand.training.data.readers.files import FileSource, kind_of


def read_folders(source: Path, files: FileSource, names: list[str]) -> Dataset:
    kinds = Counter(kind for name in names if "/" in name and (kind := kind_of(name)))
    if not kinds:
        raise BadInput(
            f"{source} has no manifest.csv and no class folders of images, sound or .txt files"
        )
    if len(kinds) > 1:
        del kinds["text"]  # captions and notes beside the real items
    kind = kinds.most_common(1)[0][0]
    items = [name for name in names if kind_of(name) == kind]
    folders = {name: tuple(name.split("/")[:-1]) for name in items}
    places = _split_and_class(source, set(folders.values()))
    paths = [name for name in items if folders[name] in places]
    if not paths:
        raise BadInput(f"{source} has no class folders: put each file in a folder of its class")
    classes, labels = encode_labels([places[folders[name]][1] for name in paths])
    left_out = sorted(set(names).difference(paths))
    keys = np.array(paths, object)
    return Dataset(
        source=source,
        kind=kind,
        classes=classes,
        labels=labels,
        splits=np.array([places[folders[name]][0] for name in paths], np.int8),
        paths=keys,
        keys=keys,
        load=files.read,
        notes=(
            f"Left out {len(left_out):,} file(s) that are not {kind} files in a class folder, "
            f"such as {left_out[0]}.",
        )
        if left_out
        else (),
    )


def _split_and_class(
    source: Path, folders: set[tuple[str, ...]]
) -> dict[tuple[str, ...], tuple[int, str]]:
    """The split and the class of each folder that has a class."""
    depth = 0
    while len(level := {parts[depth] for parts in folders if len(parts) > depth}) == 1:
        only_a_class = not any(len(parts) > depth + 1 for parts in folders)
        if only_a_class or split_named(next(iter(level))) is not None:
            break
        depth += 1
    splits = {name: split_named(name) for name in level}
    if all(split is None for split in splits.values()):
        return {parts: (MISSING, parts[depth]) for parts in folders if len(parts) > depth}
    places = {}
    for parts in sorted(folders):
        if len(parts) > depth + 1:
            if (split := splits[parts[depth]]) is None:
                raise BadInput(
                    f"{source} has the folder {parts[depth]!r} beside its split folders: "
                    "name it train, validation or test, or move it away"
                )
            places[parts] = (split, parts[depth + 1])
    # With no folders below them, `test` and the like are names of classes.
    return places or {parts: (MISSING, parts[depth]) for parts in folders if len(parts) > depth}
