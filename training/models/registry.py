"""The networks that `--net` names. Each takes a decoded array as it is, and gives logits."""

from dataclasses import replace

from evenhand.core.errors import BadInput
from evenhand.training.models.net import Net
from evenhand.training.models.user_nets import load_builder

NET_NAMES = {
    "image": ("fast", "fine", "large", "fc", "cnn1", "cnn3", "cnn6", "stereotype", "asl"),
    "speech": ("speech",),
    "text": ("text",),
}
"""By kind of input, the default first. With these, a name is checked before Keras is imported."""


def default_net(kind: str) -> str:
    return NET_NAMES[kind][0]


def check_net_name(name: str | None, kind: str) -> None:
    if name and ":" not in name and name not in NET_NAMES[kind]:
        raise BadInput(
            f"--net {name} is no net for {kind} data: choose {', '.join(NET_NAMES[kind])}, "
            "or name your own builder as FILE.py:FUNCTION or MODULE:FUNCTION"
        )


def find_net(name: str | None, kind: str) -> Net:
    """A built-in net, or a user's builder as `FILE.py:FUNCTION` or `MODULE:FUNCTION`."""
    check_net_name(name, kind)
    nets = built_in_nets(kind)
    default = nets[default_net(kind)]
    if name and ":" in name:
        return replace(default, build=load_builder(name))
    return nets[name] if name else default


def built_in_nets(kind: str) -> dict[str, Net]:
    from evenhand.training.models import image, speech, text  # they import Keras, which is slow

    return {"image": image.NETS, "speech": speech.NETS, "text": text.NETS}[kind]
