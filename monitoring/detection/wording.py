"""How alerts word a rate."""

from collections.abc import Callable


def share_text(share: float) -> str:
    """With a decimal where it is small, so that a doubling of rare errors can be read."""
    digits = 0 if share >= 0.095 or not share else 1 if share >= 0.01 else 2
    return f"{share:.{digits}%}"


def class_error(name: str, positive: str | None) -> tuple[str, Callable[[float], str]]:
    """What to call the errors on one true class, and how to show their rate under that name."""
    if positive is None:
        return f"recall of {name}", lambda error: _recall_text(1 - error)
    return f"false-{'negative' if name == positive else 'positive'} rate", share_text


def _recall_text(recall: float) -> str:
    return f"{recall:.1%}" if 0.905 < recall < 1 else f"{recall:.0%}"
