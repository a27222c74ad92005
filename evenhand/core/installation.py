"""Where this copy of Evenhand is: in site-packages, in a checkout or in a bento."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT_ROOT = PACKAGE.parent
"""A child process that starts here imports this same copy, even in a bento, which installs none."""
