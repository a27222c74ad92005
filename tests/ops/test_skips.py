"""The rule in tests/conftest.py that turns a skip into a failure under CI."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.paths import ROOT

TESTS = """
import pytest
from harness.programs import installed

def test_data(data): pass
def test_program(): installed("no-such-program")
def test_call(): pytest.skip("a new reason")
@pytest.mark.skipif(True, reason="a new reason")
def test_mark(): pass
def test_allowed(): pytest.skip("torch is not installed")
@pytest.mark.xfail
def test_expected_failure(): assert False
"""


@pytest.mark.parametrize(
    ("ci", "summary"),
    [("true", "2 failed, 1 skipped, 1 xfailed, 3 errors"), ("", "6 skipped, 1 xfailed")],
)
def test_only_listed_skips_are_allowed_under_ci(tmp_path, ci, summary):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_functions.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('no_such_module')")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci, "EVENHAND_DATA": "nowhere", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-1].startswith(summary), done.stdout
    assert done.returncode == bool(ci)
