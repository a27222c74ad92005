import subprocess
import sys

import numpy as np
import pytest

from harness.datasets import class_files, encoded, picture, pixels, write


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    files = class_files([30, 10], prefix="train/") | class_files([8, 8], prefix="test/", seed=1)
    files |= class_files([8, 8], prefix="validation/", seed=2)
    files |= {
        "test/across/twin.png": files["train/across/0-0.png"],
        "test/across/darker.png": encoded(pixels([0, 0, 1]) * 0.6),
        "test/down/validated.png": files["validation/down/2-0.png"],
        "train/down/mislabelled.png": files["train/across/0-2.png"],
        "train/down/blank.png": encoded(np.full((32, 32), 7)),
        "train/down/cut.png": picture(99)[:60],
    }
    return write(tmp_path_factory.mktemp("audit") / "flawed.zip", files)


def test_each_planted_flaw_is_found_once(evenhand, flawed):
    found = evenhand("audit", flawed)
    assert found["leaked"] == {
        "validation": {"exact": 0, "near": 0},
        "test": {"exact": 1, "near": 1},
    }
    assert {leak["path"]: leak["source"] for leak in found["leaked_items"]} == {
        "test/across/twin.png": "train/across/0-0.png",
        "test/across/darker.png": "train/across/0-1.png",
    }
    assert (found["redundant"], found["near_duplicates"], found["test_in_validation"]) == (3, 1, 1)
    assert found["conflicting_items"] == [["train/across/0-2.png", "train/down/mislabelled.png"]]
    assert found["blank_items"] == ["train/down/blank.png"]
    assert [item["path"] for item in found["unreadable_items"]] == ["train/down/cut.png"]
    assert "train's classes are uneven, 2.3 to 1 (30 across against 13 down)." in found["findings"]


def test_a_sound_set_has_no_findings(evenhand, tmp_path):
    found = evenhand("audit", write(tmp_path / "d.zip", class_files([40, 40])))
    assert (found["findings"], found["splits_given"]) == ([], False)
    assert [split["items"] for split in found["splits"].values()] == [56, 12, 12]


def test_a_split_in_other_light_is_named(evenhand, tmp_path):
    files = class_files([20, 20], prefix="train/") | class_files([9, 9], prefix="val/", seed=1)
    files |= {f"test/down/{n}.png": encoded(pixels([7, n]) * 0.5) for n in range(20)}
    findings = evenhand("audit", write(tmp_path / "d.zip", files))["findings"]
    assert [line.split()[0] for line in findings if "lit differently" in line] == ["test"]


def test_groups_and_subjects_come_from_the_manifest(evenhand, tmp_path):
    words = np.random.default_rng(0).integers(10**12, size=200)
    rows = [
        f"w{words[n]},{'ab'[n % 10 == 0 if n < 50 else n % 10 > 0]},{'fm'[n >= 50]},{n % 20},"
        + ("test" if n >= 180 else "train")
        for n in range(200)
    ]
    write(tmp_path, {"m.csv": "\n".join(["text,label,sex,author,split", *rows])})
    found = evenhand("audit", tmp_path / "m.csv", "--groups", "sex", "--subject", "author")
    assert found["splits"]["train"]["groups"] == {
        "sex": {"f": {"a": 45, "b": 5}, "m": {"a": 13, "b": 117}}
    }
    findings = " ".join(found["findings"])
    assert "20 of test's 20 subjects are in train" in findings
    assert "train's sex groups are uneven, 2.6 to 1" in findings
    assert "so a model can learn the group in place of the class" in findings


@pytest.mark.parametrize(
    "files",
    [{"a/1.png": b"", "b/1.png": b"x"}, {"a/1.png": picture(1)}, {"m.csv": "text,label\n ,a"}],
)
def test_a_hopeless_set_is_still_audited(evenhand, tmp_path, files):
    found = evenhand("audit", write(tmp_path / "d", files), "--report", tmp_path / "r.html")
    assert found["findings"]
    assert "What to look into" in (tmp_path / "r.html").read_text()


def test_the_report_shows_the_offenders_without_the_train_extra(flawed, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'sklearn', 'keras']));"
        "from evenhand.cli.app import main; main()"
    )
    report = tmp_path / "audit.html"
    subprocess.run([sys.executable, "-c", code, "audit", flawed, "--report", report], check=True)
    page = report.read_text()
    assert page.count('<img src="data:image/jpeg') == 2 + 2 + 2 + 6 + 2 + 1
    assert all(name in page for name in ("twin.png", "mislabelled.png", "blank.png", "cut.png"))


def test_fer2013(evenhand, data):
    found = evenhand("audit", data / "fer2013.zip")
    assert [found["leaked"][split]["exact"] for split in ("test", "validation")] == [288, 280]
    assert [found[key] for key in ("redundant", "conflicting", "blank")] == [1_853, 57, 13]
