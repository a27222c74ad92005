"""The product as others get it: in a new environment, far from the checkout."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from evenhand.service.bento.welcome import SAMPLE
from harness.datasets import CLASSES, class_files, picture, write
from harness.servers import BIN, environment, running, wait_for

ROOT = Path(__file__).parents[2]


def run(folder, *command, cwd=None):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(folder),
        cwd=cwd or folder,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def installed(folder, *requirements):
    """The `bin` folder of a new environment that holds these and nothing else."""
    venv = folder / "venv"
    run(folder, BIN / "uv", "venv", "--python", sys.executable, venv)
    pins = "--constraint", ROOT / "constraints.txt"
    run(folder, BIN / "uv", "pip", "install", "--python", venv, *pins, *requirements)
    return venv / "bin"


def monitored_answer(server, file):
    answer = server.http.post("/predict", content=file).json()
    label = {"id": answer["id"], "label": answer["label"]}
    assert server.http.post("/feedback", json=label).json()["accepted"] == 1
    wait_for(lambda: server.total("evenhand_labels_total") == 1)
    return answer


@pytest.fixture
def home(tmp_path):
    """A user's own project, whose modules have the same names as ours."""
    own = "raise SystemExit('the wrong module was imported')"
    return write(
        tmp_path / "home",
        {"service.py": own, "training/__init__.py": own, "monitoring/__init__.py": own},
    )


def test_the_wheel_serves_beside_a_users_own_modules(home, tmp_path):
    run(tmp_path, BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    bin_ = installed(tmp_path, next(tmp_path.glob("*.whl")))

    with running([bin_ / "evenhand", "serve", "--workers", 1], home) as server:
        assert monitored_answer(server, SAMPLE.read_bytes())["model"].startswith("faces:")
        assert server.http.post("/predict/faces", content=SAMPLE.read_bytes()).is_success
        assert "<html" in server.http.get("/").text
    run(home, bin_ / "python", "-c", "import evenhand.plugin; evenhand.Client")

    train = [bin_ / "evenhand", "train", write(home / "data", class_files([9, 9])), "--name", "x"]
    done = subprocess.run(train, env=environment(home), cwd=home, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[train]"' in done.stderr


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_git_install_trains_a_bento_that_serves_from_its_own_requirements(home, tmp_path):
    bin_ = installed(tmp_path, f"evenhand[train] @ git+{ROOT.as_uri()}")
    data = write(home / "stripes", class_files([40, 40, 40]))
    run(home, bin_ / "evenhand", "train", data, "--name", "stripes", "--net", "fc", "--epochs", 2)
    version = (home / "bentoml/models/stripes/latest").read_text()
    tag = run(home, bin_ / "evenhand", "build", "stripes")
    archive = tmp_path / "stripes.tar"
    run(home, bin_ / "bentoml", "export", tag, archive)

    (far := tmp_path / "far").mkdir()
    with tarfile.open(archive) as bento:
        name = next(n for n in bento.getnames() if n.endswith("env/python/requirements.txt"))
        (far / "requirements.txt").write_bytes(bento.extractfile(name).read())
    bin_ = installed(far, "--requirement", far / "requirements.txt")
    assert "tensorflow" not in run(far, BIN / "uv", "pip", "list", "--python", bin_ / "python")
    run(far, bin_ / "bentoml", "import", archive)
    command = [bin_ / "bentoml", "serve", tag, "--host", "127.0.0.1"]
    with running(command, far, env={"EVENHAND_WORKERS": 1}) as server:
        answer = monitored_answer(server, picture(0))
    assert answer["model"] == f"stripes:{version}"
    assert tuple(answer["scores"]) == CLASSES


def test_bentoml_builds_and_serves_from_the_repository_root(tmp_path):
    tag = run(tmp_path, BIN / "bentoml", "build", "--output", "tag", cwd=ROOT).split("__tag__:")[1]
    bento = tmp_path.joinpath("bentoml", "bentos", *tag.split(":"), "src")
    assert {path.name for path in bento.iterdir() if path.is_dir()} == {
        "evenhand",
        "monitoring",
        "service",
    }
    command = [BIN / "bentoml", "serve", "--host", "127.0.0.1"]
    with running(command, tmp_path, env={"EVENHAND_WORKERS": 1}, cwd=ROOT) as server:
        assert monitored_answer(server, SAMPLE.read_bytes())["model"].startswith("faces:")
