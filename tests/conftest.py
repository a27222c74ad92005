import os
from pathlib import Path

import pytest

os.environ["BENTOML_DO_NOT_TRACK"] = "true"


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; a test that asks for it is skipped where it is absent."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("EVENHAND_DATA", default))
    if not folder.is_dir():
        pytest.skip("no public data sets: set EVENHAND_DATA to their folder")
    return folder.resolve()
