import numpy as np
import pytest
from PIL import Image

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import ImageInput, TextInput
from evenhand.training.data import open_dataset, prepare
from evenhand.training.data.similarity import DESCRIPTOR_SIZE, similar_pairs
from harness.datasets import class_files, encoded, picture, pixels, write

GREY = ImageInput(height=32, width=32)


def sides(prepared):
    parts = (prepared.train, prepared.validation, prepared.test)
    return {path: side for side, part in enumerate(parts) for path in part.paths}


def split(path, spec=GREY, **options):
    return prepare(open_dataset(path, **options), spec)


def test_each_class_is_split_70_15_15(tmp_path):
    prepared = split(write(tmp_path / "d.zip", class_files([100, 20, 3])))
    assert np.bincount(prepared.train.labels).tolist() == [70, 14, 1]
    assert np.bincount(prepared.validation.labels).tolist() == [15, 3, 1]
    assert np.bincount(prepared.test.labels).tolist() == [15, 3, 1]


def test_a_video_stays_on_one_side_though_its_ends_are_not_alike(tmp_path):
    files = {}
    for video in range(16):
        first, last = (pixels([video, end]).astype(float) for end in range(2))
        for frame, share in enumerate(np.linspace(0, 1, 12)):
            files[f"c{video % 2}/{video}-{frame}.png"] = encoded(first + share * (last - first))
    found = sides(split(write(tmp_path / "d.zip", files)))
    assert len({(path.split("-")[0], side) for path, side in found.items()}) == 16
    assert set(found.values()) == {0, 1, 2}


def test_subjects_stay_on_one_side_with_every_group_on_each(tmp_path):
    files, rows = {}, ["path,label,person,sex"]
    for person, n in np.ndindex(28, 5):
        blank = n == 4  # the same in front of everybody
        files[f"{person}-{n}.png"] = encoded(np.zeros((32, 32))) if blank else picture([person, n])
        rows.append(f"{person}-{n}.png,c{n % 2},{person},{'f' if person < 7 else 'm'}")
    path = write(tmp_path / "d.zip", files | {"manifest.csv": "\n".join(rows)})
    prepared = split(path, subject="person", groups=["sex"])
    parts = (prepared.train, prepared.validation, prepared.test)
    assert [len(set(part.subject)) for part in parts] == [20, 4, 4]
    assert [np.bincount(part.groups["sex"].codes).tolist() for part in parts[1:]] == [[5, 15]] * 2


def test_the_split_depends_on_content_alone_and_mostly_outlasts_growth(tmp_path):
    files = class_files([60, 60])
    before = sides(split(write(tmp_path / "a.zip", files)))
    renamed = {name.replace("/", f"/{999 - n}~"): f for n, (name, f) in enumerate(files.items())}
    other = sides(split(write(tmp_path / "b.zip", renamed), ImageInput(channels=3, equalise=True)))
    assert [other[name] for name in renamed] == [before[name] for name in files]
    grown = sides(split(write(tmp_path / "c.zip", files | class_files([15, 15], seed=1))))
    assert np.mean([grown[name] == before[name] for name in files]) > 0.85


def test_given_splits_are_kept_and_their_leaks_marked(tmp_path):
    large = [pixels([9, n], side=96) for n in range(7)]
    files = class_files([10, 10], prefix="train/") | class_files([5, 5], prefix="test/", seed=1)
    files |= {f"train/down/source{n}.png": encoded(array) for n, array in enumerate(large)}
    copies = {
        "same.bmp": encoded(large[0], "BMP"),
        "compressed.jpg": encoded(large[1], "JPEG", quality=30),
        "darker.png": encoded(large[2] * 0.5),
        "smaller.png": encoded(Image.fromarray(large[3]).resize((40, 40))),
        "shifted.png": encoded(large[4][1:, 1:]),
        "mirrored.png": encoded(large[5][:, ::-1]),
    }
    files |= {f"test/down/{name}": content for name, content in copies.items()}
    prepared = split(write(tmp_path / "d.zip", files))
    assert (len(prepared.test), len(prepared.train) + len(prepared.validation)) == (16, 27)
    assert not prepared.validation.leaked.any()
    trained = set(prepared.train.paths)
    expected = {name for n, name in enumerate(copies) if f"train/down/source{n}.png" in trained}
    assert {p.split("/")[-1] for p in prepared.test.paths[prepared.test.leaked]} == expected
    assert len(expected) >= 4


