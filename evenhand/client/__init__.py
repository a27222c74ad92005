"""The HTTP client. It imports nothing else of Evenhand's, as callers have their own `service`."""

from evenhand.client.calls import Item
from evenhand.client.clients import AsyncClient, Client
from evenhand.client.exchange import ClientError

__all__ = ["AsyncClient", "Client", "ClientError", "Item"]
