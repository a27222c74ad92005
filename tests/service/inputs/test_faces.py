import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

from evenhand.core.errors import Unusable
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.faces import find_faces
from evenhand.service.inputs.kinds import ImageInput
from harness.samples import pattern, portrait, saved

SPEC = ImageInput(faces=True)


def scene(size, *heads):
    """Heads at (x, y, side). The face is the middle 60% of a head."""
    picture = pattern(*size) if max(size) < 1000 else pattern().resize(size)
    for x, y, side in heads:
        picture.paste(portrait().resize((side, side)), (x, y))
    return picture


def is_on(box, head):
    x, y, side = head
    centre = np.array([box.x + box.width / 2 - x, box.y + box.height / 2 - y]) / side
    return np.abs(centre - 0.52).max() < 0.1 and 0.45 < box.width / side < 0.8


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def test_a_thumbnail_is_no_scene_even_to_a_model_of_tiny_pictures():
    tiny = ImageInput(faces=True, height=24, width=24)
    assert decoder_for(tiny).decode(saved(pattern(48, 48))).array.shape == (24, 24, 1)


def test_every_face_is_found_once_and_the_largest_comes_first():
    heads = [(300, 100, 300), (20, 20, 160), (60, 300, 80)]
    faces = find_faces(saved(scene((640, 480), *heads)), SPEC)
    assert all(is_on(face.box, head) for face, head in zip(faces, heads, strict=True))
    assert likeness(faces[0].decoded.array, faces[1].decoded.array) > 0.7


@pytest.mark.parametrize("head", [(1500, 800, 900), (2500, 2000, 150)], ids=["near", "far"])
def test_boxes_are_in_the_pixels_of_the_upright_photo(head):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = scene((4000, 3000), head).transpose(Image.Transpose.ROTATE_90)
    (face,) = find_faces(saved(stored, exif=exif), SPEC)
    assert is_on(face.box, head)


def test_a_small_face_in_a_large_jpeg_keeps_its_detail():
    photo = scene((4000, 3000), (2500, 2000, 130))
    (face,) = find_faces(saved(photo, quality=95), SPEC)
    x, y, width, height = face.box
    sharp = np.asarray(photo.crop((x, y, x + width, y + height)).convert("L").resize((48, 48)))
    assert likeness(face.decoded.array, sharp) > 0.98


@pytest.mark.parametrize("room", [1, 0.08], ids=["backlit", "dark room"])
def test_a_dark_face_is_found_and_reaches_the_model_as_dark_as_it_is(room):
    picture = pattern(400, 300).point(lambda level: int(level * room))
    picture.paste(portrait().resize((150, 150)).point(lambda level: int(level * 0.08)), (200, 100))
    (face,) = find_faces(saved(picture, quality=95), SPEC)
    assert is_on(face.box, (200, 100, 150))
    assert face.decoded.groups == (("lighting", "dark"),)


def test_a_face_at_the_edge_is_framed_inside_the_photo():
    (face,) = find_faces(saved(scene((400, 300), (-45, -45, 200))), SPEC)
    assert min(face.box) >= 0 and face.box.width == face.box.height


@pytest.mark.parametrize("size", [(640, 480), (400, 400), (150, 100)])
def test_a_scene_is_cut_down_to_its_main_face(size):
    side = size[1] // 2
    file = saved(scene(size, (side, side // 2, side), (0, 0, side // 2)), quality=95)
    main = find_faces(file, SPEC)[0].decoded.array
    assert likeness(decoder_for(SPEC).decode(file).array, main) > 0.7
    assert likeness(decoder_for(ImageInput()).decode(file).array, main) < 0.4


@pytest.mark.parametrize("size", [(640, 480), (300, 300), (2000, 3), (3, 2000)])
def test_a_scene_with_no_face_is_refused(size):
    file = saved(scene(size))
    assert find_faces(file, SPEC) == []
    with pytest.raises(Unusable, match="no face"):
        decoder_for(SPEC).decode(file)
    assert decoder_for(ImageInput()).decode(file).usable


@pytest.mark.parametrize("size", [(1, 1), (48, 48), (640, 480)])
def test_a_blank_frame_has_no_faces(size):
    assert find_faces(saved(Image.new("L", size, 90)), SPEC) == []


@pytest.mark.parametrize("size", [(24, 24), (48, 48), (200, 240), (1500, 1500)])
def test_a_cropped_face_of_any_size_keeps_its_frame(size):
    file = saved(portrait().crop((70, 70, 265, 275)).resize(size), "PNG")
    (face,) = find_faces(file, SPEC)
    assert face.box == (0, 0, *size)
    np.testing.assert_array_equal(face.decoded.array, decoder_for(ImageInput()).decode(file).array)
    np.testing.assert_array_equal(face.decoded.array, decoder_for(SPEC).decode(file).array)


def test_a_colour_model_gets_the_same_box_in_colour():
    head = (100, 50, 200)
    spec = ImageInput(height=64, width=64, channels=3, faces=True)
    (face,) = find_faces(saved(scene((400, 300), head)), spec)
    red, _, blue = face.decoded.array.mean(axis=(0, 1))
    assert is_on(face.box, head) and red > blue + 20


def test_most_validation_faces_are_found_in_a_scene(data):
    with zipfile.ZipFile(data / "fer2013.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("validation/")]
        faces = [Image.open(archive.open(name)).resize((96, 96)) for name in names[50::60]]
    found = []
    for face in faces:
        picture = scene((320, 240))
        picture.paste(face, (150, 60))
        found.append(len(find_faces(saved(picture), SPEC)) == 1)
    assert np.mean(found) > 0.85


def test_loading_the_detectors_weights_prints_nothing():
    code = (
        "import gc; from PIL import Image; from evenhand.service.inputs import detector\n"
        "detector.detect(Image.new('L', (48, 48)), smallest=20)\n"
        "detector.as_one_face(Image.new('L', (48, 48))); gc.collect()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
