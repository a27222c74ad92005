"""How long `audit` takes on a zip of pictures and on ten times as many, beside only decoding them.

    python -m benchmarks.audit fer2013.zip

The larger set holds each picture rolled round by ten different offsets. That makes new pictures
with the same share of duplicates among them.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from evenhand.core.text_table import text_table

TIMES = 10


def enlarge(source: Path, target: Path) -> None:
    with zipfile.ZipFile(source) as small, zipfile.ZipFile(target, "w") as large:
        for name in pictures(small):
            pixels = simplejpeg.decode_jpeg(small.read(name), "GRAY")
            for copy in range(TIMES):
                rolled = np.roll(pixels, (copy * 5, copy * 19), (0, 1))
                file = simplejpeg.encode_jpeg(rolled, 95, "GRAY", "Gray")
                large.writestr(f"{name}.{copy}.jpg", file)


def pictures(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name.endswith(".jpg")]


def decoding_seconds(data: Path) -> float:
    began = time.perf_counter()
    with zipfile.ZipFile(data) as archive:
        for name in pictures(archive):
            Image.open(io.BytesIO(archive.read(name))).load()
    return time.perf_counter() - began


def measure(data: Path) -> list[str]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "evenhand", "audit", data, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        found = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - began
    return [
        f"{found['items']:,}",
        f"{found['leaked']['test']['exact']:,} + {found['leaked']['test']['near']:,}",
        f"{seconds:.1f} s",
        f"{usage.ru_utime + usage.ru_stime:.1f} s",
        f"{usage.ru_maxrss / 1024:,.0f} MB",
        f"{decoding_seconds(data):.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as temporary:
        rows = [measure(data)]
        enlarge(data, larger := Path(temporary, "larger.zip"))
        rows.append(measure(larger))
    print(
        text_table(["pictures", "leaked into test", "time", "CPU", "memory", "Pillow alone"], *rows)
    )


if __name__ == "__main__":
    main()
