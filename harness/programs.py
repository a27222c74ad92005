from shutil import which

import pytest


def installed(program):
    """The program's path. Without it the test is skipped; .ci/run installs them all."""
    return which(program) or pytest.skip(f"{program} is not installed")
