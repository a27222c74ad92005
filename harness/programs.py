"""Finds the programs, such as Prometheus, that are not installed with the Python packages."""

from shutil import which
from unittest import SkipTest


class MissingProgram(SkipTest):
    """A program is not installed. pytest takes this as a skip, and a benchmark stops on it."""


def installed(program):
    """The program's path. .ci/run installs all that the tests need."""
    if path := which(program):
        return path
    raise MissingProgram(f"{program} is not installed")
