"""How much memory this process and its relatives may use."""

from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of the control groups that this process is in."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):  # those of cgroup v2 and of v1
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for each in (own, *own.parents):
                with suppress(OSError, ValueError):  # "max" is no limit
                    file = root / "sys/fs/cgroup" / controllers / each / name
                    limits.append(int(file.read_text()))
    return min(limits)
