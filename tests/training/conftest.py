import json

import pytest
from click.testing import CliRunner

from evenhand.cli.app import main
from harness.datasets import class_files, write


@pytest.fixture(scope="package", autouse=True)
def home(tmp_path_factory):
    """A model store and a cache of these tests' own."""
    from bentoml._internal.configuration.containers import BentoMLContainer
    from bentoml._internal.models import ModelStore

    folder = tmp_path_factory.mktemp("home")
    (folder / "models").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENTOML_HOME", str(folder))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        with BentoMLContainer.model_store.patch(ModelStore(folder / "models")):
            yield folder


@pytest.fixture(scope="package")
def stripes(tmp_path_factory):
    """Three classes of stripes, with a validation split."""
    files = class_files((60, 40, 20), prefix="train/")
    files |= class_files((25, 25, 25), prefix="validation/", seed=1)
    return write(tmp_path_factory.mktemp("data") / "stripes", files)


class Evenhand:
    """The command, run in this process so that TensorFlow is imported once."""

    def __call__(self, *arguments):
        ran = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        self.said = ran.stderr
        return json.loads(ran.stdout)

    def refusal(self, *arguments):
        ran = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert ran.exit_code == 2, ran.output
        return ran.stderr


@pytest.fixture(scope="package")
def evenhand():
    return Evenhand()
