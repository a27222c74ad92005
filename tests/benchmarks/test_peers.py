"""Every benchmark starts, and its peers do the same work as Evenhand. Nothing is measured."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from evenhand.service.bento.welcome import SAMPLE
from harness.paths import ROOT
from harness.programs import installed
from harness.samples import portrait
from harness.servers import environment

EVIDENTLY = ROOT / ".venv" / "evidently" / "bin" / "python"
INT8, FLOAT32 = "Evenhand", "Evenhand, float32 fallback"
UNMONITORED = "Evenhand, monitoring cut out"
SAME_ANSWERS_AS = {
    UNMONITORED: INT8,
    "mosec, Evenhand's engine": INT8,
    "mosec, Evenhand's engine, no batching": INT8,
    "BentoML, TensorFlow": FLOAT32,
    "BentoML, TensorFlow, adaptive batching": FLOAT32,
    "mosec, TensorFlow": FLOAT32,
    "mosec, ONNX Runtime float32": FLOAT32,
}

# One process shows every help, so that TensorFlow is imported once. The `benchmark` extra has
# neither of the two packages that are blocked.
SHOW_HELP = """
import contextlib, importlib, io, json, pathlib, runpy, sys

sys.modules["pytest"] = sys.modules["pillow_heif"] = None
shown = {}
for file in sorted(pathlib.Path("benchmarks").rglob("*.py")):
    name = ".".join(file.with_suffix("").parts)
    if file.stem.endswith("_peer") or file.stem == "unmonitored":
        continue
    if len(file.parts) > 2 and file.stem != "__main__" or "__main__" not in file.read_text():
        importlib.import_module(name.removesuffix(".__init__"))
        continue
    sys.argv = [name, "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        runpy.run_module(name, run_name="__main__")
    shown[name] = output.getvalue()
print(json.dumps(shown))
"""


def python(folder, *arguments):
    """The lines of JSON that Python prints with these arguments, at the repository's root."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=environment(folder),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """What each server of the serving benchmark answers to three faces, by its name."""
    installed("wrk")
    folder = tmp_path_factory.mktemp("peers")
    face = portrait().convert("L").resize((48, 48))
    face.save(folder / "face.jpg")
    Image.fromarray(np.asarray(face)[::-1]).save(folder / "inverted.png")
    lines = python(folder, "-m", "benchmarks.serving", "--check", SAMPLE, *folder.glob("*.*"))
    return {line["server"]: line for line in lines}


@pytest.mark.parametrize("peer", SAME_ANSWERS_AS)
def test_a_server_gives_the_answers_that_evenhand_gives(servers, peer):
    answers = zip(servers[peer]["answers"], servers[SAME_ANSWERS_AS[peer]]["answers"], strict=True)
    for theirs, ours in answers:
        assert theirs["label"] == ours["label"]
        assert theirs["scores"] == pytest.approx(ours["scores"], abs=1e-3)


def test_every_server_is_compared(servers):
    assert servers.keys() == {INT8, FLOAT32, *SAME_ANSWERS_AS}


def test_the_unmonitored_variant_records_nothing(servers):
    assert all(answer["id"] for answer in servers[INT8]["answers"])
    assert not any(answer["id"] for answer in servers[UNMONITORED]["answers"])


def test_wrk_sends_requests_that_the_server_accepts(servers):
    assert servers[INT8]["load"]["rate"] > 0
    assert servers[INT8]["load"]["errors"] == 0


@pytest.mark.parametrize("peer", ["ADWIN", "Evidently"])
def test_a_drift_detector_finds_the_fault_that_evenhand_finds(tmp_path, peer):
    options = []
    if peer == "Evidently":
        if not EVIDENTLY.exists():
            pytest.skip("Evidently is not installed: run `make evidently`")
        options = ["--evidently", EVIDENTLY]
    (delays,) = python(tmp_path, "-m", "benchmarks.detection", "--check", *options)
    assert 0 < delays["Evenhand"] < math.inf
    assert 0 < delays[peer] < math.inf


def test_every_benchmark_imports_and_shows_its_help(tmp_path):
    (shown,) = python(tmp_path, "-c", SHOW_HELP)
    assert {"benchmarks.replay", "benchmarks.serving.__main__"} <= shown.keys()
    assert [name for name, text in shown.items() if "usage:" not in text.lower()] == []
