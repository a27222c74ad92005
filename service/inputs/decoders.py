"""The decoder of each kind of input. Training and serving both turn a file into an array here."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import ImageInput, InputSpec, SpeechInput, TextInput


class Decoder(NamedTuple):
    """Reads files for one model."""

    decode: Callable[[bytes], Decoded]
    """Gives a file as the network takes it. Whatever is refused raises `BadInput`."""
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


def _bound[Spec](
    spec: Spec, decode: Callable[[bytes, Spec], Decoded], is_quick: Callable[[bytes, Spec], bool]
) -> Decoder:
    return Decoder(lambda data: decode(data, spec), lambda data: is_quick(data, spec))
