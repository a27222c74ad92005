"""The result of decoding a file, for every kind of input."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Decoded(NamedTuple):
    """An input as the network takes it, with what the decoder measured on the way."""

    array: NDArray[Any]
    """What the network takes, in the `shape` and `dtype` of its kind of input."""
    usable: bool = True
    """False for a blank frame, which is classified and counted all the same."""
    groups: tuple[tuple[str, str], ...] = ()
    """Attributes measured from the signal, such as `("lighting", "dark")`."""
