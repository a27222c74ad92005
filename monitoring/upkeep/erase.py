"""`ledger erase`: has each ledger's monitor forget some subjects or input ids."""

import contextlib
import re
import time
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from evenhand.core.errors import BadInput, Unavailable
from evenhand.core.settings import Settings
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.ids import IdSigner
from evenhand.monitoring.ledger.journal import SUFFIX
from evenhand.monitoring.ledger.recovery import DAMAGED
from evenhand.monitoring.upkeep.calls import Call, monitor_of, settings_of, uses_redis
from evenhand.monitoring.upkeep.contents import DATABASE, existing_ledgers

JOURNAL_SECONDS, CALL_SECONDS = 60.0, 1_800.0


class Erased(BaseModel):
    predictions: int = 0
    labels: int = 0

    def __str__(self) -> str:
        if not (self.predictions or self.labels):
            return "Nothing matched. Keys are compared as they were sent, in their letter case."
        return f"Erased {self.predictions:,} prediction(s) and {self.labels:,} label(s)."


def erase(
    state: Path, settings: Settings, *, subjects: Sequence[str], input_ids: Sequence[str]
) -> Erased:
    """It covers all that was recorded before this call. If it fails, it can be run again."""
    erased, names = Erased(), _spellings(input_ids)
    paths = existing_ledgers(state)
    replicas = [
        path for path in paths if uses_redis(path, state) and not (path / DATABASE).exists()
    ]
    if replicas == paths or any(any(path.glob(f"journals/*{SUFFIX}")) for path in replicas):
        raise BadInput(f"{replicas[0]} is a replica's; run this on the monitor's state folder")
    for copy in (path / DAMAGED for path in paths):
        if copy.exists():
            raise BadInput(f"nothing can be erased from {copy}; delete it or move it away first")
    for path in [path for path in paths if path not in replicas]:
        own = settings_of(path, state, settings)
        folder = StateFolder(own)
        whom = [_subject_hashes(folder, _spellings(subjects)), names]
        with monitor_of(folder, own, seconds=CALL_SECONDS) as call:
            _empty_journals(folder, call)
            after: int | None = 0
            while after is not None:
                predictions, labels, after = call("erase", [*whom, after])
                erased.predictions += predictions
                erased.labels += labels
    return erased


def _spellings(keys: Sequence[str]) -> list[str]:
    """Each key in both Unicode forms, and as JSON gives a whole number that was sent as 14.0."""
    keys = [re.sub(r"^(\d+)\.0$", form, key.strip()) for key in keys for form in (r"\g<0>", r"\1")]
    return [
        *{*keys, *(unicodedata.normalize(form, key) for key in keys for form in ("NFC", "NFD"))}
    ]


def _subject_hashes(folder: StateFolder, subjects: Sequence[str]) -> list[int]:
    """Under each secret that a replica may have used."""
    keyring = [folder.secret]
    with contextlib.suppress(FileNotFoundError):
        keyring += map(bytes.fromhex, (folder.path / "ring").read_text().split())
    return [IdSigner([secret]).subject(name) for secret in keyring for name in subjects]


def _empty_journals(folder: StateFolder, call: Call) -> None:
    """Wait until the segments that exist now have been committed and deleted."""
    segments = list(folder.journals.glob(f"*{SUFFIX}"))
    deadline = time.monotonic() + JOURNAL_SECONDS
    try:
        while left := [segment for segment in segments if segment.exists()]:
            if len(left) < len(segments):
                segments, deadline = left, time.monotonic() + JOURNAL_SECONDS
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"the journals in {folder.path} are not being read, so nothing there has been"
                    " erased. Run this again once its server and its monitor are running"
                )
            folder.rotation.touch(0o600)
            call("commit", None)
            time.sleep(0.2)
    finally:
        folder.rotation.unlink(missing_ok=True)
