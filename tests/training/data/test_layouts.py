import zipfile

import numpy as np
import pytest

from evenhand.core.errors import BadInput, TooLarge, Unreadable
from evenhand.service.inputs.kinds import ImageInput
from evenhand.training.data import examples, open_dataset
from evenhand.training.data.examples import decode
from evenhand.training.data.readers.files import ZipSource
from harness.datasets import class_files, encoded, picture, pixels, write

CONTAINERS = pytest.mark.parametrize("name", ["data", "data.zip"])
GREY = ImageInput(height=32, width=32)


def labelled(dataset):
    return {p: dataset.classes[c] for p, c in zip(dataset.paths, dataset.labels, strict=True)}


@CONTAINERS
@pytest.mark.parametrize("prefix", ["", "download/pets/"])
def test_class_folders_are_found_inside_wrapping_folders(tmp_path, name, prefix):
    files = class_files([2, 3], prefix=prefix)
    dataset = open_dataset(write(tmp_path / name, files))
    assert dataset.classes == ("across", "down")
    assert dataset.labels.tolist() == [0, 0, 1, 1, 1]
    assert not dataset.has_splits
    assert [dataset.read(row) for row in range(5)] == list(files.values())


@pytest.mark.parametrize(
    "folders", [("train", "val", "test"), ("Training", "PublicTest", "test_set")]
)
def test_split_folders_in_their_usual_spellings(tmp_path, folders):
    files = {f"{folder}/a/{split}.png": picture(split) for split, folder in enumerate(folders)}
    dataset = open_dataset(write(tmp_path, files))
    assert [int(path[-5]) for path in dataset.paths] == dataset.splits.tolist()


def test_a_class_may_be_called_test(tmp_path):
    dataset = open_dataset(write(tmp_path, {"test/1.png": picture(1), "bus/2.png": picture(2)}))
    assert dataset.classes == ("bus", "test")


def test_a_stray_folder_beside_the_splits_is_named(tmp_path):
    files = {"train/a/1.png": picture(1), "extra/a/2.png": picture(2)}
    with pytest.raises(BadInput, match="'extra' beside its split folders"):
        open_dataset(write(tmp_path, files))


def test_classes_differing_in_case_are_one_unless_they_are_letters(tmp_path):
    names = ["train/Happy", "test/happy", "validation/happy", "train/a", "train/A", "train/007"]
    dataset = open_dataset(write(tmp_path / "d.zip", {f"{n}/1.png": picture(1) for n in names}))
    assert dataset.classes == ("007", "A", "a", "happy")


@CONTAINERS
def test_junk_is_ignored_without_a_word(tmp_path, name):
    files = class_files([2, 2])
    junk = ["__MACOSX/across/._1.png", ".DS_Store", "down/Thumbs.db", "down/._0.png"]
    junk += ["down/.ipynb_checkpoints/1.png", "across/desktop.ini"]
    dataset = open_dataset(write(tmp_path / name, files | dict.fromkeys(junk, b"junk")))
    assert list(dataset.paths) == list(files)
    assert dataset.notes == ()


@pytest.mark.parametrize("member", ["../evil.png", "/evil.png", "a\\..\\..\\evil.png"])
def test_a_zip_that_points_outside_itself_is_refused(tmp_path, member):
    (tmp_path / "inner").mkdir()
    archive = write(tmp_path / "inner/data.zip", class_files([1, 1]) | {member: picture(0)})
    with pytest.raises(BadInput, match="points outside the zip"):
        open_dataset(archive)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [archive]


def test_a_member_past_the_limit_is_not_unpacked(tmp_path):
    archive = ZipSource(write(tmp_path / "data.zip", {"a/1.png": bytes(10_000)}))
    with pytest.raises(TooLarge, match="10,000 bytes"):
        archive.read("a/1.png", limit=9_999)


def test_a_damaged_member_costs_only_itself(tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/1.png", b"to be damaged")
        archive.writestr("b/2.png", picture(2))
    path.write_bytes(path.read_bytes().replace(b"to be damaged", b"it is damaged"))
    dataset = open_dataset(path)
    with pytest.raises(Unreadable, match="cannot be unpacked"):
        dataset.read(0)
    assert list(decode(dataset, GREY).paths) == ["b/2.png"]


def test_linked_folders_are_followed_but_not_in_a_circle(tmp_path):
    write(tmp_path, {"data/a/1.png": picture(1), "elsewhere/2.png": picture(2)})
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/loop").symlink_to(tmp_path / "data")
    assert labelled(open_dataset(tmp_path / "data")) == {"a/1.png": "a", "b/2.png": "b"}


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ({}, "missing", "there is no folder or file"),
        ({"d/1.png": b""}, "d", "no class folders"),
        ({"d.zip": b"not a zip"}, "d.zip", "cannot be read as a zip"),
        ({"d.tar.gz": b""}, "d.tar.gz", "not a zip"),
        ({"m.csv": "path,size\na.png,1"}, "m.csv", "no column label"),
        ({"m.csv": "size,label\n1,a"}, "m.csv", "no column path, text or pixels"),
        ({"m.csv": "path,label\n"}, "m.csv", "no row with a label"),
        ({"m.csv": "path,label\nnone.png,a"}, "m.csv", "not there, such as none.png"),
        ({"m.csv": "text,label,split\nhi,a,train\nho,a,tset"}, "m.csv", "row 3: split is 'tset'"),
    ],
)
def test_what_is_no_data_set_is_explained(tmp_path, files, given, message):
    with pytest.raises(BadInput, match=message):
        open_dataset(write(tmp_path, files) / given)


