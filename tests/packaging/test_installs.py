"""The product as others get it: in new environments, far from the checkout.

Installing and training are slow, so the tests share their environments and their models.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import pytest
import yaml

from evenhand.ops.shipped import shipped_files
from evenhand.service.bento.welcome import SAMPLE
from harness.datasets import CLASSES, class_files, picture, write
from harness.prometheus import Prometheus, daemon
from harness.samples import heic, pattern, saved
from harness.servers import BIN, environment, free_port, running, wait_for

ROOT = Path(__file__).parents[2]
UV = BIN / "uv"
OWN_PATH = {"PYTHONPATH": "."}
ONE_WORKER = {"EVENHAND_WORKERS": 1}

OWN_MODULES = {
    "service.py": "UNITS = 32\n",
    "monitoring.py": "ACTIVATION = 'relu'\n",
    "training/sizes.py": "FILTERS = 8\n",
    "mynets.py": """
import keras

import monitoring
import service
from training import sizes


def build(shape, classes):
    return keras.Sequential([
        keras.Input(shape),
        keras.layers.Rescaling(1 / 64, offset=-2),
        keras.layers.Conv2D(sizes.FILTERS, 5, activation=monitoring.ACTIVATION),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(service.UNITS, activation=monitoring.ACTIVATION),
        keras.layers.Dense(classes),
    ])
""",
}
"""A user's project, whose modules have the names of our top-level folders."""

LOG = "label,predicted\n" + "cat,cat\ndog,dog\n" * 200


def attempt(folder, *command, cwd=None, env=None):
    return subprocess.run(
        list(map(str, command)),
        env=environment(folder, env),
        cwd=cwd or folder,
        capture_output=True,
        text=True,
        timeout=900,
    )


