"""A server of the bundled model that lasts for one demo and shares nothing with any other."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from evenhand.core.errors import BadInput
from evenhand.core.local_tokens import DEFAULT_STATE, READ_TOKEN_FILE

USUAL_PORT = 3000


@contextmanager
def temporary_server(port: int | None) -> Iterator[httpx.Client]:
    """Start the server, and give a client of it.

    It listens on `port`; without one, on the usual port if that is free and else on any.
    """
    port = _free_port(port)
    # The user's own settings could name a production ledger or Redis.
    settings = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("EVENHAND_")
    }
    token = settings["EVENHAND_TOKEN"] = secrets.token_hex(24)
    with suppress(OSError):  # so that a Prometheus set up for `serve` sees the groups too
        usual = DEFAULT_STATE.expanduser() / READ_TOKEN_FILE
        settings["EVENHAND_READ_TOKEN"] = usual.read_text().strip()
    # So that `kill` unwinds through here as Ctrl-C does, and leaves no server behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="evenhand-demo-") as folder,
        (log := Path(folder, "server.log")).open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-m", "evenhand", "serve", f"--port={port}", "--workers=1"],
            env=settings
            | {"EVENHAND_STATE": f"{folder}/state", "BENTOML_HOME": f"{folder}/bentoml"},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as server,
    ):
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Authorization": f"Bearer {token}"},
                timeout=60,
                trust_env=False,
            ) as http:
                while server.poll() is None and not _monitor_is_ready(http):
                    time.sleep(0.1)
                if server.returncode is not None:
                    raise BadInput(f"the demo's server did not start:\n{log.read_text()}")
                yield http
        finally:
            server.terminate()


def _free_port(port: int | None) -> int:
    for candidate in (USUAL_PORT, 0) if port is None else (port,):
        with suppress(OSError), socket.create_server(("127.0.0.1", candidate)) as listener:
            return int(listener.getsockname()[1])
    raise BadInput(f"cannot listen on port {port}: choose another with --port")


def _monitor_is_ready(http: httpx.Client) -> bool:
    with suppress(httpx.HTTPError):
        return bool(http.get("/status").raise_for_status().json()["models"])
    return False
