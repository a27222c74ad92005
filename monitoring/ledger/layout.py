"""Which ledger in a state folder belongs to which model."""

from pathlib import Path
from urllib.parse import quote

import orjson

from evenhand.core.settings import Settings
from evenhand.monitoring.ledger.folder import create_once, using
from evenhand.monitoring.ledger.snapshot import SnapshotFile


def for_model(settings: Settings, name: str | None) -> Settings:
    """The settings with `state` as the folder of this model's ledger.

    A folder that the user chose is shared by all who are given it. The default one belongs to the
    first model that used it, and each other name gets a folder inside it.
    """
    if name is None or "state" in settings.model_fields_set:
        return settings
    root = settings.state.expanduser()
    with using(root):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        owners = create_once(root / "owners", lambda: orjson.dumps(_recorded_names(root) or [name]))
    if orjson.dumps(name) in owners:
        return settings
    return settings.model_copy(update={"state": root / f"model-{quote(name, safe='')}"})


def ledger_folders(state: Path) -> list[Path]:
    """Every folder in a state folder that has, or may get, a ledger of its own."""
    patterns = "format", "redis/format", "model-*/format", "model-*/redis/format"
    return [file.parent for pattern in patterns for file in sorted(state.glob(pattern))]


def _recorded_names(root: Path) -> list[str]:
    """The models of a folder from a release that let all of them share it."""
    files = root / "snapshot.json", root / "redis" / "snapshot.json", root / "redis" / "mirror.json"
    snapshots = (SnapshotFile(file).read() for file in files)
    return sorted({model.name for each in snapshots for model in each.models().values()})