def run(folder, *command, cwd=None, env=None):
    done = attempt(folder, *command, cwd=cwd, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def monitored_answer(server, file):
    answer = server.http.post("/predict", content=file).json()
    label = {"id": answer["id"], "label": answer["label"]}
    assert server.http.post("/feedback", json=label).json()["accepted"] == 1
    wait_for(lambda: server.total("evenhand_labels_total") == 1)
    return answer


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@dataclass(frozen=True)
class Project:
    """A user's folder, and the environment in which they installed Evenhand."""

    folder: Path
    bin: Path

    def evenhand(self, *arguments):
        return run(self.folder, self.bin / "evenhand", *arguments, env=OWN_PATH)

    def serve(self, *arguments):
        command = [self.bin / "evenhand", "serve", *arguments]
        return running(command, self.folder, env=OWN_PATH | ONE_WORKER)


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Gives the `bin` folder of an environment that holds these requirements and nothing else."""

    @cache
    def install(*requirements):
        venv = tmp_path_factory.mktemp("install") / "venv"
        run(venv.parent, UV, "venv", "--python", sys.executable, venv)
        pins = "--constraint", ROOT / "constraints.txt"
        run(venv.parent, UV, "pip", "install", "--python", venv, *pins, *requirements)
        return venv / "bin"

    return install


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, install, wheel):
    """Gives a project, installed from "wheel" or "git", that has trained the model `stripes`.

    Only the one from git has the `heic` extra.
    """

    @cache
    def trained(source):
        if source == "git" and not (ROOT / ".git").exists():
            pytest.skip("this is no git checkout")
        requirement = {
            "wheel": f"evenhand[train] @ {wheel.as_uri()}",
            "git": f"evenhand[train,heic] @ git+{ROOT.as_uri()}",
        }[source]
        project = Project(write(tmp_path_factory.mktemp(source), OWN_MODULES), install(requirement))
        write(project.folder / "data", class_files([100, 100, 100]))
        project.evenhand("train", "data", "--name=stripes", "--net=mynets:build", "--epochs=15")
        return project

    return trained


@pytest.fixture
def deploy(tmp_path, install):
    """Moves a bento to a new store and an environment of its requirements, as an image does."""

    def deploy(folder, tag):
        archive, far = tmp_path / "bento.tar", tmp_path / "far"
        far.mkdir()
        run(folder, BIN / "bentoml", "export", tag, archive)
        with tarfile.open(archive) as bento:
            name = next(n for n in bento.getnames() if n.endswith("env/python/requirements.txt"))
            bin_ = install(*bento.extractfile(name).read().decode().split())
        packages = json.loads(run(far, UV, "pip", "list", "--format=json", "--python", bin_.parent))
        assert not {"evenhand", "tensorflow"} & {package["name"] for package in packages}
        run(far, bin_ / "bentoml", "import", archive)
        return far, bin_

    return deploy


def bento_folder(folder, tag):
    return folder.joinpath("bentoml", "bentos", *tag.split(":"))


def requirements_of(folder, tag):
    return (bento_folder(folder, tag) / "env/python/requirements.txt").read_text()


def check_that_the_monitor_runs(far, bin_, tag):
    """As deploy/kubernetes starts it: from the bento's source, which is not installed."""
    write(far, {"log.csv": LOG})
    command = [bin_ / "python", "-m", "evenhand", "monitor", "--reference", far / "log.csv"]
    with running(command, far / "monitor", cwd=bento_folder(far, tag) / "src") as monitor:
        assert monitor.http.post("/events", content=LOG).is_success
        wait_for(lambda: monitor.total("evenhand_predictions_total") == 400)


def test_the_wheel_holds_one_top_level_name(wheel):
    files = contents(wheel)
    names = {name.partition("/")[0] for name in files}
    assert {name for name in names if not name.endswith(".dist-info")} == {"evenhand"}
    for folder in ("service", "monitoring", "training"):
        assert f"evenhand/{folder}/__init__.py" in files


def test_the_sdist_builds_the_same_wheel(wheel, tmp_path):
    run(tmp_path, UV, "build", "--out-dir", tmp_path, ROOT)  # an sdist, then a wheel from that
    assert contents(next(tmp_path.glob("*.whl"))) == contents(wheel)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_zip_of_the_source_builds_a_whole_wheel(tmp_path):
    run(tmp_path, "git", "-C", ROOT, "archive", "--output", tmp_path / "source.zip", "HEAD")
    shutil.unpack_archive(tmp_path / "source.zip", tmp_path / "source")  # links become text files
    run(tmp_path, UV, "build", "--wheel", "--out-dir", tmp_path, tmp_path / "source")
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    for package in ("monitoring", "service", "training"):
        assert f"evenhand/{package}/__init__.py" in names
        assert f"evenhand/{package}" not in names


def test_an_editable_install_exposes_one_name(install, tmp_path):
    bin_ = install("--no-deps", "--editable", ROOT)
    names = [path.stem for path in ROOT.iterdir() if path.stem.isidentifier()]
    program = (
        "import evenhand.monitoring, evenhand.service, evenhand.training\n"
        "import sys; from importlib.util import find_spec\n"
        "print(*filter(find_spec, sys.argv[1:]))"
    )
    assert run(tmp_path, bin_ / "python", "-c", program, *names) == "evenhand"


def test_without_extras_it_serves_and_names_the_extra_that_is_missing(install, wheel, tmp_path):
    project = Project(write(tmp_path, OWN_MODULES), install(wheel))
    with project.serve() as server:
        assert monitored_answer(server, SAMPLE.read_bytes())["model"].startswith("faces:")
        assert server.http.post("/predict/faces", content=SAMPLE.read_bytes()).is_success
        assert "<html" in server.http.get("/").text

        assert server.http.post("/predict", content=saved(pattern(48, 48), "AVIF")).is_success
        for route in ("/predict", "/predict/faces"):
            refused = server.http.post(route, content=heic(pattern()))
            assert (refused.status_code, refused.json()["error"]["code"]) == (415, "unreadable")
            assert 'pip install ".[heic]"' in refused.json()["error"]["message"]
    program = "import evenhand.plugin; evenhand.Client"
    run(tmp_path, project.bin / "python", "-c", program, env=OWN_PATH)

    data = write(tmp_path / "data", class_files([9, 9]))
    done = attempt(tmp_path, project.bin / "evenhand", "train", data, "--name", "x")
    assert done.returncode == 2
    assert 'pip install ".[train]"' in done.stderr


def test_ops_from_the_wheel_gives_a_scrape_with_groups_and_links_that_open(
    install, wheel, tmp_path
):
    bin_, server_port, port = install(wheel), free_port(), free_port()
    options = f"--target=127.0.0.1:{server_port}", "--json"
    result = json.loads(run(tmp_path, bin_ / "evenhand", "ops", "my ops", *options, env=OWN_PATH))
    assert set(result["files"]) >= set(shipped_files())

    # Its own port, data and pace, and no Alertmanager.
    file = tmp_path / "my ops" / "monitoring" / "prometheus" / "prometheus.yml"
    configuration = yaml.safe_load(file.read_text()) | {"alerting": {}}
    file.write_text(yaml.safe_dump(configuration | {"global": {"scrape_interval": "1s"}}))
    command = [
        argument.replace(":9090", f":{port}")
        for argument in result["prometheus_command"]
        if not argument.startswith(("--web.listen-address", "--storage"))
    ]
    command.append(f"--storage.tsdb.path={tmp_path / 'tsdb'}")
    with daemon(command, tmp_path, port=port) as http:
        scraper, serve = Prometheus(http), [bin_ / "evenhand", "serve"]
        with running(serve, tmp_path, env=OWN_PATH | ONE_WORKER, port=server_port) as server:
            server.http.post("/predict", content=SAMPLE.read_bytes(), headers={"X-Groups": "a=b"})
            wait_for(lambda: scraper.query('evenhand_group_predictions_total{group="b"} == 1'))
        (down, *_) = wait_for(lambda: scraper.get("alerts")["alerts"])
        page, _, anchor = down["annotations"]["runbook_url"].partition("#")
        assert f'<h3 id="{anchor}">{down["labels"]["alertname"]}</h3>' in httpx.get(page).text


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_every_command_works_beside_a_users_modules_of_the_same_names(trained, source):
    project = trained(source)
    assert json.loads(project.evenhand("gate", "stripes", "data", "--json"))["passed"]

    tag = project.evenhand("build", "stripes")
    assert ("pillow-heif" in requirements_of(project.folder, tag)) == (source == "git")

    with project.serve("stripes") as server:
        assert monitored_answer(server, picture(0))["model"].startswith("stripes:")
        status = server.http.post("/predict", content=heic(pattern())).status_code
        assert status == (200 if source == "git" else 415)

    if source == "wheel":
        write(project.folder / "mixed", class_files([9, 9]) | {"down/1.heic": heic(pattern())})
        for command in (("audit", "mixed"), ("train", "mixed", "--name=mixed")):
            done = attempt(project.folder, project.bin / "evenhand", *command)
            assert (done.returncode, 'pip install ".[heic]"' in done.stderr) == (2, True)
            assert "down/1.heic" in done.stderr

    write(project.folder, {"log.csv": LOG})
    assert json.loads(project.evenhand("replay", "log.csv", "--reference=log.csv", "--json"))

    program = (
        "import evenhand.monitoring, evenhand.service, evenhand.training\n"
        "import monitoring, service, training.sizes\n"
        "print(service.UNITS, monitoring.ACTIVATION, training.sizes.FILTERS)"
    )
    assert run(project.folder, project.bin / "python", "-c", program, env=OWN_PATH) == "32 relu 8"


def test_a_bento_from_evenhand_build_runs_on_its_own_requirements(trained, deploy):
    project = trained("git" if (ROOT / ".git").exists() else "wheel")
    version = (project.folder / "bentoml/models/stripes/latest").read_text()
    tag = project.evenhand("build", "stripes")
    far, bin_ = deploy(project.folder, tag)

    command = [bin_ / "bentoml", "serve", tag, "--host", "127.0.0.1"]
    with running(command, far, env=ONE_WORKER) as server:
        answer = monitored_answer(server, picture(0))
    assert answer["model"] == f"stripes:{version}"
    assert tuple(answer["scores"]) == CLASSES
    check_that_the_monitor_runs(far, bin_, tag)


def test_a_bento_built_at_the_repository_root_runs_on_its_own_requirements(deploy, tmp_path):
    tag = run(tmp_path, BIN / "bentoml", "build", "--output", "tag", cwd=ROOT).split("__tag__:")[1]
    source = bento_folder(tmp_path, tag) / "src"
    folders = {path.name for path in source.iterdir() if path.is_dir()}
    assert folders == {"evenhand", "monitoring", "service"}
    far, bin_ = deploy(tmp_path, tag)

    command = [bin_ / "bentoml", "serve", tag, "--host", "127.0.0.1"]
    with running(command, far, env=ONE_WORKER) as server:
        assert monitored_answer(server, SAMPLE.read_bytes())["model"].startswith("faces:")
        assert server.http.post("/predict", content=heic(pattern(48, 48))).is_success
    check_that_the_monitor_runs(far, bin_, tag)


def test_bentoml_serves_from_the_repository_root(tmp_path):
    command = [BIN / "bentoml", "serve", "--host", "127.0.0.1"]
    with running(command, tmp_path, env=ONE_WORKER, cwd=ROOT) as server:
        assert monitored_answer(server, SAMPLE.read_bytes())["model"].startswith("faces:")
