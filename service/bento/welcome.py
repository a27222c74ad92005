"""The message that `serve` prints once it answers: its URL, and a request to try."""

import json
import shlex
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

SAMPLE = Path(__file__).parents[1] / "sample.png"


def welcome(url: str) -> str:
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/model")
    model = json.load(connection.getresponse())
    connection.close()
    body = {"image": f"@{SAMPLE}", "speech": "@clip.wav", "text": "What a lovely day"}
    token = '-H "Authorization: Bearer $EVENHAND_TOKEN" ' * model["protected"]
    return (
        f"Serving {model['name']}:{model['version']}. The status page is {url}/\n"
        "Try it:\n"
        f"  curl {token}--data-binary {shlex.quote(body[model['input']['kind']])} {url}/predict"
    )
