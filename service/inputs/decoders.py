"""The decoder of each kind of input. Training and serving both turn a file into an array here."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import ImageInput, InputSpec, SpeechInput, TextInput


class Decoder(NamedTuple):
    """Reads files for one model."""

    decode: Callable[[bytes], Decoded]
    """Gives a file as the network takes it. Whatever is refused raises `BadInput`.

    It can be pickled, to run in another process.
    """
    is_quick: Callable[[bytes], bool]
    """Whether `decode` takes about a millisecond at most, and so may run on an event loop."""


@cache
def decoder_for(spec: InputSpec) -> Decoder:
    """The decoder for this input. A process imports only the libraries of its own kinds."""
    match spec:
        case ImageInput():
            from evenhand.service.inputs import image

            return _bound(spec, image.decode, image.is_quick)
        case SpeechInput():
            from evenhand.service.inputs import speech

            return _bound(spec, speech.decode, speech.is_quick)
        case TextInput():
            from evenhand.service.inputs import text

            return _bound(spec, text.decode, text.is_quick)


def _bound(
    spec: InputSpec, decode: Callable[..., Decoded], is_quick: Callable[..., bool]
) -> Decoder:
    return Decoder(partial(decode, spec=spec), partial(is_quick, spec=spec))
