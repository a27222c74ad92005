"""What both ends of the Redis transport share: key names, the connection and the format check.

A stream entry is a slice of one journal, marked with its position. The monitor skips what it has
read before, so an entry may safely arrive twice; and a replica keeps its journal until the
monitor has acknowledged it, so Redis may safely lose one.
"""

from hashlib import blake2s
from typing import Any

import redis
from pydantic import SecretStr
from redis.backoff import NoBackoff
from redis.retry import Retry

from evenhand.core.errors import BadInput
from evenhand.monitoring.ledger.folder import FORMAT, require_format
from evenhand.monitoring.ledger.transport import OtherLedger

PREFIX = "{evenhand}:"
STREAM = PREFIX + "journals"
REQUESTS = PREFIX + "questions"
"""A list of remote procedure calls, each of which starts with the key for its response."""
RESPONSE = PREFIX + "answer:"
"""Followed by a random name for each call."""
SNAPSHOT = PREFIX + "snapshot"
OWNER = PREFIX + "monitor"
"""The name of the one ledger that reads this database."""
SECRET, KEYRING = PREFIX + "secret", PREFIX + "ring"
"""The secret that signs ids, and the set of all that have done so."""
SHIPPED, CONSUMED = PREFIX + "shipped:", PREFIX + "consumed:"
"""Followed by a writer's name: its journal is in the stream, or in the ledger, up to here."""
POSITION_SECONDS = 29 * 86_400
"""How long those two positions are kept."""

CLAIM = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return 1
"""
"""A full Redis lets a script go on once it has written, hence the DEL: only reading frees room."""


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


def claim(client: Any, secret: bytes) -> None:
    """Make the database this ledger's for good, unless it is another's."""
    check_format(client)
    if not client.eval(CLAIM, 1, OWNER, blake2s(secret, person=b"lease").hexdigest()):
        raise OtherLedger(
            "another monitor's ledger reads this Redis database. Give this monitor that one's state"
            " folder, or a database of its own. If that ledger is lost for good, stop its monitor"
            f" and run `redis-cli DEL '{OWNER}'`"
        )


def check_at_start(url: SecretStr, *, claim_for: bytes | None) -> None:
    """Refuse a Redis that can never work. One that is down may come back."""
    with connect(url) as client:
        try:
            claim(client, claim_for) if claim_for else check_format(client)
        except redis.RedisError as error:
            if _is_cluster(error):
                raise BadInput(explain(error)) from None


def recover(client: Any) -> None:
    """Connect anew after an error: since a failover, the address may lead to another server."""
    client.connection_pool.disconnect(inuse_connections=False)


def explain(error: Exception) -> str:
    if _is_cluster(error):
        return "Redis Cluster is not supported; give redis_url a Redis with cluster mode off"
    if isinstance(error, redis.ReadOnlyError):
        return "it is a read-only replica; redis_url must lead to the primary"
    return str(error)


def _is_cluster(error: Exception) -> bool:
    redirected = isinstance(error, redis.exceptions.AskError | redis.exceptions.ClusterDownError)
    return redirected or "cluster mode" in str(error)


def check_format(client: Any) -> None:
    if (found := client.get(PREFIX + "format")) is None:
        client.set(PREFIX + "format", FORMAT, nx=True)
    else:
        require_format(found, of="this Redis database")
