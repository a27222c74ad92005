"""The runbooks, and the pages that they link to, as HTML that needs no other server."""

import re

from markdown_it import MarkdownIt

from evenhand.core.reports.rendering import render_report
from evenhand.ops.shipped import Files


def html_pages(files: Files) -> Files:
    """An HTML page beside each Markdown one."""
    return {
        path.removesuffix(".md") + ".html": _page(content.decode(errors="replace")).encode()
        for path, content in files.items()
        if path.endswith(".md")
    }


def _page(text: str) -> str:
    markdown = MarkdownIt("js-default")  # CommonMark with tables, and no raw HTML
    tokens = markdown.parse(text)
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", _anchor(tokens[place + 1].content))
        for link in (each for each in token.children or () if each.type == "link_open"):
            link.attrSet("href", re.sub(r"^([\w-]+)\.md\b", r"\1.html", str(link.attrs["href"])))
    body = markdown.renderer.render(tokens, markdown.options, {})
    title = text.partition("\n")[0].lstrip("# ")
    return render_report("page.html", package=__package__, title=title, body=body)


def _anchor(heading: str) -> str:
    """As GitHub makes it, so that a link works in both forms."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
