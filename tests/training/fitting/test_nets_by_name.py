"""`--net`: the registry's names, a user's module in the working folder, and the run's digest."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from evenhand.core.errors import BadInput
from evenhand.training.backend import Device
from evenhand.training.data import Examples
from evenhand.training.fitting.checkpoint import Checkpoint, run_digest
from evenhand.training.models.registry import NET_NAMES, built_in_nets, find_net
from evenhand.training.recipe import Recipe
from harness.datasets import write

EVENHAND = Path(sys.executable).with_name("evenhand")
TRAP = "raise SystemExit(f'{__file__} was imported')"
PROJECT = {
    "own_nets.py": """
import keras
import own_widths

def build(shape, classes):
    import own_names

    hidden = keras.layers.Dense(own_widths.HIDDEN, name=own_names.HIDDEN)
    steps = keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), hidden
    return keras.Sequential([keras.Input(shape), *steps, keras.layers.Dense(classes)])
""",
    "own_widths.py": "HIDDEN = 4",
    "own_names.py": "HIDDEN = 'hidden'",
    "own_package/__init__.py": "from own_package.nets import build",
    "own_package/nets.py": "from own_nets import build as _build\ndef build(*a): return _build(*a)",
    **dict.fromkeys(["random.py", "keras.py", "tqdm.py", "torch.py"], TRAP),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's working folder, which is not on the path."""
    folder = write(tmp_path / "project", PROJECT)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if os.path.isabs(entry)])  # noqa: PTH117
    yield folder
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.mark.parametrize("kind", NET_NAMES)
def test_the_registry_names_just_the_nets_that_there_are(kind):
    assert tuple(built_in_nets(kind)) == NET_NAMES[kind]


@pytest.mark.parametrize("command", [("train", "--name", "no"), ("study",)])
def test_a_wrong_name_is_refused_without_keras(stripes, command):
    code = "import sys; sys.modules['keras'] = None; from evenhand.cli.app import main; main()"
    arguments = [sys.executable, "-c", code, *command, stripes, "--net", "resnet"]
    ran = subprocess.run(arguments, capture_output=True, text=True)
    assert (ran.returncode, "choose fast, fine, large" in ran.stderr) == (2, True)


@pytest.mark.parametrize("name", ["own_nets:build", "own_package:build", "own_package.nets:build"])
def test_a_module_and_its_siblings_are_found_and_the_path_is_left_as_it_was(project, name):
    before = list(sys.path)
    assert find_net(name, "image").build((8, 8, 1), 3).get_layer("hidden").units == 4
    assert sys.path == before


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent:build", "No module named 'absent'"),
        ("own_nets:absent", "has no function 'absent'$"),
        ("random:build", "installed module: for your own file, give --net random.py:build"),
    ],
)
def test_mistakes_are_named(project, name, words):
    with pytest.raises(BadInput, match=words):
        find_net(name, "image")


def test_a_studys_processes_find_the_module_and_nothing_else_there(project, stripes):
    options = "--net", "own_nets:build", "--sizes", "100%", "--epochs", "1", "--jobs", "2"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [EVENHAND, "study", stripes, *options, "--device", "cpu", "--json"]
    study = json.loads(subprocess.check_output(command, env=environment))
    assert [arm["data"] for arm in study["arms"]] == ["natural", "logit"]


def digest(net):
    labels, rows = np.arange(2, dtype=np.int32), np.arange(2)
    no = np.zeros(2, bool)
    items = Examples(("a", "b"), np.eye(2, dtype=np.uint8), labels, {}, None, ~no, no, rows, rows)
    return run_digest(items, items, Recipe(net=net), Device())


@pytest.mark.parametrize(
    ("net", "file"),
    [
        ("own_nets.py:build", "own_nets.py"),
        ("own_nets:build", "own_nets.py"),
        ("own_package:build", "own_package/nets.py"),
    ],
)
def test_a_changed_builder_is_another_run(project, net, file):
    Checkpoint.resume(project, before := digest(net)).save([])
    Checkpoint.resume(project, digest(net))
    with (project / file).open("a") as source:
        source.write("\nCHANGED = True\n")
    assert digest(net)[:12] != before[:12], "the folder in the cache is another"
    with pytest.raises(BadInput, match="other options"):
        Checkpoint.resume(project, digest(net))


@pytest.mark.parametrize("net", [None, "own_nets:build"])
def test_a_checkpoint_of_format_1_resumes(project, net):
    """Its digest is spelt out here, because a change to `Recipe`'s fields would change it."""
    head = (
        f"Recipe(net={net!r}, balance='logit', balance_strength=1.0, seed=0, optimiser=None, "
        "epochs=None, batch_size=None, learning_rate=None, weight_decay=None, smoothing=None, "
        "size=None, colour=None, equalise=False, faces=None, augment=1.0, lighting=True, "
        "mirror=None, mixup=0.0, teachers=(), votes=None, start_from=None, debias=None, "
        "debias_strength=1.0) tensorflow float32"
    )
    split = bytes([1, 0, 0, 1]) + np.arange(2, dtype=np.int32).tobytes()
    run = hashlib.sha256(head.encode() + 2 * split).hexdigest()
    np.savez(project / "checkpoint.npz", json.dumps([1, run, [{"epoch": 1}], 0]))
    assert Checkpoint.resume(project, digest(net)).history == [{"epoch": 1}]
