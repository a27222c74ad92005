"""The HTTP client. It loads nothing heavier than httpx and pydantic."""

from evenhand.client.calls import Item
from evenhand.client.clients import AsyncClient, Client
from evenhand.client.exchange import ClientError

__all__ = ["AsyncClient", "Client", "ClientError", "Item"]
