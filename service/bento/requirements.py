"""What a bento installs: the package's serving dependencies, at the versions installed here."""

from importlib import metadata

from packaging.requirements import Requirement

BUILD_ONLY = {"uv"}


def serving_requirements(kind: str) -> list[str]:
    """A kind of input that needs more libraries has an extra of its own name."""
    requirements = map(Requirement, metadata.requires("evenhand") or ())
    return [
        f"{each.name}=={metadata.version(each.name)}"
        for each in requirements
        if each.name not in BUILD_ONLY
        and (each.marker is None or each.marker.evaluate({"extra": kind}))
    ]
