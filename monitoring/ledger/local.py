"""The transport within one state folder: the monitor reads the journals where they lie."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.tail import Excerpt, Tail
from evenhand.monitoring.ledger.transport import Question

ADDRESS_BYTES = 100
"""The kernel takes no longer path for a socket."""
PEER_SECONDS = 3.0


class LocalLink:
    def __init__(self, folder: StateFolder) -> None:
        self._socket = folder.socket
        self.ring = [folder.secret]

    def ask(self, question: bytes, *, seconds: float) -> bytes | None:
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
                    _send(peer, question)
                    return _receive(peer)
                break
        return None

    def samples(self, model: ModelVersion) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass


class LocalSource:
    on_duty = True
    behind = False
    cut_off_since: float | None = None

    def __init__(self, folder: StateFolder) -> None:
        self._journals = folder.journals
        folder.socket.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with _address(folder.socket) as address:
            self._listener.bind(address)
        self._listener.listen()

    def read(self, cursors: Mapping[str, int]) -> list[Excerpt]:
        tail = Tail(self._journals)
        excerpts = tail.read(cursors)
        self.behind = tail.cut_short
        return excerpts

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        Tail(self._journals).release(cursors)

    def publish(self, mirror: Callable[[], bytes]) -> None:
        pass

    def wait(self, seconds: float) -> Question | None:
        self._listener.settimeout(seconds)
        try:
            peer, _ = self._listener.accept()
        except TimeoutError, BlockingIOError:
            return None
        peer.settimeout(PEER_SECONDS)
        with contextlib.suppress(OSError):
            return Question(_receive(peer), partial(_reply, peer))
        peer.close()
        return None

    def close(self) -> None:
        self._listener.close()


def _reply(peer: socket.socket, answer: bytes) -> None:
    with peer, contextlib.suppress(OSError):
        _send(peer, answer)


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
