"""Wall-clock times of repeated calls."""

import time
from collections.abc import Callable


def durations(work: Callable[[], object], repeats: int, *, warm_up: int = 0) -> list[float]:
    """The seconds that each call takes, after `warm_up` calls that are not counted."""
    seconds = []
    for _ in range(warm_up + repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return seconds[warm_up:]
