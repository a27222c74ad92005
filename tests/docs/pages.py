import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    """The page's fenced blocks in these languages, as (language, code)."""
    found = FENCED.findall(page.read_text())
    return [(name, textwrap.dedent(code)) for name, code in found if name in languages]
