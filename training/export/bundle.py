"""Makes a stored model the bundled one. In a checkout:

python -m evenhand.training.export.bundle MODEL VERSION
"""

import shutil
import sys

from evenhand.service.model import store
from evenhand.training.evaluation.verdict import VERDICT_FILE


def bundle(model: str, version: str) -> None:
    """Ledgers and metrics tell models apart by version, so new weights need a new one."""
    artefact, folder = store.find(model), store.BUNDLED_FOLDER
    left_out = shutil.ignore_patterns("model.yaml", VERDICT_FILE)
    shutil.copytree(artefact.folder, folder, ignore=left_out, dirs_exist_ok=True)
    artefact.manifest.model_copy(update={"name": store.BUNDLED, "version": version}).save(folder)


if __name__ == "__main__":
    bundle(*sys.argv[1:])