@pytest.mark.parametrize(
    ("home", "written"),
    [
        ("", "a/{}.png"),
        ("", ".\\A\\{}.PNG"),
        ("", "C:\\Users\\me\\set\\a\\{}.png"),
        ("", "/on/another/machine/a/{}.png"),
        ("images/", "a/{}.png"),
        ("pictures.zip", "a/{}.png"),
    ],
)
def test_a_manifest_finds_its_files(tmp_path, home, written):
    files = {f"a/{n}.png": picture(n) for n in range(3)}
    write(tmp_path / home, files)
    rows = "".join(f"{written.format(n)},c{n}\n" for n in range(3))
    dataset = open_dataset(write(tmp_path, {"list.csv": f"path,label\n{rows}"}) / "list.csv")
    assert [dataset.read(row) for row in range(3)] == list(files.values())


def test_paths_that_fit_two_places_are_not_guessed_at(tmp_path):
    files = {"small/1.png": picture(1), "large/1.png": picture(2), "m.csv": "path,label\n1.png,a"}
    with pytest.raises(BadInput, match=r"fit both .*large and .*small"):
        open_dataset(write(tmp_path, files) / "m.csv")


def test_a_manifest_as_a_spreadsheet_saves_it(tmp_path):
    table = (
        "\ufeffSurvey of May;;;;\r\n\r\nText;Label;Split;Site;Speaker\r\n"
        "one;007;Train;Lobby;Ann\r\n;;;;\r\ntwo;None;VAL; lobby ;ann\r\nthree;;train;;\r\n"
        "four;NA;;;Bo\r\n"
    )
    dataset = open_dataset(write(tmp_path, {"m.csv": table}) / "m.csv", groups=["site"])
    assert labelled(dataset) == {
        "m.csv, row 4": "007",
        "m.csv, row 6": "None",
        "m.csv, row 8": "NA",
    }
    assert (dataset.kind, dataset.read(1)) == ("text", b"two")
    assert dataset.splits.tolist() == [0, 1, -1]
    assert dataset.groups["site"].values == ("lobby",)
    assert dataset.groups["site"].codes.tolist() == [0, 0, -1]
    assert dataset.subjects.codes.tolist() == [0, 0, 1]
    assert "Left out 1 row(s) that name no class." in dataset.notes


def test_columns_that_are_asked_for_must_be_there(tmp_path):
    write(tmp_path, {"m.csv": "text,label,speaker,group_Site\nhi,a,1,x"})
    with pytest.raises(BadInput, match="no column sex; its columns are"):
        open_dataset(tmp_path / "m.csv", groups=["sex"])
    with pytest.raises(BadInput, match="no manifest, and so no column sex"):
        open_dataset(write(tmp_path / "d", class_files([1, 1])), groups=["sex"])
    dataset = open_dataset(tmp_path / "m.csv", subject="", usual_groups=["sex"])
    assert (list(dataset.groups), dataset.subjects) == (["site"], None)


@CONTAINERS
def test_a_manifest_inside_overrules_the_folders_and_says_what_it_omits(tmp_path, name):
    files = {f"set/audio/{n}.png": picture(n) for n in range(3)}
    files["set/manifest.csv"] = "path,label\naudio/0.png,a\naudio/1.png,b\n"
    dataset = open_dataset(write(tmp_path / name, files))
    assert labelled(dataset) == {"audio/0.png": "a", "audio/1.png": "b"}
    assert dataset.read(1) == picture(1)
    assert dataset.notes == ("set/manifest.csv gives a class to 2 of 3 files.",)


def test_kaggles_pixels_column(tmp_path):
    face = pixels(0, side=48)
    cell = " ".join(map(str, face.ravel()))
    table = f"emotion,pixels,Usage\n3,{cell},Training\n6,1 2 3,PublicTest\n0,{cell},PrivateTest\n"
    dataset = open_dataset(write(tmp_path / "archive.zip", {"fer2013.csv": table}))
    assert list(labelled(dataset).values()) == ["happy", "neutral", "angry"]
    assert dataset.splits.tolist() == [0, 1, 2]
    assert (decode(dataset, ImageInput()).arrays[..., 0] == [face, face]).all()
    with pytest.raises(Unreadable, match="3 pixels are not a square"):
        dataset.read(1)


