"""Starts a server for the command line, and announces its URL once it answers."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.installation import IMPORT_ROOT
from evenhand.core.log_format import LogFormat
from evenhand.core.logs import configure_logging
from evenhand.core.outcomes import NO_OUTCOMES
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.settings import load_settings

type Announce = Callable[[str], None]


def serve_model(model: str, *, host: str, port: int, announce: Announce, **options: Any) -> None:
    """Run the BentoML service until a signal stops it. `announce` is given its URL.

    `options` are settings, which reach the workers through the environment.
    """
    outcomes = load_settings(**options).outcomes
    if model != "faces" or outcomes != NO_OUTCOMES:
        from evenhand.service.inputs.decoders import decoder_for
        from evenhand.service.model import store

        manifest = store.find(model).with_outcomes(outcomes).manifest
        decoder_for(manifest.input)  # so that a missing extra is named before any worker starts
        model = manifest.tag
    with _listen(host, port) as probe:
        address, port = probe.getsockname()[:2]
    for name, value in options.items():
        if value is not None:
            os.environ[f"EVENHAND_{name.upper()}"] = str(value)

    import bentoml

    _announce_when_ready(address, port, announce)
    bentoml.serve(
        "evenhand.service.bento.definition:Classifier",
        args={"model": model},
        working_dir=str(IMPORT_ROOT),
        host=address,
        port=port,
        blocking=True,
    )


def serve_monitor(
    reference: Path | None,
    *,
    name: str | None,
    log_format: LogFormat,
    classes: Sequence[str],
    host: str,
    port: int,
    announce: Announce,
    **options: Any,
) -> None:
    """Run the same app without a classifier, in this process. `options` are settings."""
    from evenhand.core.model_version import UNNAMED_VERSION, ModelVersion
    from evenhand.monitoring.ledger.layout import for_model
    from evenhand.monitoring.worker.recorder import Recorder
    from evenhand.service.bento.upkeep import serve_alone
    from evenhand.service.http.worker_table import WorkerTable
    from evenhand.service.routes.app import App

    settings = load_settings(**options)
    configure_logging(settings, "server")
    if reference is None and settings.redis_url is None:
        raise BadInput("give --reference LOG, or set EVENHAND_REDIS_URL to monitor replicas")
    log, log_format = None, replace(log_format, outcomes=settings.outcomes)
    if reference:
        log, log_format = _read_reference(reference, log_format, classes)
        settings = settings.model_copy(update=asdict(log_format.outcomes))
    with _listen(host, port) as listener:
        title, _, version = (name or UNNAMED_VERSION[0]).partition(":")
        own = for_model(settings, title if reference else None)
        recorder = Recorder(own, serving=False, log_format=log_format)
        try:
            model = None
            if log is not None:
                model = ModelVersion(title, version or UNNAMED_VERSION[1], log.classes, {})
                recorder.register(model, log)
            app = App(settings, recorder, table := WorkerTable(), model=model)
            address, port = listener.getsockname()[:2]
            _announce_when_ready(address, port, announce)
            serve_alone(app, listener, settings, table)
        finally:
            recorder.close()


def _read_reference(
    file: Path, log_format: LogFormat, classes: Sequence[str]
) -> tuple[PredictionLog, LogFormat]:
    """It also says, on standard error, what events may be misread by."""
    from evenhand.core.log_reader import read_reference
    from evenhand.core.tables import read_table

    table = read_table(file, expect=log_format.expected)
    log, log_format = read_reference(table, log_format, known=classes)
    if absent := [name for name in log_format.named if not table.find(name)]:
        print(f"{file} has no column {', '.join(absent)}; events may.", file=sys.stderr)
    if len(log.classes) == 2 and log_format.outcomes.threshold is None:
        print(
            "A row without `predicted` is judged at a score of 0.5. If the model uses another"
            " threshold, give --threshold.",
            file=sys.stderr,
        )
    return log, log_format


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadInput(f"cannot listen on {host} port {port}: {error.strerror}") from None


def _announce_when_ready(address: str, port: int, announce: Announce) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)

    def wait() -> None:
        while True:
            connection = HTTPConnection(host, port)
            try:
                connection.request("GET", "/readyz")
                connection.getresponse()
                break
            except OSError, HTTPException:
                time.sleep(0.05)
            finally:
                connection.close()
        announce(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")

    threading.Thread(target=wait, daemon=True).start()
