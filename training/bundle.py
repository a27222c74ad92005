"""Make a stored model the bundled one: `python -m training.bundle MODEL VERSION`, in a checkout."""

import shutil
import sys

from service import store
from training.verdict import VERDICT_FILE


def bundle(model: str, version: str) -> None:
    """Ledgers and metrics tell models apart by version, so new weights need a new one."""
    artefact, folder = store.find(model), store.BUNDLED_FOLDER
    left_out = shutil.ignore_patterns("model.yaml", VERDICT_FILE)
    shutil.copytree(artefact.folder, folder, ignore=left_out, dirs_exist_ok=True)
    artefact.manifest.model_copy(update={"name": store.BUNDLED, "version": version}).save(folder)


if __name__ == "__main__":
    bundle(*sys.argv[1:])
