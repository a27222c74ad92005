"""`python -m evenhand`, which is how a bento's container runs the command line."""

import sys
from pathlib import Path

# `-m` looks in the working folder first, and that may hold the user's own `service.py`.
if Path(sys.path[0]) == Path.cwd() != Path(__file__).parents[1]:
    del sys.path[0]

from evenhand.cli import main

main(prog_name="evenhand")
