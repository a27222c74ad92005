"""Where this copy of Evenhand is: in site-packages, in a checkout or in a bento."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT_ROOT = PACKAGE.parent
"""With this on its path, a child process imports this same copy. A bento installs no other."""
