"""Where the checkout and the public data sets are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("EVENHAND_DATA") or ROOT.parent / "shared" / "data").resolve()
