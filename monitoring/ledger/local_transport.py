"""The transport without Redis: the monitor reads the journals in the workers' state folder.

Remote procedure calls go over a Unix socket in that folder.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.journal_reader import JournalReader, JournalSlice
from evenhand.monitoring.ledger.transport import RpcRequest

ADDRESS_BYTES = 100
"""The kernel takes no longer path for a socket."""
PEER_SECONDS = 3.0


class LocalProducer:
    """The `Producer` for a monitor on the same state folder. It has nothing to ship."""

    def __init__(self, folder: StateFolder) -> None:
        self._socket = folder.socket
        self.keyring = [folder.secret]

    def call(self, request: bytes, *, seconds: float) -> bytes | None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            with socket.socket(socket.AF_UNIX) as peer:
                peer.settimeout(left)
                try:
                    with _address(self._socket) as address:
                        peer.connect(address)
                except OSError:  # it may be starting
                    time.sleep(0.05)
                    continue
                with contextlib.suppress(OSError):
                    _send(peer, request)
                    return _receive(peer)
                break
        return None

    def samples(self, model: ModelVersion) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass


class LocalConsumer:
    """The `Consumer` that reads the journal files directly."""

    has_backlog = False
    disconnected_since: float | None = None
    full_since: float | None = None

    def __init__(self, folder: StateFolder) -> None:
        self._journals = folder.journals
        folder.socket.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with _address(folder.socket) as address:
            self._listener.bind(address)
        self._listener.listen()

    def read(self, cursors: Mapping[str, int]) -> list[JournalSlice]:
        reader = JournalReader(self._journals)
        slices = reader.read(cursors)
        self.has_backlog = reader.has_backlog
        return slices

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        JournalReader(self._journals).release(cursors)

    def publish(self, mirror: Callable[[], bytes]) -> None:
        pass

    def next_request(self, seconds: float) -> RpcRequest | None:
        self._listener.settimeout(seconds)
        try:
            peer, _ = self._listener.accept()
        except TimeoutError, BlockingIOError:
            return None
        peer.settimeout(PEER_SECONDS)
        with contextlib.suppress(OSError):
            return RpcRequest(_receive(peer), partial(_reply, peer))
        peer.close()
        return None

    def close(self) -> None:
        self._listener.close()


def _reply(peer: socket.socket, response: bytes) -> None:
    with peer, contextlib.suppress(OSError):
        _send(peer, response)


def _send(peer: socket.socket, message: bytes) -> None:
    peer.sendall(len(message).to_bytes(8) + message)


def _receive(peer: socket.socket) -> bytes:
    with peer.makefile("rb") as stream:
        size = int.from_bytes(stream.read(8))
        message = stream.read(size)
    if not 0 < len(message) == size:
        raise ConnectionResetError
    return message


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    if len(bytes(path)) <= ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
