"""The one name rule, wherever training compares classes, attributes, groups and columns."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.core.prediction_log import PredictionLog
from evenhand.service.inputs.kinds import TextInput
from evenhand.service.model import store
from evenhand.service.model.artefact import MANIFEST_FILE, Manifest, Provenance
from evenhand.training.backend import Device
from evenhand.training.data import open_dataset
from evenhand.training.data.dataset import TRAIN
from evenhand.training.data.examples import decode
from evenhand.training.evaluation.gate import compare
from evenhand.training.evaluation.holdout import open_for_model
from evenhand.training.fitting.distillation import load_teacher
from evenhand.training.fitting.fit_record import FitRecord, digest_items
from evenhand.training.models.building import load_network, logits_of
from harness.datasets import class_files, pixels, write

QUICK = "--net", f"{Path(__file__).parents[1]}/fitting/builders.py:small", "--no-faces"
QUICK += "--augment", 0, "--learning-rate", 0.03, "--device", "cpu"

SPELLINGS = st.builds(
    lambda case, separator: case(separator.join(["very", "happy"])),
    st.sampled_from([str.lower, str.upper, str.title, str.capitalize]),
    st.sampled_from([" ", "-", "_", "  ", " - "]),
)


def labels(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def table(folder, names, name="m.csv"):
    rows = "".join(f"item {n},{label}\n" for n, label in enumerate(names))
    return write(folder, {name: f"text,label\n{rows}"}) / name


def text_model(*classes, **aliases):
    data = Provenance(name="d")
    return Manifest(name="m", classes=classes, aliases=aliases, input=TextInput(), data=data)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(SPELLINGS, min_size=2, max_size=4, unique=True), SPELLINGS)
def test_equal_names_are_one_class_everywhere_and_letters_keep_their_case(written, other):
    names = [*written, "a", "A"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = {f"{name}/{n}.txt": f"item {n}" for n, name in enumerate(names)}
        folders, manifest = write(folder / "folders.zip", files), table(folder, names)
        joined = [manifest, table(folder, [other], "more.csv")]
        for data in (folders, manifest, joined):
            dataset = open_dataset(data)
            (happy,) = set(dataset.classes) - {"a", "A"}
            assert (len(dataset.classes), labels(dataset).count(happy)) == (3, len(dataset) - 2)

        merge = write(folder, {"merge.json": json.dumps({other: "glad", "a": "small"})})
        merged = open_dataset(manifest, merge=merge / "merge.json")
        assert labels(merged) == ["glad"] * len(written) + ["small", "A"]

        plain, coarse = text_model(other, "A", "a"), text_model(*merged.classes, **merged.aliases)
        for model, expected in (
            (plain, [other] * len(written) + ["a", "A"]),
            (coarse, labels(merged)),
        ):
            feedback = ModelVersion("m", "1", model.classes, model.aliases)
            assert labels(open_for_model(model, manifest)) == expected
            assert [feedback.class_of(name) for name in names] == expected


def test_a_class_is_shown_in_its_commonest_spelling(tmp_path):
    names = ["Very Happy", "very-happy", "very-happy", "very_happy", "sad"]
    assert open_dataset(table(tmp_path, names)).classes == ("sad", "very-happy")


def test_a_model_with_one_letter_does_not_take_both_of_its_cases(tmp_path):
    model = text_model("A", "B")
    assert labels(open_for_model(model, table(tmp_path, ["a", "b"]))) == ["A", "B"]
    with pytest.raises(BadInput, match=r"does not know: a\."):
        open_for_model(model, table(tmp_path, ["a", "A", "B"]))


def test_an_alias_may_spell_its_class_in_another_way(tmp_path):
    model = text_model("Joy", "Fear", love="joy")
    assert labels(open_for_model(model, table(tmp_path, ["Love", "fear"]))) == ["Joy", "Fear"]


def test_two_spellings_of_an_attribute_or_a_group_are_one(tmp_path):
    files = {
        "train.csv": "text,label,Skin Tone\none,x,Very Dark\ntwo,y,very-dark",
        "test.csv": "text,label,Group - skin_tone\nthree,x,VERY_DARK\nfour,y,light",
    }
    more = write(tmp_path, {"more.csv": "text,label,skin-tone\nfive,x,Light"}) / "more.csv"
    dataset = open_dataset([write(tmp_path / "d", files), more], groups=["SKIN_TONE"])
    (column,) = dataset.groups.values()
    assert len(column.values) == 2
    assert np.bincount(column.codes).tolist() == [3, 2]


@pytest.mark.parametrize("theirs", [("very-happy", "B"), ("VERY HAPPY", "b")])
def test_the_gate_compares_each_class_with_its_equal(theirs):
    label = np.repeat(np.arange(2, dtype=np.int32), 50)
    ours = PredictionLog(("b", "Very Happy"), label, label=label)
    before = PredictionLog(theirs, np.zeros(100, np.int32), label=1 - label)
    against = {row.figure: row.against for row in compare(ours, before)}
    assert (against["recall of b"], against["recall of Very Happy"]) == (0, 1)


def stripes_named(folder, across, down):
    files = class_files((40, 40, 40), prefix="train/")
    files |= class_files((20, 20, 20), prefix="validation/", seed=1)
    renamed = {
        path.replace("/across/", f"/{across}/").replace("/down/", f"/{down}/"): content
        for path, content in files.items()
    }
    return write(folder, renamed)


@pytest.fixture(scope="module")
def trained(evenhand, tmp_path_factory):
    """Its classes are `Very Happy`, `glum` and `slant`; `very_happy` would sort last."""
    folder = tmp_path_factory.mktemp("names")
    data = stripes_named(folder / "data.zip", "Very Happy", "glum")
    options = "--name", "spelt", "--float", "--epochs", 10, "--work", folder / "work"
    result = evenhand("train", data, *QUICK, *options)
    assert result["accuracy"] > 0.9
    return store.find(result["model"]), folder / "work", result


def test_a_fit_is_exported_continued_and_evaluated_on_respelt_data(evenhand, trained, tmp_path):
    artefact, work, result = trained
    data = stripes_named(tmp_path / "data.zip", "very_happy", "glum")
    assert evenhand("evaluate", artefact.manifest.tag, data)["recall"] == result["recall"]
    exported = evenhand("train", data, "--name", "respelt", "--float", "--fitted", work)
    assert exported["recall"] == result["recall"]
    options = "--start-from", work, "--learning-rate", 1e-9, "--epochs", 1, "--fit-only"
    continued = evenhand("train", data, *QUICK, *options, "--work", tmp_path / "next")
    assert continued["history"][0]["val_accuracy"] > 0.9


def test_a_teachers_logits_come_in_the_students_order(trained):
    artefact, work, _ = trained
    spec, pictures = artefact.manifest.input, np.stack([pixels(n, n) for n in range(3)])[..., None]
    teacher = load_teacher(str(work), ("glum", "slant", "very_happy"), spec, Device())
    own = logits_of(load_network(work), pictures)
    assert logits_of(teacher, pictures) == pytest.approx(own[:, [1, 2, 0]], abs=1e-4)
    assert not teacher.trainable_weights


@pytest.fixture(scope="module")
def with_equal_classes(trained, tmp_path_factory):
    """A stored model that tells `very happy` from `very-happy`, as format 1 allows."""
    folder = shutil.copytree(trained[0].folder, tmp_path_factory.mktemp("equal") / "model")
    (folder / "model.yaml").unlink(missing_ok=True)
    fields = json.loads((folder / MANIFEST_FILE).read_bytes())
    fields["classes"] = ["very happy", "very-happy", "slant"]
    (folder / MANIFEST_FILE).write_text(json.dumps(fields))
    return store.save(folder, "equal")


def test_a_model_with_equal_classes_is_scored_by_spelling(
    evenhand, trained, with_equal_classes, tmp_path
):
    data = stripes_named(tmp_path / "data.zip", "Very Happy", "very-happy")
    scored = evenhand("evaluate", with_equal_classes, data)
    assert list(scored["recall"].values()) == list(trained[2]["recall"].values())
    assert "classes with equal names" in scored["notes"][0]
    assert evenhand("gate", with_equal_classes, data, "--against", with_equal_classes)["passed"]

    neither = stripes_named(tmp_path / "neither.zip", "very_happy", "very-happy")
    assert "does not know: very_happy" in evenhand.refusal("evaluate", with_equal_classes, neither)
    merge = write(tmp_path, {"merge.json": '{"slant": "very happy"}'}) / "merge.json"
    refusal = evenhand.refusal("evaluate", with_equal_classes, data, "--merge", merge)
    assert "cannot tell apart" in refusal


def test_a_predecessor_with_equal_classes_is_compared_on_every_item(
    evenhand, with_equal_classes, tmp_path
):
    data = stripes_named(tmp_path / "data.zip", "very_happy", "Very_Happy")
    successor = evenhand("train", data, *QUICK, "--name", "one", "--float", "--epochs", 10)["model"]
    verdict = evenhand("gate", successor, data, "--against", with_equal_classes)
    assert not [note for note in verdict["notes"] if note.startswith("Compared on")]
    assert min(row["against"] for row in verdict["comparisons"]) > 0.85


def test_a_fit_with_equal_classes_is_still_exported(evenhand, trained, tmp_path):
    data = stripes_named(tmp_path / "data.zip", "very happy", "very-happy")
    work = shutil.copytree(trained[1], tmp_path / "work")
    record, dataset = FitRecord.open(work), open_dataset(data, keep_spellings=True)
    items = digest_items(decode(dataset[dataset.splits == TRAIN], record.input))
    classes = "very happy", "very-happy", "slant"
    record.model_copy(update={"classes": classes, "items_digest": items}).save(work)
    exported = evenhand("train", data, "--name", "equal-again", "--float", "--fitted", work)
    assert exported["recall"] == dict(zip(classes, trained[2]["recall"].values(), strict=True))
