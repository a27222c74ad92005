"""What a model saw of a subject, or through another model, does not count as unseen."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from evenhand.service.inputs.kinds import TextInput
from evenhand.service.model import store
from evenhand.training.data import open_dataset, prepare
from evenhand.training.data.duplicates import find_duplicates
from evenhand.training.data.profile import profile_dataset
from evenhand.training.data.seen import learnt_digests, of_seen_subjects
from evenhand.training.evaluation.holdout import Holdout
from evenhand.training.fitting.lineage import lineage_of
from evenhand.training.recipe import Recipe
from harness.datasets import CLASSES, class_files, picture, write

QUICK = "--net", f"{Path(__file__).parents[1]}/fitting/builders.py:small", "--no-faces"
QUICK += "--augment", 0, "--epochs", 1


def texts(folder, **authors):
    """Four texts, two of each class, by each of a split's authors."""
    words = iter(np.random.default_rng(0).integers(10**12, size=1000))
    rows = [
        f"w{next(words)},{label},{author},{split}"
        for split, names in authors.items()
        for author in names
        for label in "aabb"
    ]
    return write(folder, {"m.csv": "\n".join(["text,label,subject,split", *rows])}) / "m.csv"


def test_a_subject_on_both_sides_of_a_given_split_is_a_leak(evenhand, tmp_path):
    data = texts(tmp_path, train="pqr", validation="ps", test="qstu")
    prepared = prepare(open_dataset(data), TextInput())
    assert prepared.validation.leaked.tolist() == [True] * 4 + [False] * 4
    assert "Left out 4 validation item(s) of subjects" in prepared.notes[-1]
    holdout = Holdout.of(open_dataset(data), [])
    assert holdout.leaked.tolist() == [True] * 4 + [False] * 12
    assert not Holdout.of(open_dataset(data, subject=""), []).leaked.any()
    audit = evenhand("audit", data)
    assert audit["leaked_by_subject"] == {"validation": 4, "test": 4}
    assert audit["test_in_validation"] == 4
    assert any(finding.startswith("test is 25.0% leaked") for finding in audit["findings"])


def test_a_validation_split_of_none_but_trained_subjects_is_used_with_a_warning(tmp_path):
    prepared = prepare(open_dataset(texts(tmp_path, train="pq", validation="pq")), TextInput())
    assert not prepared.validation.leaked.any()
    assert "flatter the model on new subjects" in prepared.notes[-1]


@pytest.fixture(scope="module")
def lineage(evenhand, tmp_path_factory):
    """A teacher, and a student whose validation and test splits each have 6 of its pictures."""
    folder = tmp_path_factory.mktemp("lineage")
    files = class_files((8, 8, 8), prefix="train/")
    for seed, split in enumerate(("validation", "test"), 1):
        files |= class_files((5, 5, 5), prefix=f"{split}/", seed=seed)
    teachers = class_files((3, 3, 3), prefix="validation/", seed=3)
    for seed in (1, 2):
        teachers |= class_files((2, 2, 2), prefix="train/", seed=seed)
    data, other = write(folder / "data", files), write(folder / "other", teachers)
    evenhand("train", other, *QUICK, "--fit-only", "--work", folder / "teacher")
    options = "--teacher", folder / "teacher", "--fit-only", "--work", folder / "student"
    evenhand("train", data, *QUICK, *options)
    assert "Left out 6 validation item(s) that --teacher" in evenhand.said
    return folder


def test_what_a_teacher_saw_is_leaked_to_its_student(evenhand, lineage):
    data = lineage / "data"
    said = evenhand("train", data, "--fitted", lineage / "student", "--name", "pupil", "--float")
    assert said["reference_rows"] == 9
    scored = evenhand("evaluate", "pupil", data)
    assert (scored["rows"], scored["leaked"]["exact"], scored["leak_free"]["rows"]) == (15, 6, 9)
    assert not any("not checked for leaks" in note for note in scored["notes"])

    # New data, in which one person has a picture that the teacher saw and one that it did not.
    files = {"old.png": picture([2, 0, 0], 0), "new.png": picture(7), "other.png": picture(8)}
    rows = [f"{name},{CLASSES[0]},{person}" for name, person in zip(files, "ppq", strict=True)]
    write(lineage / "new", files | {"manifest.csv": "\n".join(["path,label,subject", *rows])})
    holdout = Holdout.of(open_dataset(lineage / "new"), [store.find("pupil")])
    assert holdout.leaked.tolist() == [True, True, False]


