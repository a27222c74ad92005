"""Find the folder or zip that a manifest's paths start from."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import BadInput
from evenhand.training.data.readers.files import FileSource, FolderSource, ZipSource

SAMPLED_PATHS = 64
AFFECTNET_IMAGES = "Manually_Annotated_Images/"


@dataclass(frozen=True, slots=True)
class ManifestRoot:
    """The folder, on disk or in a zip, that a manifest's paths are relative to."""

    files: FileSource
    prefix: str = ""
    strip: int = 0
    """How many characters to drop from each path: they name a folder on another machine."""

    def __str__(self) -> str:
        return os.path.normpath(self.files.root / self.prefix)

    def name(self, path: str) -> str:
        return path if path.startswith("/") and not self.strip else self.prefix + path[self.strip :]

    def read(self, path: str) -> bytes:
        return self.files.read(self.name(path))


def find_root(manifest: str, paths: Sequence[str], start: ManifestRoot) -> ManifestRoot:
    """The root under which most of the paths are files: `start`, or else one near it."""
    sample = paths[:: max(len(paths) // SAMPLED_PATHS, 1)]
    shared = os.path.commonprefix(list(paths))  # noqa: RUF071 (it is cut at a slash below)
    strips = [0, *(place + 1 for place, letter in enumerate(shared) if letter == "/")]
    best: list[ManifestRoot] = []
    most_found = 0
    for candidates in _candidate_roots(start):
        for strip in strips:
            roots = [ManifestRoot(place.files, place.prefix, strip) for place in candidates]
            found = [sum(root.files.has(root.name(path)) for path in sample) for root in roots]
            if max(found, default=0) > most_found:
                most_found = max(found)
                best = [
                    root for root, count in zip(roots, found, strict=True) if count == most_found
                ]
        if 2 * most_found > len(sample):
            break
    if not best:
        raise BadInput(
            f"{manifest} lists files that are not there, such as {paths[0]}. They were looked for "
            f"in {start}, and in the folders and zips in it"
        )
    if len(best) > 1:
        raise BadInput(
            f"the paths of {manifest} fit both {best[0]} and {best[1]}: move the manifest into the "
            "one that is meant"
        )
    return best[0]


def _candidate_roots(start: ManifestRoot) -> Iterator[list[ManifestRoot]]:
    """Likelier places first. Those that are given together are equally likely."""
    files = start.files
    yield [start]
    yield _subfolders(start)
    above = start.prefix.removesuffix("/").rpartition("/")[0]
    parent = ManifestRoot(files, above and f"{above}/")
    if isinstance(files, FolderSource) and not start.prefix:
        parent = ManifestRoot(FolderSource(files.root.absolute().parent))
    yield [parent]
    yield [ManifestRoot(parent.files, parent.prefix + AFFECTNET_IMAGES)]
    if isinstance(files, FolderSource):
        zips = list(_zips(files.root / start.prefix))
        yield zips
        yield [below for root in zips for below in _subfolders(root)]
        yield [ManifestRoot(FolderSource(Path.cwd()))]


def _subfolders(root: ManifestRoot) -> list[ManifestRoot]:
    folders = root.files.folders(root.prefix)
    return [ManifestRoot(root.files, f"{root.prefix}{folder}/") for folder in folders]


def _zips(folder: Path) -> Iterator[ManifestRoot]:
    for path in sorted(folder.glob("*.zip")):
        try:
            yield ManifestRoot(ZipSource(path))
        except BadInput:
            continue  # a broken zip that merely lies beside the manifest
