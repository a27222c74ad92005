"""The speech decoder: from a sound file to a log-mel spectrogram, whatever its format and gain."""

import io
import struct
from functools import cache

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft

from evenhand.core.errors import BadInput, TooLarge, Unreadable, Unusable
from evenhand.service.inputs.allowance import claim
from evenhand.service.inputs.decoded import Decoded
from evenhand.service.inputs.kinds import SpeechInput

MAX_SOUND_BYTES = 64 * 2**20
MAX_SECONDS = 60
MIN_SECONDS = 0.2
MAX_SAMPLES = 50_000_000
"""Over all channels: a minute of eight channels at 96 kHz."""
QUICK_BYTES = 2**18
QUICK_RATES = 16_000, 22_050, 24_000, 32_000, 44_100, 48_000

RATE = 16_000
WINDOW = 512
HOP = 256
LOWEST_HZ, HIGHEST_HZ = 50, 7_600
RANGE_DB = 80
"""Level 255 is the loudest cell of the spectrogram, and level 0 is this far below it."""
SILENCE_DBFS = -70
PAUSE_DB = 50
"""Frames this far below the loudest are trimmed from both ends."""

_NOT_SOUND = "the file is not WAV, FLAC, Ogg or MP3 sound, or it is damaged"
_UNKNOWN_LENGTH = 2**63 - 1
_HANN = (np.hanning(WINDOW + 1)[:-1] * (4 / WINDOW)).astype(np.float32)


def decode(data: bytes, spec: SpeechInput) -> Decoded:
    """Frames by bands by 1. A short clip is centred, and a long one gives its loudest stretch."""
    power = mel_power(read_sound(data), bands=spec.bands)
    energy = power.sum(axis=1)
    if energy.max() < 10 ** (SILENCE_DBFS / 10):
        raise Unusable("the clip is silent", code="silent")
    power = power[_spoken(energy, spec.frames)]
    decibels = 10 * np.log10(np.maximum(power / power.max(), 10 ** (-RANGE_DB / 10)))
    levels = np.zeros(spec.shape, np.uint8)
    start = (spec.frames - len(power)) // 2
    levels[start : start + len(power), :, 0] = np.rint(255 + decibels * (255 / RANGE_DB))
    return Decoded(levels)


def is_quick(data: bytes, spec: SpeechInput) -> bool:
    """Whether this is a short 16-bit WAV. A compressed file's size says little of its cost."""
    if not 36 <= len(data) <= QUICK_BYTES or data[:4] + data[8:16] != b"RIFFWAVEfmt ":
        return False
    encoding, rate, bits = struct.unpack_from("<H2xI6xH", data, 20)
    return (encoding, bits) == (1, 16) and rate in QUICK_RATES


def read_sound(data: bytes) -> NDArray[np.float32]:
    """Mono samples at `RATE`."""
    if not data:
        raise BadInput("the file is empty", code="empty")
    if len(data) > MAX_SOUND_BYTES:
        raise TooLarge(f"the clip is over the limit of {MAX_SOUND_BYTES // 2**20} MiB")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            rate = file.samplerate
            if file.frames == _UNKNOWN_LENGTH:
                raise Unreadable("the file does not state its length: it is streamed or cut short")
            if file.frames > MAX_SECONDS * rate:
                raise TooLarge(f"the clip is over the limit of {MAX_SECONDS} seconds")
            if file.frames * file.channels > MAX_SAMPLES:
                raise TooLarge(f"the clip is over the limit of {MAX_SAMPLES:,} samples")
            # The samples, two copies of their mix, and the spectrogram's windows and spectra.
            samples = 4 * file.frames * (file.channels + 2)
            claim(len(data) + samples + 32 * RATE * file.frames // rate)
            channels = file.read(file.frames, dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        raise Unreadable(_NOT_SOUND) from None
    if len(channels) < MIN_SECONDS * rate:
        raise Unusable(f"the clip is shorter than {MIN_SECONDS} seconds", code="too_short")
    if not -1e10 < channels.min() <= channels.max() < 1e10:
        raise Unreadable("the clip holds samples that are not numbers, or far out of range")
    mono = _mixed(channels)
    mono = mono - mono.mean()
    return mono if rate == RATE else np.asarray(soxr.resample(mono, rate, RATE))


def mel_power(samples: NDArray[np.float32], *, bands: int) -> NDArray[np.float32]:
    """Frames by bands. A full-scale sine has a power of about 1."""
    windows = sliding_window_view(samples, WINDOW)[::HOP]
    spectrum = rfft(windows * _HANN)
    power: NDArray[np.float32] = (spectrum.real**2 + spectrum.imag**2) @ _mel_filters(bands)
    return power


def _mixed(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of the channels. One wired the wrong way round is inverted, or it would cancel."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    weights = np.where(channels[:, 0] @ channels < 0, -1, 1) / channels.shape[1]
    return np.asarray(channels @ weights.astype(np.float32))


def _spoken(energy: NDArray[np.float32], frames: int) -> slice:
    heard = np.flatnonzero(energy > energy.max() * 10 ** (-PAUSE_DB / 10))
    start, stop = heard[0], heard[-1] + 1
    if stop - start > frames:
        start += np.convolve(np.sqrt(energy[start:stop]), np.ones(frames), "valid").argmax()
    return slice(start, min(stop, start + frames))


@cache
def _mel_filters(bands: int) -> NDArray[np.float32]:
    """Triangles evenly spaced on the scale mel = 2595 log10(1 + Hz / 700)."""
    edges = np.geomspace(LOWEST_HZ + 700, HIGHEST_HZ + 700, bands + 2) - 700
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)