@pytest.mark.parametrize("given", ["", "Manually_Annotated_file_lists/training.csv"])
def test_affectnet_drops_what_is_no_expression_and_crops_to_the_box(tmp_path, given):
    scene = np.pad(pixels(0), ((4, 8), (10, 2)))
    head = (
        "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression\n"
    )
    rows = [f"1/{n}.png,10,4,32,32,1.5;2.5;3.5,{n}\n" for n in range(11)]
    files = {f"Manually_Annotated_Images/1/{n}.png": encoded(scene) for n in range(11)}
    files["Manually_Annotated_file_lists/training.csv"] = head + "".join(rows[1:])
    files["Manually_Annotated_file_lists/validation.csv"] = head + rows[0]
    dataset = open_dataset(write(tmp_path, files) / given)
    names = ["happy", "sad", "surprise", "fear", "disgust", "angry", "contempt", "neutral"]
    assert list(labelled(dataset).values()) == (names[:7] if given else names)
    assert dataset.splits.tolist() == ([-1] * 7 if given else [0] * 7 + [1])
    assert (decode(dataset, GREY).arrays[0, ..., 0] == pixels(0)).all()


def test_a_large_set_is_decoded_to_disk(tmp_path, monkeypatch):
    dataset = open_dataset(write(tmp_path, class_files([5, 5])))
    in_memory = decode(dataset, GREY)
    monkeypatch.setattr(examples, "IN_MEMORY_BYTES", 2_000)
    on_disk = decode(dataset, GREY)[::2]
    assert isinstance(on_disk.arrays, np.memmap)
    assert (on_disk.arrays == in_memory.arrays[::2]).all()


def merged(tmp_path, merge):
    write(tmp_path, {"m.csv": "text,label\na,joy\nb,Love\nc,fear\nd,101", "merge.json": merge})
    return open_dataset(tmp_path / "m.csv", merge=tmp_path / "merge.json")


@pytest.mark.parametrize(
    "merge",
    [
        '{"joy": ["joy", "love", "pride"], "101": null}',
        '\ufeff{"love": "joy", "pride": "joy", "101": null}',
        '{"joy": ["joy", "pride"], "JOY ": ["love"], "101": null}',
        '{"joy": [" love"], "joy": ["pride"], "101": null}',
    ],
)
def test_merging_joins_renames_and_drops_classes(tmp_path, merge):
    dataset = merged(tmp_path, merge)
    assert list(labelled(dataset).values()) == ["joy", "joy", "fear"]
    assert dataset.aliases == {"love": "joy", "pride": "joy"}


@pytest.mark.parametrize(
    ("merge", "message"),
    [
        ("joy: love", "is not JSON"),
        ('["joy"]', "not a JSON object"),
        ('{"joy": [["love"]]}', "no class name at 'joy'"),
        ('{"joy": ["love"], "fear": ["LOVE"]}', "'LOVE' in both 'joy' and 'fear'"),
        ('{"joy": ["love"], "fear": ["joy"]}', "into 'joy', and that into 'fear'"),
        ('{"pets": ["cat"]}', "names none of the classes"),
    ],
)
def test_a_merge_file_that_is_unclear_is_explained(tmp_path, merge, message):
    with pytest.raises(BadInput, match=message):
        merged(tmp_path, merge)


def test_the_public_sets_open_as_they_are(data):
    ferplus = open_dataset(data / "ferplus.csv")
    assert (len(ferplus), len(ferplus.classes), ferplus.read(0)[:2]) == (33_712, 8, b"\xff\xd8")
    cremad = open_dataset(data / "cremad.zip", groups=["sex"])
    assert (cremad.kind, len(cremad), len(cremad.subjects.values)) == ("speech", 7_442, 91)
    texts = open_dataset(data / "goemotions.csv", merge=data / "goemotions_merge.json")
    assert (texts.kind, len(texts), len(texts.classes)) == ("text", 45_446, 7)


def test_several_sets_are_read_as_one(tmp_path):
    photos = write(tmp_path / "photos.zip", class_files([1, 1], prefix="train/"))
    table = "path,label,subject,group_site\n7,Down,ann,lobby\n8,slant,,"
    write(tmp_path / "uploads", {"7": picture(7), "8": picture(8), "feedback.csv": table})
    both = [photos, tmp_path / "uploads/feedback.csv"]
    dataset = open_dataset(both, groups=["site"])
    assert list(labelled(dataset).values()) == ["across", "down", "down", "slant"]
    assert (dataset.name, dataset.read(3)) == ("photos.zip + feedback.csv", picture(8))
    assert (
        dataset.groups["site"].codes.tolist() == dataset.subjects.codes.tolist() == [-1, -1, 0, -1]
    )
    with pytest.raises(BadInput, match="has a column sex"):
        open_dataset(both, groups=["sex"])
    with pytest.raises(BadInput, match=r"holds image, but .* text"):
        open_dataset([photos, write(tmp_path / "texts", {"a/1.txt": "hi"})])


def test_a_merge_file_may_be_a_table(tmp_path):
    table = "\ufeffOur classes\r\nFrom;To\r\nlove;joy\r\n;\r\n101;\r\n"
    write(tmp_path, {"m.csv": "text,label\na,joy\nb,Love\nc,fear\nd,101", "merge.csv": table})
    dataset = open_dataset(tmp_path / "m.csv", merge=tmp_path / "merge.csv")
    assert list(labelled(dataset).values()) == ["joy", "joy", "fear"]
