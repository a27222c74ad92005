"""The stored model: its format, its names in the store, and the bundled one."""

import json
import re
import shutil
from pathlib import Path

import pytest

from evenhand.core.errors import BadInput
from evenhand.service.model import store
from evenhand.service.model.artefact import (
    ENGINE_FILE,
    FORMAT,
    MANIFEST_FILE,
    REFERENCE_FILE,
    Artefact,
)
from evenhand.service.model.engine import Engine


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(store.BUNDLED_FOLDER, tmp_path / "model")


def amend(folder, **fields):
    file = folder / MANIFEST_FILE
    file.write_text(json.dumps(json.loads(file.read_bytes()) | fields))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"format": FORMAT + 1, "classes": "a new shape"}, "upgrade Evenhand"),
        ({"format": None}, "does not hold a model"),
        ({"classes": ["one"]}, "damaged: classes"),
        ({"classes": ["one", "two"]}, "does not match its manifest"),
    ],
)
def test_a_manifest_that_cannot_be_served_is_refused(folder, fields, words):
    amend(folder, **fields)
    with pytest.raises(BadInput, match=words):
        Engine(Artefact.open(folder))


def test_a_field_added_within_the_format_is_ignored(folder):
    amend(folder, added_later=1)
    assert Artefact.open(folder).manifest == store.find("faces").manifest


@pytest.mark.parametrize("length", [0, 5000])
@pytest.mark.parametrize(
    ("name", "use"), [(ENGINE_FILE, Engine), (REFERENCE_FILE, Artefact.reference)]
)
def test_a_file_cut_short_is_named(folder, name, use, length):
    (folder / name).write_bytes((folder / name).read_bytes()[:length])
    with pytest.raises(BadInput, match="damaged"):
        use(Artefact.open(folder))


def test_versions_are_found_by_their_whole_tag_and_the_latest_by_name(folder):
    first, second = store.save(folder, "twice"), store.save(folder, "twice")
    assert store.find(first).manifest.tag == first != second
    assert store.find("Twice").manifest.tag == store.find("twice:latest").manifest.tag == second
    for wrong in (first[:-1], "absent", "", "../twice", "faces:v999"):
        with pytest.raises(BadInput, match="there is no model"):
            store.find(wrong)


def test_the_bundled_model_answers_to_its_own_tag():
    assert store.find(store.find("faces").manifest.tag).folder == store.BUNDLED_FOLDER


def test_the_bundled_model_is_small_and_says_what_it_is():
    artefact = store.find("faces")
    assert sum(file.stat().st_size for file in artefact.folder.iterdir()) < 7_000_000
    assert artefact.manifest.precision == "int8"
    assert "expressions, not feelings" in artefact.manifest.about
    assert set(artefact.reference().predicted) == set(range(7))


def test_the_bundled_models_page_has_its_figures(evenhand, data):
    page = (Path(__file__).parents[3] / "docs/faces.md").read_text()
    scored = evenhand("evaluate", "faces", data / "fer2013.zip")
    assert f"`{scored['model']}`" in page
    assert scored["balanced_accuracy"] >= 0.68
    assert min(scored["recall"].values()) >= 0.5
    for row, figures in (("Whole split", scored), ("Leak-free", scored["leak_free"])):
        quoted = re.findall(r"([\d.]+)%", re.search(rf"\| {row} .*", page)[0])[:2]
        measured = 100 * figures["accuracy"], 100 * figures["balanced_accuracy"]
        # Int8 kernels round a little differently from one processor to another.
        assert list(map(float, quoted)) == pytest.approx(measured, abs=0.4)
