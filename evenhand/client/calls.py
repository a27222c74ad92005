"""Each route as a function from arguments to a `Call`. The clients make them their methods."""

import base64
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Literal

import orjson

from evenhand.client import answers
from evenhand.client.exchange import Call
from evenhand.core.data_frames import DataFrame, as_arrow

File = bytes | os.PathLike[str] | IO[bytes]
Input = File | str
"""A `str` is the text for a text model, and never a file's name."""
Groups = Mapping[str, str | float | None]
Rows = Iterable[Mapping[str, Any]] | Mapping[str, Any] | File | DataFrame
"""One mapping for each row, a file of CSV or JSON Lines, or a data frame."""

JSON = {"content-type": "application/json"}
FITS_A_HEADER = re.compile(r"[\w./:@+-]+", re.ASCII).fullmatch
TEXT_HINT = " (a str is sent as text; give a file as a pathlib.Path or as bytes)"


@dataclass(frozen=True, slots=True)
class Item:
    """An input of a batch, with context of its own."""

    input: Input
    groups: Groups | None = None
    subject: str | int | None = None
    input_id: str | int | None = None


def predict(
    input: Input,
    *,
    groups: Groups | None = None,
    subject: str | int | None = None,
    input_id: str | int | None = None,
    record: bool = True,
) -> Call[answers.Prediction]:
    """Classify a file (a `Path`, bytes or an open file), or a text (a `str`).

    With `record=False` the answer is not monitored and takes no label, as suits an uptime check.
    """
    item = Item(input, groups, subject, input_id)
    return _recorded(_one("/predict", item, answers.Prediction.model_validate_json), record)


def predict_batch(
    inputs: Iterable[Input | Item],
    *,
    groups: Groups | None = None,
    subject: str | int | None = None,
    record: bool = True,
) -> Call[list[answers.Prediction | answers.Failure]]:
    """Classify up to 256 inputs. One that is refused has a `Failure` in its place."""
    if isinstance(inputs, str | bytes):
        raise TypeError("give a list of inputs; `predict` takes a single one")
    items = [item if isinstance(item, Item) else Item(item) for item in inputs]
    call = _post(
        "/predict/batch",
        {"items": list(map(_as_json, items)), "groups": groups, "subject": subject},
        lambda body: answers.BatchPredictions.model_validate_json(body).predictions,
        idempotent=all(_is_key(item.input_id) for item in items),
    )
    return _recorded(call, record)


def predict_faces(
    photo: File,
    *,
    groups: Groups | None = None,
    subject: str | int | None = None,
    input_id: str | int | None = None,
    record: bool = True,
) -> Call[list[answers.FacePrediction]]:
    """Find and classify every face in a photo, the largest first."""
    call = _one(
        "/predict/faces",
        Item(photo, groups, subject, input_id),
        lambda body: answers.FacePredictions.model_validate_json(body).faces,
    )
    # The input id goes to the largest face alone.
    return _recorded(replace(call, idempotent=False), record)


def feedback(
    id: str | None = None,
    label: str | int | None = None,
    *,
    input_id: str | int | None = None,
    groups: Groups | None = None,
    kind: Literal["sample", "report"] = "sample",
) -> Call[answers.FeedbackResult]:
    """Give the true `label` of the prediction with this `id`, or this `input_id`."""
    return feedback_batch(
        {"id": id, "label": label, "input_id": input_id, "groups": groups, "kind": kind}
    )


def feedback_batch(labels: Rows) -> Call[answers.FeedbackResult]:
    """Give many labels, each with the keys that `feedback` takes."""
    return _post("/feedback", _rows(labels), answers.FeedbackResult.model_validate_json)


def export_feedback() -> Call[bytes]:
    """The labels collected so far, as a CSV manifest that `evenhand train` takes."""
    return Call("/feedback/export", bytes)


def events(rows: Rows) -> Call[answers.EventsResult]:
    """Record predictions that were made elsewhere, in the log format."""
    sent = _rows(rows)
    each = [sent] if isinstance(sent, Mapping) else sent
    keyed = isinstance(each, list) and all(_is_key(row.get("id")) for row in each)
    return _post("/events", sent, answers.EventsResult.model_validate_json, idempotent=keyed)


