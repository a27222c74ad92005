"""A table for the terminal, which is also a Markdown table."""

from collections.abc import Sequence


def text_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    """The first column stands to the left, and the others to the right."""
    widths = [max(3, *map(len, cells)) for cells in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        for row in (header, rule, *rows)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
