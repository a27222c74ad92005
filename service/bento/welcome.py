"""The message that a server prints once it answers: its URL, and a request to try."""

import json
import shlex
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from evenhand.core.local_tokens import TOKEN_FILE, stored_tokens
from evenhand.core.settings import Settings

SAMPLE = Path(__file__).parents[1] / "sample.png"


def page_link(url: str, settings: Settings) -> str:
    """The status page's address, with any token that the server made after its `#`."""
    url += settings.root_path
    return f"{url}/" if settings.token else f"{url}/#token={stored_tokens(settings.state)[0]}"


def welcome(url: str, settings: Settings) -> str:
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/model")
    model = json.load(connection.getresponse())
    connection.close()
    body = {"image": f"@{SAMPLE}", "speech": "@clip.wav", "text": "What a lovely day"}
    secret = "$EVENHAND_TOKEN"
    if not settings.token:
        secret = f"$(cat {shlex.quote(str(settings.state.expanduser() / TOKEN_FILE))})"
    token = f'-H "Authorization: Bearer {secret}" ' * model["protected"]
    return (
        f"Serving {model['name']}:{model['version']}."
        f" The status page is {page_link(url, settings)}\n"
        "Try it:\n"
        f"  curl {token}--data-binary {shlex.quote(body[model['input']['kind']])}"
        f" {url}{settings.root_path}/predict"
    )
