"""Chooses a worker's end of the transport. Redis's library is loaded only where it is used."""

from evenhand.core.settings import Settings
from evenhand.monitoring.ledger.folder import StateFolder
from evenhand.monitoring.ledger.local_transport import LocalProducer
from evenhand.monitoring.ledger.transport import Producer


def open_producer(folder: StateFolder, settings: Settings) -> Producer:
    if settings.redis_url is None:
        return LocalProducer(folder)
    from evenhand.monitoring.ledger.redis_producer import RedisProducer

    return RedisProducer(folder, settings.redis_url)
