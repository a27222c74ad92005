"""Several data sets opened as one, such as the original photos and an export of feedback."""

import pytest

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import ImageInput
from evenhand.training.data import open_dataset
from evenhand.training.data.examples import decode
from harness.datasets import class_files, picture, write


def opened(folder, manifest):
    photos = write(folder / "photos", class_files([3, 3]))
    uploads = write(folder / "uploads", {"a.png": picture(9), "feedback.csv": manifest})
    return open_dataset([photos, uploads / "feedback.csv"])


def test_an_item_with_no_lighting_gets_the_measured_one(tmp_path):
    dataset = opened(tmp_path, "path,label,group_lighting\na.png,down,dusk\n")
    lighting = decode(dataset, ImageInput(height=32, width=32)).groups["lighting"]
    assert [lighting.values[code] for code in lighting.codes] == ["normal"] * 6 + ["dusk"]


def test_one_note_gives_the_final_spellings(tmp_path):
    dataset = opened(tmp_path, "path,label\na.png,DOWN\n")
    assert dataset.notes == ("Classes with equal names are one class. Read 'DOWN' as 'down'.",)


def test_a_row_may_not_give_one_attribute_two_groups(tmp_path):
    with pytest.raises(BadInput, match="are one attribute"):
        opened(tmp_path, "path,label,group_Shop Site,group_shop_site\na.png,down,dock,gate\n")
