"""A replica's end of Redis Streams. Its journals are its buffer through an outage."""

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
from evenhand.monitoring.ledger import redis_consumer
from evenhand.monitoring.ledger.folder import StateFolder, replace, try_lock
from evenhand.monitoring.ledger.tail import Tail
from evenhand.monitoring.prometheus.exposition import Samples

logger = logging.getLogger("evenhand")

SHIP_SECONDS = 0.1
MIRROR_SECONDS = 0.5
DRAIN_SECONDS = 10.0
SECRET, RING = redis_consumer.PREFIX + "secret", redis_consumer.PREFIX + "ring"

SHIP = """
if (redis.call('GET', KEYS[2]) or '0') ~= ARGV[1] then return 0 end
redis.call('XADD', KEYS[1], '*', 'writer', ARGV[2], 'start', ARGV[3], 'frames', ARGV[4])
redis.call('SET', KEYS[2], ARGV[5], 'EX', ARGV[6])
return 1
"""
"""Adds an entry only where the last one ended, so that a Redis that went back leaves no gap."""


class RedisProducer:
    """Of a folder's workers one ships all journals, but it is safe for any to do so at any time."""

    def __init__(self, folder: StateFolder, url: SecretStr) -> None:
        self._folder = folder
        self._redis = redis_consumer.connect(url)
        self._lock = folder.open_lock("relay")
        self._up = True
        self._shipped: dict[str, int] = {}
        self._mirrored = b""
        self._ring_file = folder.path / "ring"
        self.ring = [folder.secret]
        with contextlib.suppress(FileNotFoundError):
            self.ring = list(map(bytes.fromhex, self._ring_file.read_text().split()))
        with contextlib.suppress(redis.RedisError, OSError):
            # Unless this folder has signed with its own secret, the ring need not grow by it.
            self._share_secrets(used=self.ring if any(folder.journals.iterdir()) else [])
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)
        self._thread.start()

    def ask(self, question: bytes, *, seconds: float) -> bytes | None:
        asker = f"{redis_consumer.PREFIX}answer:{secrets.token_hex(8)}"
        message, deadline = asker.encode() + b" " + question, time.monotonic() + seconds
        with contextlib.suppress(redis.RedisError):
            self._ship_all(deadline)  # so that the answer covers all that this replica has recorded
            self._redis.rpush(redis_consumer.QUESTIONS, message)
            while time.monotonic() < deadline:
                if found := self._redis.blpop([asker], 1):
                    return bytes(found[1])
            self._redis.lrem(redis_consumer.QUESTIONS, 1, message)
        return None

    def samples(self, model: ModelVersion) -> dict[str, str]:
        samples = Samples(model)
        samples.add("buffered_bytes", Tail(self._folder.journals).unread_bytes(self._shipped))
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
                    self._share_secrets(used=self.ring)
                    self._look_after(leader=leader)
                    mirror_at = time.monotonic() + MIRROR_SECONDS
                if leader and self._ship():
                    pause = 0
            except (redis.RedisError, OSError, BadInput) as error:
                if self._up:
                    logger.warning("Buffering on disk, as Redis cannot be used: %s", error)
                self._up, mirror_at, pause = False, 0.0, MIRROR_SECONDS
            else:
                if not self._up:
                    logger.warning("Redis is back")
                self._up = True

    def _ship_all(self, deadline: float) -> None:
        while self._ship() and time.monotonic() < deadline:
            pass

    def _ship(self) -> bool:
        """Returns whether more is waiting."""
        tail = Tail(self._folder.journals)
        reached = self._positions(redis_consumer.SHIPPED, tail)
        more = False
        for excerpt in tail.read(reached):
            writer, start, data, _ = excerpt
            keys = redis_consumer.STREAM, redis_consumer.SHIPPED + writer
            fields = (
                reached[writer],
                writer,
                start,
                data,
                excerpt.end,
                redis_consumer.POSITION_SECONDS,
            )
            if self._redis.eval(SHIP, len(keys), *keys, *fields):
                reached[writer] = excerpt.end
            else:  # another worker sent a part of it meanwhile
                more = True
        self._shipped = reached
        return more or tail.cut_short

    def _look_after(self, *, leader: bool) -> None:
        tail = Tail(self._folder.journals)
        self._shipped = self._positions(redis_consumer.SHIPPED, tail)
        if leader:
            tail.release(self._positions(redis_consumer.CONSUMED, tail))
            if (mirror := self._redis.get(redis_consumer.SNAPSHOT)) and mirror != self._mirrored:
                with contextlib.suppress(OSError):  # shipping is what empties a full disk
                    replace(self._folder.mirror, mirror)
                    self._mirrored = mirror

    def _positions(self, prefix: str, tail: Tail) -> dict[str, int]:
        found = self._redis.mget([prefix + writer for writer in tail.writers] or [prefix])
        return {writer: int(at or 0) for writer, at in zip(tail.writers, found, strict=False)}

    def _share_secrets(self, *, used: list[bytes]) -> None:
        """All sign with the first secret that Redis saw. One that began without it has its own."""
        redis_consumer.check_format(self._redis)
        first, known = self._redis.pipeline().get(SECRET).smembers(RING).execute()
        if first is None or not set(used) <= set(known):
            batch = (
                self._redis.pipeline()
                .set(SECRET, self.ring[0], nx=True)
                .sadd(RING, first or self.ring[0], *used)
            )
            *_, first, known = batch.get(SECRET).smembers(RING).execute()
        ring = [first, *sorted(set(known) - {first})]
        if ring != self.ring:
            self.ring = ring
            replace(self._ring_file, "\n".join(secret.hex() for secret in ring).encode(), sync=True)