def test_a_warm_start_inherits_what_its_teachers_saw(evenhand, lineage):
    options = "--start-from", lineage / "student", "--fit-only", "--work", lineage / "next"
    evenhand("train", lineage / "data", *QUICK, *options)
    assert np.isin(learnt_digests(lineage / "teacher"), learnt_digests(lineage / "next")).all()


def test_a_teacher_that_saw_all_of_validation_is_refused(evenhand, lineage, tmp_path):
    files = class_files((3, 3, 3), prefix="train/", seed=9)
    data = write(tmp_path, files | class_files((2, 2, 2), prefix="validation/", seed=1))
    options = *QUICK, "--name", "no", "--teacher", lineage / "teacher"
    assert "trained on every validation item" in evenhand.refusal("train", data, *options)


@pytest.mark.parametrize(
    ("fit", "lost", "said"),
    [("teacher", "trained_on.npy", "what"), ("student", "inherited.npy", "all that")],
)
def test_a_teacher_without_a_record_of_its_items_is_named(
    lineage, tmp_path, capsys, fit, lost, said
):
    teacher = shutil.copytree(lineage / fit, tmp_path / "teacher")
    recipe = Recipe.of(teachers=[str(teacher)])
    assert lineage_of(recipe).complete
    (teacher / lost).unlink()
    assert not lineage_of(recipe).complete
    assert f"no record of {said} --teacher {teacher} was trained on" in capsys.readouterr().err


def test_a_missing_record_is_remembered_by_the_student_and_its_heirs(evenhand, lineage, tmp_path):
    data, work = lineage / "data", shutil.copytree(lineage / "student", tmp_path / "work")
    unrecorded = shutil.copytree(lineage / "teacher", tmp_path / "unrecorded")
    (unrecorded / "trained_on.npy").unlink()
    for file in work.iterdir():  # A folder that is used again may hold an earlier, whole record.
        if file.name != "inherited.npy":
            shutil.rmtree(file) if file.is_dir() else file.unlink()
    teachers = "--teacher", unrecorded, "--teacher", lineage / "teacher"
    evenhand("train", data, *QUICK, *teachers, "--fit-only", "--work", work)
    evenhand("train", data, "--fitted", work, "--name", "unsure", "--float")
    scored = evenhand("evaluate", "unsure", data)
    assert any("not checked for leaks" in note for note in scored["notes"])
    assert scored["leaked"]["exact"] == 6
    assert not lineage_of(Recipe.of(teachers=["unsure"])).complete
    assert not lineage_of(Recipe.of(start_from=str(work))).complete


def test_a_common_phrase_does_not_mark_its_new_authors_as_seen(tmp_path):
    rows = [f"w{n}{author},{'ab'[n % 2]},{author}" for author in "pqrs" for n in range(9)]
    rows += ["thanks,a,p", "thanks,a,q", "ok,a,r"]
    file = write(tmp_path, {"m.csv": "\n".join(["text,label,subject", *rows])}) / "m.csv"
    dataset = open_dataset(file)
    profile = profile_dataset(dataset)
    duplicates, texts = find_duplicates(dataset, profile), np.array([row[:3] for row in rows])
    seen = np.isin(texts, ["tha", "ok,", "w0s", "w1s", "w2s"])
    familiar = of_seen_subjects(dataset, profile, duplicates, train=seen & False, seen=seen)
    assert {row[-1] for row, own in zip(rows, familiar, strict=True) if own} == {"s"}


def test_nor_does_it_once_they_are_added_to_the_training_data(tmp_path):
    words = iter(np.random.default_rng(0).integers(10**12, size=100))
    rows = [f"w{next(words)},{label},{author}" for author in "pqrs" for label in "aabbaabb"]
    rows += ["thanks,a,p", "thanks,a,s"]
    file = write(tmp_path, {"m.csv": "\n".join(["text,label,subject", *rows])}) / "m.csv"
    dataset = open_dataset(file)
    # It was trained on q, and on p but for one text.
    np.save(tmp_path / "trained_on.npy", profile_dataset(dataset).digests[[*range(1, 16), -2]])
    model = SimpleNamespace(folder=tmp_path, manifest=SimpleNamespace(recipe={}))
    assert Holdout.of(dataset, [model]).leaked.tolist() == [True] + [False] * 16