def status() -> Call[answers.Status]:
    """The alerts that are on, and each model version's recent figures."""
    return Call("/status", answers.Status.model_validate_json)


def metrics() -> Call[str]:
    """Prometheus's text format."""
    return Call("/metrics", bytes.decode)


def model() -> Call[answers.ModelSummary]:
    """The served model's classes and kind of input."""
    return Call("/model", answers.ModelSummary.model_validate_json)


def reference() -> Call[answers.References]:
    """What each version's traffic is compared with."""
    return Call("/reference", answers.References.model_validate_json)


def adopt_reference(
    since: str | datetime = "1h",
    until: str | datetime | None = None,
    *,
    model: str | None = None,
    force: bool = False,
) -> Call[answers.Reference]:
    """Make a span of live traffic the reference. A time may be how long ago, such as `30m`."""
    span = {"since": since, "until": until, "model": model, "force": force}
    return _post("/reference/adopt", span, answers.Reference.model_validate_json, idempotent=False)


def revert_reference(*, model: str | None = None) -> Call[answers.Reference]:
    """Undo the last adoption."""
    parse = answers.Reference.model_validate_json
    return _post("/reference/revert", {"model": model}, parse, idempotent=False)


def _one[Result](path: str, item: Item, parse: Callable[[bytes], Result]) -> Call[Result]:
    """A file is the bare body, which is the quickest, unless headers cannot spell its context."""
    keyed = _is_key(item.input_id)
    if isinstance(item.input, str):
        return replace(_post(path, _as_json(item), parse, idempotent=keyed), hint=TEXT_HINT)
    groups, keys = item.groups or {}, {"x-subject": item.subject, "x-input-id": item.input_id}
    headers = {name: str(key) for name, key in keys.items() if key is not None}
    words = [*groups, *groups.values(), *headers.values()]
    if not all(isinstance(word, str) and FITS_A_HEADER(word) for word in words):
        return _post(path, _as_json(item), parse, idempotent=keyed)
    if groups:
        headers["x-groups"] = ",".join(f"{name}={group}" for name, group in groups.items())
    return Call(path, parse, _read(item.input), headers, idempotent=keyed)


def _recorded[Result](call: Call[Result], record: bool) -> Call[Result]:
    return call if record else replace(call, headers={**call.headers, "x-record": "false"})


def _post[Result](
    path: str, body: object, parse: Callable[[bytes], Result], *, idempotent: bool = True
) -> Call[Result]:
    if isinstance(body, bytes):
        return Call(path, parse, body, idempotent=idempotent)
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return Call(path, parse, orjson.dumps(body, _for_json, options), JSON, idempotent)


def _as_json(item: Item) -> dict[str, object]:
    about = {"groups": item.groups, "subject": item.subject, "input_id": item.input_id}
    if isinstance(item.input, str):
        return {"text": item.input, **about}
    return {"data": base64.b64encode(_read(item.input)).decode(), **about}


def _rows(rows: Any) -> Any:
    if isinstance(rows, str | bytes | os.PathLike) or hasattr(rows, "read"):
        return _read(rows)
    if isinstance(rows, DataFrame):
        return as_arrow(rows).to_pylist()
    return rows if isinstance(rows, Mapping) else list(rows)


def _for_json(value: Any) -> Any:
    """For other mappings, decimals, and pandas's timestamps and empty cells."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, Decimal):
        return str(value)
    return value.isoformat() if isinstance(value, datetime) else dict(value)


def _read(file: Any) -> bytes:
    if isinstance(file, os.PathLike):
        return Path(file).read_bytes()
    content = file.read() if hasattr(file, "read") else file
    if not isinstance(content, bytes | bytearray | memoryview):
        raise TypeError(
            "give a file as a pathlib.Path, as bytes or opened in binary mode,"
            f" not as {type(content).__name__}"
        )
    return bytes(content)


def _is_key(key: object) -> bool:
    return key is not None and key != ""
