"""Finds the files that `ops` starts from, in a checkout or in an installed wheel."""

from evenhand.core.errors import BadInput
from evenhand.core.installation import PACKAGE

type Files = dict[str, bytes]
"""Contents, by their paths in the checkout. `ops` keeps that layout, so relative paths hold."""

SOURCE_ROOT = PACKAGE if (PACKAGE / "deploy").is_dir() else PACKAGE.resolve().parent
"""A wheel has `deploy/` and `docs/` inside the package, and a checkout has them beside it."""
RULES = "monitoring/prometheus/rules/"
PATTERNS = (
    "deploy/**/*.yaml",
    "deploy/*.yml",
    "docs/*.md",
    "docs/*.png",
    "monitoring/grafana/dashboards/*.json",
    "monitoring/grafana/provisioning/*/*.yml",
    "monitoring/prometheus/**/*.yml",
)


def shipped_files() -> Files:
    if not (SOURCE_ROOT / "deploy").is_dir():
        raise BadInput("a bento has no deployment files; run ops where Evenhand is installed")
    paths = sorted(path for pattern in PATTERNS for path in SOURCE_ROOT.glob(pattern))
    return {path.relative_to(SOURCE_ROOT).as_posix(): path.read_bytes() for path in paths}
