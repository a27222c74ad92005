"""A replica's end of the Redis transport. Its journals are its buffer through an outage."""

import contextlib
import logging
import os
import secrets
import threading
import time

import redis
from pydantic import SecretStr

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.monitoring.ledger.folder import StateFolder, try_lock, write_atomically
from evenhand.monitoring.ledger.journal_reader import JournalReader
from evenhand.monitoring.ledger.redis_protocol import (
    CONSUMED,
    KEYRING,
    POSITION_SECONDS,
    REQUESTS,
    RESPONSE,
    SECRET,
    SHIPPED,
    SNAPSHOT,
    STREAM,
    check_format,
    connect,
    explain,
    recover,
)
from evenhand.monitoring.prometheus.exposition import MetricSamples

logger = logging.getLogger("evenhand")

SHIP_SECONDS = 0.1
MIRROR_SECONDS = 0.5
DRAIN_SECONDS = 10.0

SHIP = """
if (redis.call('GET', KEYS[2]) or '0') ~= ARGV[1] then return 0 end
redis.call('XADD', KEYS[1], '*', 'writer', ARGV[2], 'start', ARGV[3], 'frames', ARGV[4])
redis.call('SET', KEYS[2], ARGV[5], 'EX', ARGV[6])
return 1
"""
"""Adds an entry only where the last one ended, so that a Redis that lost data leaves no gap."""


class RedisProducer:
    """The `Producer` that ships a state folder's journals to a Redis stream.

    The worker that holds the folder's lock ships them all, but it is safe for any to do so at any
    time.
    """

    def __init__(self, folder: StateFolder, url: SecretStr) -> None:
        self._folder = folder
        self._redis = connect(url)
        self._lock = folder.open_lock("relay")
        self._up = True
        self._shipped: dict[str, int] = {}
        self._mirrored = b""
        self._keyring_file = folder.path / "ring"
        self.keyring = [folder.secret]
        with contextlib.suppress(FileNotFoundError, ValueError):  # Redis has the keyring too
            stored = list(map(bytes.fromhex, self._keyring_file.read_text().split()))
            self.keyring = stored or self.keyring
        with contextlib.suppress(redis.RedisError, OSError):
            # Unless this folder has signed with its own secret, the keyring need not grow by it.
            self._share_secrets(used=self.keyring if any(folder.journals.iterdir()) else [])
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="redis-producer", daemon=True)
        self._thread.start()

    def call(self, request: bytes, *, seconds: float) -> bytes | None:
        reply_key = f"{RESPONSE}{secrets.token_hex(8)}"
        message, deadline = reply_key.encode() + b" " + request, time.monotonic() + seconds
        with contextlib.suppress(redis.RedisError):
            self._ship_all(deadline)  # so that the answer covers all that this replica has recorded
            self._redis.rpush(REQUESTS, message)
            while time.monotonic() < deadline:
                if found := self._redis.blpop([reply_key], 1):
                    return bytes(found[1])
            self._redis.lrem(REQUESTS, 1, message)
        return None

    def samples(self, model: ModelVersion) -> dict[str, str]:
        samples = MetricSamples(model)
        samples.add(
            "buffered_bytes", JournalReader(self._folder.journals).unread_bytes(self._shipped)
        )
        samples.add("redis_up", int(self._up))
        return samples.families()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with contextlib.suppress(redis.RedisError, OSError):
            self._ship_all(time.monotonic() + DRAIN_SECONDS)
        os.close(self._lock)
        self._redis.close()

    def _run(self) -> None:
        mirror_at, pause = 0.0, 0.0
        while not self._closing.wait(pause):
            pause = SHIP_SECONDS
            try:
                leader = try_lock(self._lock)
                if time.monotonic() >= mirror_at:
                    self._share_secrets(used=self.keyring)
                    self._sync(leader=leader)
                    mirror_at = time.monotonic() + MIRROR_SECONDS
                if leader and self._ship():
                    pause = 0
            except (redis.RedisError, OSError, BadInput) as error:
                if self._up:
                    logger.warning("Buffering on disk, as Redis cannot be used: %s", explain(error))
                recover(self._redis)
                self._up, mirror_at, pause = False, 0.0, MIRROR_SECONDS
            else:
                if not self._up:
                    logger.warning("Redis is back")
                self._up = True

    def _ship_all(self, deadline: float) -> None:
        while self._ship() and time.monotonic() < deadline:
            pass

    def _ship(self) -> bool:
        """Ship some of what Redis lacks, and return whether more is waiting."""
        reader = JournalReader(self._folder.journals)
        reached = self._positions(SHIPPED, reader)
        more = False
        for piece in reader.read(reached):
            writer, start, data, _ = piece
            keys = STREAM, SHIPPED + writer
            fields = reached[writer], writer, start, data, piece.end, POSITION_SECONDS
            if self._redis.eval(SHIP, len(keys), *keys, *fields):
                reached[writer] = piece.end
            else:  # another worker sent a part of it meanwhile
                more = True
        self._shipped = reached
        return more or reader.has_backlog

    def _sync(self, *, leader: bool) -> None:
        """Fetch the shipped positions. The leader also frees segments and mirrors the snapshot."""
        reader = JournalReader(self._folder.journals)
        self._shipped = self._positions(SHIPPED, reader)
        if leader:
            reader.release(self._positions(CONSUMED, reader))
            if (mirror := self._redis.get(SNAPSHOT)) and mirror != self._mirrored:
                with contextlib.suppress(OSError):  # shipping is what empties a full disk
                    write_atomically(self._folder.mirror, mirror)
                    self._mirrored = mirror

    def _positions(self, prefix: str, reader: JournalReader) -> dict[str, int]:
        found = self._redis.mget([prefix + writer for writer in reader.writers] or [prefix])
        return {writer: int(at or 0) for writer, at in zip(reader.writers, found, strict=False)}

    def _share_secrets(self, *, used: list[bytes]) -> None:
        """Exchange keyrings with Redis, so that all replicas sign with the first secret it saw.

        A replica that started without Redis has `used` its own, which the others must accept.
        """
        check_format(self._redis)
        first, known = self._redis.pipeline().get(SECRET).smembers(KEYRING).execute()
        if first is None or not set(used) <= set(known):
            batch = (
                self._redis.pipeline()
                .set(SECRET, self.keyring[0], nx=True)
                .sadd(KEYRING, first or self.keyring[0], *used)
            )
            *_, first, known = batch.get(SECRET).smembers(KEYRING).execute()
        keyring = [first, *sorted(set(known) - {first})]
        if keyring != self.keyring:
            self.keyring = keyring
            text = "\n".join(secret.hex() for secret in keyring)
            write_atomically(self._keyring_file, text.encode(), sync=True)
