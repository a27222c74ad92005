"""Serves the status page's files. They hold no figures, so they need no token."""

import mimetypes
from functools import partial
from pathlib import Path

from evenhand.service.http.messages import Handler, Response, cached_handler

FOLDER = Path(__file__).parents[1] / "page"
HEADERS = (
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
)


def page_handlers() -> dict[str, Handler]:
    return {
        "/" if file.name == "index.html" else f"/page/{file.name}": cached_handler(
            partial(_read, file)
        )
        for file in FOLDER.glob("*.*")
    }


def _read(file: Path) -> Response:
    content_type = f"{mimetypes.guess_type(file)[0]}; charset=utf-8"
    return Response(file.read_bytes(), content_type.encode(), headers=HEADERS)
