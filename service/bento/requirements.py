"""What a bento installs: the package's serving dependencies, at the versions installed here."""

from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

BUILD_ONLY = {"uv"}


def serving_requirements(kind: str) -> list[str]:
    """The pinned requirements for serving a model of this kind of input.

    A kind that needs more libraries has an extra of its own name. An image model takes the `heic`
    extra only if that is installed here, so that no bento holds its GPL wheels unasked.
    """
    extras = [kind]
    if kind == "image" and find_spec("pillow_heif"):
        extras.append("heic")
    requirements = map(Requirement, metadata.requires("evenhand") or ())
    return [
        f"{each.name}=={metadata.version(each.name)}"
        for each in requirements
        if each.name not in BUILD_ONLY
        and (each.marker is None or any(each.marker.evaluate({"extra": name}) for name in extras))
    ]
