"""The monitor's end of Redis Streams, and the names that both ends use.

An entry is a stretch of one journal, marked with its position. The monitor skips what it has
read before, so an entry may safely arrive twice; and a replica keeps its journal until the
monitor has acknowledged it, so Redis may safely lose one.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from hashlib import blake2s
from typing import Any

import redis
from pydantic import SecretStr
from redis.backoff import NoBackoff
from redis.retry import Retry

from evenhand.core.errors import BadInput
from evenhand.monitoring.ledger import frames
from evenhand.monitoring.ledger.folder import FORMAT, StateFolder, require_format
from evenhand.monitoring.ledger.tail import READ_BYTES, Excerpt
from evenhand.monitoring.ledger.transport import Question

logger = logging.getLogger("evenhand")

PREFIX = "{evenhand}:"
STREAM, QUESTIONS, SNAPSHOT, LEASE = (
    PREFIX + name for name in ("journals", "questions", "snapshot", "monitor")
)
SHIPPED, CONSUMED = PREFIX + "shipped:", PREFIX + "consumed:"
"""Followed by a writer's name: its journal is in the stream, or in the ledger, up to here."""
POSITION_SECONDS = 29 * 86_400
LEASE_SECONDS = 15
ENTRIES_AT_ONCE = 64

TAKE_LEASE = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
"""
"""A full Redis lets a script go on once it has written, hence the DEL: only reading frees room."""


def connect(url: SecretStr) -> Any:
    """Nothing is retried in the client: every caller comes round again by itself."""
    try:
        return redis.Redis.from_url(
            url.get_secret_value(),
            socket_connect_timeout=1,
            socket_timeout=5,
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError:
        raise BadInput("redis_url should look like redis://:PASSWORD@HOST:6379/0") from None


def check_format(client: Any) -> None:
    if (found := client.get(PREFIX + "format")) is None:
        client.set(PREFIX + "format", FORMAT, nx=True)
    else:
        require_format(found, of="this Redis database")


class RedisConsumer:
    def __init__(self, folder: StateFolder, url: SecretStr) -> None:
        self._redis = connect(url)
        self._name = blake2s(folder.secret, person=b"lease").hexdigest()
        self._read: list[bytes] = []
        self._after = b"0"
        self._writers: set[str] = set()
        self.on_duty = True
        self.behind = False
        self.cut_off_since: float | None = None

    def read(self, cursors: Mapping[str, int]) -> list[Excerpt]:
        reached: dict[str, int] = {}
        excerpts: list[Excerpt] = []
        room, more = 4 * READ_BYTES, self._take_duty()
        while more and room > 0:
            entries = self._entries()
            more = len(entries) == ENTRIES_AT_ONCE
            for self._after, fields in entries:
                writer, start = fields[b"writer"].decode(), int(fields[b"start"])
                self._read.append(self._after)
                self._writers.add(writer)
                seen = max(0, reached.get(writer, cursors.get(writer, 0)) - start)
                if data := fields[b"frames"][seen:]:
                    excerpts.append(Excerpt(writer, start + seen, data, frames.decode(data)[0]))
                    reached[writer] = excerpts[-1].end
                    room -= len(data)
        self.behind = more
        return excerpts

    def acknowledge(self, cursors: Mapping[str, int]) -> None:
        with self._trying():
            if self._read:
                self._redis.xdel(STREAM, *self._read)
                self._read, self._after = [], b"0"
            batch = self._redis.pipeline(transaction=False)
            for writer in self._writers:
                batch.set(CONSUMED + writer, cursors[writer], ex=POSITION_SECONDS)
            batch.execute()
            self._writers = set()

    def publish(self, mirror: Callable[[], bytes]) -> None:
        if self.cut_off_since is None:
            with self._trying():
                self._redis.set(SNAPSHOT, mirror())

    def wait(self, seconds: float) -> Question | None:
        if not self.on_duty or self.cut_off_since is not None:
            time.sleep(seconds)
            return None
        with self._trying():
            if seconds < 0.01:  # to BLPOP, no time at all means for ever
                message = self._redis.lpop(QUESTIONS)
            else:
                _, message = self._redis.blpop([QUESTIONS], seconds) or (None, None)
            if message:
                asker, _, body = message.partition(b" ")
                return Question(body, partial(self._reply, asker))
        return None

    def close(self) -> None:
        """The lease is left to run out, so that a restart comes before a stand-in."""
        self._redis.close()

    def _take_duty(self) -> bool:
        with self._trying():
            check_format(self._redis)
            on_duty = bool(self._redis.eval(TAKE_LEASE, 1, LEASE, self._name, LEASE_SECONDS))
            if self.on_duty and not on_duty:
                logger.warning("Another monitor reads this Redis database; standing by")
            self.on_duty, self.cut_off_since = on_duty, None
            return on_duty
        return False

    def _entries(self) -> list[tuple[bytes, dict[bytes, bytes]]]:
        with self._trying():
            return list(self._redis.xrange(STREAM, b"(" + self._after, count=ENTRIES_AT_ONCE))
        return []

    def _reply(self, asker: bytes, answer: bytes) -> None:
        with self._trying():
            self._redis.pipeline().rpush(asker, answer).expire(asker, 60).execute()

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except redis.OutOfMemoryError:
            pass  # what it refused is tried again after `acknowledge` has made room
        except redis.RedisError as error:
            if self.cut_off_since is None:
                logger.warning("The monitor cannot use Redis: %s", error)
                self.cut_off_since = time.time()
            # A Redis that restarts may number its entries anew, so none is deleted on old news.
            self._read, self._after = [], b"0"
