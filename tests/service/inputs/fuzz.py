"""Damage sample files at random and decode them, under caps on memory and processor time.

python -m tests.service.inputs.fuzz ROUNDS [SEED]
"""

import random
import resource
import signal
import sys
import time
import warnings
from collections import Counter

from evenhand.core.errors import BadInput
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import ImageInput, SpeechInput, TextInput
from harness.samples import heic, pattern, portrait, recorded, saved, voice

MEMORY = 3 * 2**30
SECONDS_A_FILE = 20
EDGES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\0\1", b"\1\0\0\0", b"\x20\0"]


def samples():
    face, clip = portrait().resize((80, 80)), voice(seconds=0.5)
    pictures = [
        saved(pattern(48, 48)),
        saved(
            face,
            progressive=True,
            exif=b"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6" + bytes(6),
        ),
        saved(face.convert("CMYK")),
        saved(face.quantize(16), "PNG", transparency=0),
        saved(face.convert("L").convert("I;16"), "TIFF"),
        saved(face, "TIFF", compression="tiff_lzw"),
        *(saved(face, format) for format in ("PNG", "WEBP", "BMP", "GIF", "AVIF")),
        heic(pattern()),
    ]
    sounds = [recorded(clip, format=format) for format in ("WAV", "FLAC", "OGG", "MP3")]
    sounds += [recorded(clip, subtype="FLOAT"), recorded(clip, format="OGG", subtype="OPUS")]
    yield from ((ImageInput(faces=True), picture) for picture in pictures)
    yield from ((SpeechInput(), sound) for sound in sounds)
    yield TextInput(), "I can't 😂 नमस्ते 高兴".encode()


def damaged(file, chance):
    data = bytearray(file)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(min(len(data), chance.choice([48, 256, len(data)])))
        new = chance.choice([chance.randbytes(1), chance.choice(EDGES)])
        data[place : place + chance.choice([len(new)] * 5 + [0, 7])] = new
    return bytes(data[: chance.randrange(len(data))] if chance.random() < 0.1 else data)


def main(rounds, seed=0):
    warnings.filterwarnings("ignore", module="PIL")
    warnings.filterwarnings("error", category=RuntimeWarning, module="evenhand")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    chance, outcomes, slowest = random.Random(seed), Counter(), 0.0
    for spec, file in samples():
        for _ in range(rounds):
            data, began = damaged(file, chance), time.process_time()
            signal.setitimer(signal.ITIMER_PROF, SECONDS_A_FILE)  # Its signal ends the process.
            try:
                decoder_for(spec).is_quick(data)
                array = decoder_for(spec).decode(data).array
                assert (array.shape, array.dtype) == (spec.shape, spec.dtype)
                outcomes["decoded"] += 1
            except BadInput as error:
                assert not isinstance(error.__cause__, MemoryError), data.hex()
                outcomes["refused"] += 1
            slowest = max(slowest, time.process_time() - began)
    print(f"{outcomes['decoded']} decoded\n{outcomes['refused']} refused\n{slowest:.1f} s at most")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
