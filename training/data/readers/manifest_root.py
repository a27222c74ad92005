"""Find the folder or zip that a manifest's paths start from."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.training.data.readers.files import Archive, Files, Folder

SAMPLE = 64
AFFECTNET_IMAGES = "Manually_Annotated_Images/"


@dataclass(frozen=True, slots=True)
class Home:
    files: Files
    prefix: str = ""
    cut: int = 0
    """The characters at the start of each path that named the place on another machine."""

    def __str__(self) -> str:
        return os.path.normpath(self.files.root / self.prefix)

    def name(self, path: str) -> str:
        return path if path.startswith("/") and not self.cut else self.prefix + path[self.cut :]

    def read(self, path: str) -> bytes:
        return self.files.read(self.name(path))


def find_home(manifest: str, paths: Sequence[str], beside: Home) -> Home:
    """Where most of the paths lead to files: `beside` the manifest, or else somewhere near it."""
    sample = paths[:: max(len(paths) // SAMPLE, 1)]
    shared = os.path.commonprefix(list(paths))  # noqa: RUF071 (it is cut at a slash below)
    cuts = [0, *(place + 1 for place, letter in enumerate(shared) if letter == "/")]
    best: list[Home] = []
    most = 0
    for places in _places(beside):
        for cut in cuts:
            homes = [Home(place.files, place.prefix, cut) for place in places]
            found = [sum(home.files.has(home.name(path)) for path in sample) for home in homes]
            if max(found, default=0) > most:
                most = max(found)
                best = [home for home, count in zip(homes, found, strict=True) if count == most]
        if 2 * most > len(sample):
            break
    if not best:
        raise BadInput(
            f"{manifest} lists files that are not there, such as {paths[0]}. They were looked for "
            f"in {beside}, and in the folders and zips in it"
        )
    if len(best) > 1:
        raise BadInput(
            f"the paths of {manifest} fit both {best[0]} and {best[1]}: move the manifest into the "
            "one that is meant"
        )
    return best[0]


def _places(beside: Home) -> Iterator[list[Home]]:
    """Likelier places first. Those that are given together are equally likely."""
    files = beside.files
    yield [beside]
    yield _below(beside)
    above = beside.prefix.removesuffix("/").rpartition("/")[0]
    parent = Home(files, above and f"{above}/")
    if isinstance(files, Folder) and not beside.prefix:
        parent = Home(Folder(files.root.absolute().parent))
    yield [parent]
    yield [Home(parent.files, parent.prefix + AFFECTNET_IMAGES)]
    if isinstance(files, Folder):
        zips = list(_zips(files.root / beside.prefix))
        yield zips
        yield [below for home in zips for below in _below(home)]
        yield [Home(Folder(Path.cwd()))]


def _below(home: Home) -> list[Home]:
    folders = home.files.folders(home.prefix)
    return [Home(home.files, f"{home.prefix}{folder}/") for folder in folders]


def _zips(folder: Path) -> Iterator[Home]:
    for path in sorted(folder.glob("*.zip")):
        try:
            yield Home(Archive(path))
        except BadInput:
            continue  # a broken zip that merely lies beside the manifest
