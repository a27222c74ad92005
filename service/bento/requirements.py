"""What a bento installs: every package that serving needs, at the version installed here."""

from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

BUILD_ONLY = {"uv"}
IMAGE_PLATFORM = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
EXPORTERS = "opentelemetry-exporter-"


def serving_requirements(kind: str) -> list[str]:
    """The pinned requirements for serving a model of this kind of input, and theirs in turn.

    A kind that needs more libraries has an extra of its own name. An image model takes the `heic`
    extra only if that is installed here, so that no bento holds its GPL wheels unasked. So too
    with the exporters of traces.
    """
    installed = {canonicalize_name(each.name): each.version for each in metadata.distributions()}
    extras = [kind] + ["heic"] * (kind == "image" and "pillow-heif" in installed)
    wanted = _requirements("evenhand", extras)
    wanted += [Requirement(name) for name in installed if name.startswith(EXPORTERS)]
    pins: dict[str, str] = {}
    followed = set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        if name in BUILD_ONLY or (key := (name, frozenset(requirement.extras))) in followed:
            continue
        followed.add(key)
        if name in installed:
            pins[name] = f"{name}=={metadata.version(name)}"
            wanted += _requirements(name, requirement.extras)
        else:  # only Linux needs it, and this is another system
            pins[name] = f"{name}{requirement.specifier}"
    return sorted(pins.values())


def _requirements(name: str, extras: Iterable[str]) -> list[Requirement]:
    environments = [IMAGE_PLATFORM | {"extra": extra} for extra in ("", *extras)]
    return [
        each
        for each in map(Requirement, metadata.requires(name) or ())
        if each.marker is None or any(map(each.marker.evaluate, environments))
    ]
