"""The monitor's end of the Redis transport."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import redis
from pydantic import SecretStr

from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.journal_reader import READ_BYTES, JournalSlice
from evenhand.monitoring.ledger.redis_protocol import (
    CONSUMED,
    POSITION_SECONDS,
    REQUESTS,
    SNAPSHOT,
    STREAM,
    claim,
    connect,
    explain,
    recover,
)
from evenhand.monitoring.ledger.transport import RpcRequest

logger = logging.getLogger("evenhand")

ENTRIES_PER_READ = 64


class RedisConsumer:
    """The `Consumer` that reads the journals from a Redis stream."""

    def __init__(self, folder: StateFolder, url: SecretStr) -> None:
        self._redis = connect(url)
        self._secret = folder.secret
        self._unacknowledged: list[bytes] = []
        self._after = b"0"
        self._writers: set[str] = set()
        self.has_backlog = False
        self.disconnected_since: float | None = None
        self.full_since: float | None = None

    def read(self, cursors: Mapping[str, int]) -> list[JournalSlice]:
        reached: dict[str, int] = {}
        slices: list[JournalSlice] = []
        room, more = 4 * READ_BYTES, self._claim()
        while more and room > 0:
            entries = self._entries()
            more = len(entries) == ENTRIES_PER_READ
            for self._after, fields in entries:
                writer, start = fields[b"writer"].decode(), int(fields[b"start"])
                self._unacknowledged.append(self._after)
                self._writers.add(writer)
                seen = max(0, reached.get(writer, cursors.get(writer, 0)) - start)
                if data := fields[b"frames"][seen:]:
                    slices.append(JournalSlice(writer, start + seen, data, frames.decode_all(data)))
                    reached[writer] = slices[-1].end
                    room -= len(data)
        self.has_backlog = more
        return slices

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        with self._catching_errors():
            if self._unacknowledged:
                self._redis.xdel(STREAM, *self._unacknowledged)
                self._unacknowledged, self._after = [], b"0"
            batch = self._redis.pipeline(transaction=False)
            for writer in self._writers:
                batch.set(CONSUMED + writer, cursors[writer], ex=POSITION_SECONDS)
            batch.execute()
            self._writers = set()

    def publish(self, mirror: Callable[[], bytes]) -> None:
        if self.disconnected_since is None:
            with self._catching_errors():
                self._redis.set(SNAPSHOT, mirror())
                self.full_since = None

    def next_request(self, seconds: float) -> RpcRequest | None:
        if self.disconnected_since is not None:
            time.sleep(seconds)
            return None
        with self._catching_errors():
            if seconds < 0.01:  # to BLPOP, no time at all means for ever
                message = self._redis.lpop(REQUESTS)
            else:
                _, message = self._redis.blpop([REQUESTS], seconds) or (None, None)
            if message:
                reply_key, _, body = message.partition(b" ")
                return RpcRequest(body, partial(self._reply, reply_key))
        return None

    def close(self) -> None:
        self._redis.close()

    def _claim(self) -> bool:
        with self._catching_errors():
            claim(self._redis, self._secret)
            if self.disconnected_since is not None:
                logger.warning("The monitor can use Redis again")
            self.disconnected_since = None
            return True
        return False

    def _entries(self) -> list[tuple[bytes, dict[bytes, bytes]]]:
        with self._catching_errors():
            return list(self._redis.xrange(STREAM, b"(" + self._after, count=ENTRIES_PER_READ))
        return []

    def _reply(self, reply_key: bytes, response: bytes) -> None:
        with self._catching_errors():
            self._redis.pipeline().rpush(reply_key, response).expire(reply_key, 60).execute()

    @contextlib.contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError:
            # What it refused is tried again after `acknowledge` has made room.
            self.full_since = self.full_since or time.time()
        except redis.RedisError as error:
            if self.disconnected_since is None:
                logger.warning("The monitor cannot use Redis: %s", explain(error))
                self.disconnected_since = time.time()
            recover(self._redis)
            # A Redis that restarts may number its entries anew, so the ids read so far are void.
            self._unacknowledged, self._after = [], b"0"
