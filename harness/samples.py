"""Sample pictures and sounds, and functions that encode them as files."""

import io
from importlib.metadata import distribution

import numpy as np
import soundfile
from PIL import ExifTags, Image


def saved(picture, format="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def heic(picture):
    """Stored on its side with a rotation property, as phones do."""
    import pillow_heif  # an extra, which the benchmarks' environment does not have

    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    stored = pillow_heif.from_pillow(picture.transpose(Image.Transpose.ROTATE_90))
    stored.save(file, quality=80, exif=exif.tobytes())
    return file.getvalue()


def pattern(width=96, height=64):
    """A smooth colour picture that looks different under every turn and mirroring."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    spot = np.exp(-((x - 0.25) ** 2 + (y - 0.2) ** 2) * 20)
    return Image.fromarray((np.dstack([x, 0.6 * y + 0.4 * spot, spot]) * 255).astype(np.uint8))


def portrait():
    """The head of Grace Hopper, from the public-domain photo that Matplotlib ships."""
    photo = distribution("matplotlib").locate_file(
        "matplotlib/mpl-data/sample_data/grace_hopper.jpg"
    )
    return Image.open(photo).crop((100, 50, 420, 370))


def voice(rate=16_000, seconds=2.0):
    """Harmonics with a gliding pitch, in syllables, under 3.5 kHz."""
    time = np.arange(int(rate * seconds)) / rate
    phase = 2 * np.pi * (140 * time + 5 * np.sin(3 * time))
    syllables = 0.55 + 0.45 * np.cos(2 * np.pi * 2.5 * time)
    return 0.2 * syllables * sum(np.sin(k * phase) / k for k in range(1, 22))


def recorded(samples, rate=16_000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, subtype=subtype)
    return file.getvalue()
