"""From a sound file to a log-mel spectrogram that depends on neither its format nor its gain."""

import io
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitoring.errors import BadInput, TooLarge, Unreadable, Unusable

MAX_SOUND_BYTES = 64 * 2**20
MAX_SECONDS = 60
MIN_SECONDS = 0.2
MAX_SAMPLES = 50_000_000
"""Over all channels: a minute of eight channels at 96 kHz."""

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


def spectrogram(data: bytes, *, frames: int, bands: int) -> NDArray[np.uint8]:
    """Frames by bands by 1. A short clip is centred, and a long one gives its loudest stretch."""
    power = mel_power(read_sound(data), bands=bands)
    energy = power.sum(axis=1)
    if energy.max() < 10 ** (SILENCE_DBFS / 10):
        raise Unusable("the clip is silent", code="silent")
    power = power[_spoken(energy, frames)]
    decibels = 10 * np.log10(np.maximum(power / power.max(), 10 ** (-RANGE_DB / 10)))
    levels = np.zeros((frames, bands, 1), np.uint8)
    start = (frames - len(power)) // 2
    levels[start : start + len(power), :, 0] = np.rint(255 + decibels * (255 / RANGE_DB))
    return levels


def read_sound(data: bytes) -> NDArray[np.float32]:
    """Mono samples at `RATE`."""
    try:
        import soundfile
        import soxr
    except ImportError:
        raise BadInput('speech needs its extra: pip install "evenhand[speech]"') from None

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
    from scipy.fft import rfft

    windows = sliding_window_view(samples, WINDOW)[::HOP]
    spectrum = rfft(windows * _HANN)
    power: NDArray[np.float32] = (spectrum.real**2 + spectrum.imag**2) @ _mel_filters(bands)
    return power


def _mixed(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of the channels. One wired the wrong way round is inverted, or it would cancel."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    weights = np.where(channels[:, 0] @ channels < 0, -1, 1) / channels.shape[1]
    return channels @ weights.astype(np.float32)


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
