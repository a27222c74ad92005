"""docs/licences.md names every runtime dependency whose metadata is not permissive.

Metadata does not tell what a wheel bundles, so the page's native libraries are not checked here.
"""

import re
from fnmatch import fnmatch
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.docs.pages import ROOT

DEVELOPMENT_EXTRAS = {"benchmark", "dev"}
NOT_PERMISSIVE = re.compile(
    r"\b([AL]?GPL|MPL|EPL|EUPL|CDDL|SSPL|BUSL|CC-BY-(NC|ND|SA))|General Public|Mozilla Public"
    r"|Eclipse Public|proprietary|non-?commercial",
    re.IGNORECASE,
)


def installed_dependencies(extras):
    """The metadata of all that Evenhand needs with these extras, directly or not, by name."""
    found, seen = {}, set()
    waiting = [("evenhand", extra) for extra in ("", *extras)]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        try:
            found[name] = metadata.metadata(name)
        except metadata.PackageNotFoundError:
            continue  # `make test` does not install the `gpu` extra.
        for each in map(Requirement, found[name].get_all("Requires-Dist", [])):
            if not each.marker or each.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(each.name), e) for e in ("", *each.extras)]
    return found


def declared_licences(fields):
    """`License` may hold a whole text that quotes other licences, so only its first line counts."""
    classifiers = [c for c in fields.get_all("Classifier", []) if c.startswith("License ::")]
    first_line = fields.get("License", "").strip().partition("\n")[0]
    return "; ".join([fields.get("License-Expression", ""), first_line, *classifiers])


def test_every_dependency_that_is_not_permissive_is_listed():
    extras = set(metadata.metadata("evenhand").get_all("Provides-Extra")) - DEVELOPMENT_EXTRAS
    restricted = {
        name: licences
        for name, fields in installed_dependencies(extras).items()
        if NOT_PERMISSIVE.search(licences := declared_licences(fields))
    }
    assert {"certifi", "soxr"} <= set(restricted), "an indirect dependency, and one of an extra"
    listed = re.findall(r"`([\w*-]+)`", (ROOT / "docs" / "licences.md").read_text())
    missing = {
        name: licences
        for name, licences in restricted.items()
        if not any(fnmatch(name, pattern) for pattern in listed)
    }
    assert missing == {}


@pytest.mark.parametrize(
    ("licence", "restricted"),
    [
        ("MPL-2.0 AND MIT", True),
        ("GPLv2", True),
        ("LGPL-2.1-or-later", True),
        ("License :: Other/Proprietary License", True),
        ("Apache-2.0 OR BSD-2-Clause", False),
        ("Simplified BSD", False),
    ],
)
def test_licences_are_told_apart(licence, restricted):
    assert bool(NOT_PERMISSIVE.search(licence)) == restricted