def test_texts_leak_whatever_their_case_or_stops(tmp_path):
    table = """text,label,split
        What a lovely day it is,a,train
        The train was late again,b,train
        what a  LOVELY day it is,a,validation
        The train was late again!,b,validation
        The bus is never on time,b,validation"""
    prepared = split(write(tmp_path, {"m.csv": table}) / "m.csv", TextInput())
    assert prepared.validation.leaked.tolist() == [True, True, False]


def test_a_class_whose_items_all_look_alike_is_still_split_and_says_so(tmp_path):
    random = np.random.default_rng(0)
    files = {
        f"c{n % 2}/{n}.png": encoded(pixels(n % 2) * 0.8 + random.uniform(0, 20, (32, 32)))
        for n in range(80)
    }
    prepared = split(write(tmp_path / "d.zip", files))
    assert np.bincount(prepared.validation.labels).min() >= 4
    assert "Most items of c0, c1 look alike" in prepared.notes[0]


def test_unreadable_files_are_left_out_and_counted(tmp_path, capsys):
    prepared = split(write(tmp_path / "d.zip", class_files([9, 9]) | {"down/bad.jpg": b"oops"}))
    assert len(sides(prepared)) == 18
    assert "Left out 1 item(s) that cannot be used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (class_files([9]), "only the class 'across'"),
        (class_files([1, 1]), "cannot be split"),
        ({"a/1.png": b"", "b/1.png": b""}, "no readable items"),
        (class_files([5, 5]) | {"empty/1.png": b""}, "nothing to train on for 'empty'"),
        (
            class_files([2, 2], prefix="train/") | class_files([2, 2], prefix="val/"),
            "also in train",
        ),
    ],
)
def test_what_cannot_be_trained_on_is_explained(tmp_path, files, message):
    with pytest.raises(BadInput, match=message):
        split(write(tmp_path / "d.zip", files))


def test_the_search_finds_the_pairs_that_comparing_all_would():
    random = np.random.default_rng(0)
    vectors = random.standard_normal((3_000, DESCRIPTOR_SIZE))
    vectors[:300] = vectors[300:600] + 0.55 * random.standard_normal((300, DESCRIPTOR_SIZE))
    descriptors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    cosines = descriptors.astype(np.float32) @ descriptors.astype(np.float32).T
    truth = set(zip(*np.nonzero(np.triu(cosines, 1) >= 0.85), strict=True))
    found = set(zip(*similar_pairs(descriptors, min_cosine=0.85)[:2], strict=True))
    assert found <= truth
    assert len(found) >= 0.99 * len(truth) > 250


def test_asl_with_no_options_does_not_reward_memorising_frames(data):
    prepared = split(data / "asl.zip", ImageInput(height=16, width=16))
    train, test = (
        p.arrays.reshape(len(p), -1).astype("f") for p in (prepared.train, prepared.test)
    )
    nearest = ((train**2).sum(axis=1) - 2 * test @ train.T).argmin(axis=1)
    assert np.mean(prepared.train.labels[nearest] == prepared.test.labels) < 0.4
    assert np.bincount(prepared.validation.labels).min() >= 30


def test_a_copy_under_another_label_leaks_but_two_videos_before_one_wall_do_not(tmp_path):
    random = np.random.default_rng(0)
    files = class_files([30, 30], prefix="train/") | class_files([30, 30], prefix="val/", seed=1)
    files["val/down/copy.png"] = encoded(pixels([0, 0, 0]) * 0.7)
    for frame in range(12):
        for folder in ("train/across", "val/down"):
            noise = random.uniform(0, 20, (32, 32))
            files[f"{folder}/frame{frame}.png"] = encoded(pixels(7) * 0.8 + noise)
    validation = split(write(tmp_path / "d.zip", files)).validation
    assert list(validation.paths[validation.leaked]) == ["val/down/copy.png"]
