"""What both ends of the Redis transport share: key names, the connection and the format check.

A stream entry is a slice of one journal, marked with its position. The monitor skips what it has
read before, so an entry may safely arrive twice; and a replica keeps its journal until the
monitor has acknowledged it, so Redis may safely lose one.
"""

from typing import Any

import redis
from pydantic import SecretStr
from redis.backoff import NoBackoff
from redis.retry import Retry

from evenhand.core.errors import BadInput
from evenhand.monitoring.ledger.folder import FORMAT, require_format

PREFIX = "{evenhand}:"
STREAM = PREFIX + "journals"
REQUESTS = PREFIX + "questions"
"""A list of remote procedure calls, each of which starts with the key for its response."""
RESPONSE = PREFIX + "answer:"
"""Followed by a random name for each call."""
SNAPSHOT = PREFIX + "snapshot"
LEASE = PREFIX + "monitor"
"""The name of the monitor that is the leader."""
SECRET, KEYRING = PREFIX + "secret", PREFIX + "ring"
"""The secret that signs ids, and the set of all that have done so."""
SHIPPED, CONSUMED = PREFIX + "shipped:", PREFIX + "consumed:"
"""Followed by a writer's name: its journal is in the stream, or in the ledger, up to here."""
POSITION_SECONDS = 29 * 86_400
"""How long those two positions are kept."""


def connect(url: SecretStr) -> Any:
    """A Redis client that never retries, because every caller has a retry loop of its own."""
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
