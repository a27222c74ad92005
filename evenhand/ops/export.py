"""Writes a folder with all that it takes to deploy Evenhand and be paged by it."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.settings import load_settings
from evenhand.ops.folder import OpsFolder
from evenhand.ops.manual import html_pages
from evenhand.ops.options import Options
from evenhand.ops.prometheus_rule import PROMETHEUS_RULE, prometheus_rule
from evenhand.ops.result import RUNBOOKS_NOTE, OpsResult, prometheus_command
from evenhand.ops.scrape_token import read_token_file
from evenhand.ops.shipped import SOURCE_ROOT, shipped_files
from evenhand.ops.substitution import substituted


def write_ops(path: Path, *, force: bool = False, **given: Any) -> OpsResult:
    """Write or update the folder. Of the `Options`, those not given are as in its last run."""
    path = path.expanduser().resolve()
    if path == SOURCE_ROOT.resolve():
        raise BadInput(f"{path} holds the files that ops starts from; name another folder")
    try:
        return _write(path, force, given)
    except OSError as error:
        raise BadInput(f"{error.filename or path} cannot be written: {error.strerror}") from None


def _write(path: Path, force: bool, given: dict[str, Any]) -> OpsResult:
    folder = OpsFolder(path, force=force)
    try:
        options = Options(**dict(folder.record.options) | given)
    except ValidationError as error:
        raise BadInput(f"bad option: {describe_invalid(error)}") from None
    shipped = shipped_files()
    same_state = options.state == folder.record.options.state
    earlier = folder.record.token_file if same_state else None
    token = read_token_file(load_settings(state=options.state), path, earlier=earlier)
    files = substituted(shipped, options, token_file=token.path)
    # What is generated follows the user's own thresholds and runbook steps.
    sources = folder.with_edits(files)
    files |= html_pages(sources) | {PROMETHEUS_RULE: prometheus_rule(sources, options)}
    notes = token.note, "" if options.runbook_url else RUNBOOKS_NOTE
    return OpsResult(
        folder=path,
        options=options,
        files=folder.write(files, options, token.path),
        token_file=token.path,
        prometheus_command=prometheus_command(path),
        notes=[note for note in notes if note],
    )
