"""What each decoder claims from a header covers what it then takes."""

import io
import pickle
import subprocess
import sys

import numpy as np
import psutil
import pytest
import soundfile
from PIL import Image

from evenhand.service.http.decoding import CHEAP
from evenhand.service.inputs.allowance import Allowance, run_within
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import ImageInput, SpeechInput
from harness.callers import plain_webp
from harness.samples import heic, pattern, saved

COLOUR = ImageInput(height=64, width=64, channels=3)
SLACK = 6 << 20
"""For what does not grow with the input: buffers, tables and a codec's threads."""

MEASURE = """
import ctypes, pickle, re, sys
from functools import partial
from pathlib import Path
from evenhand.service.inputs.allowance import Allowance, run_within

def status(key):
    return int(re.search(key + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) << 10

results = {}
for name, (decode, data) in pickle.load(sys.stdin.buffer).items():
    given = Allowance(1, True)
    while isinstance(outcome := run_within(given, partial(decode, data)), Allowance):
        given = outcome
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    run_within(given, partial(decode, data))
    results[name] = status("VmHWM") - before, given.size
pickle.dump(results, sys.stdout.buffer)
"""


def sound(format):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (40 * 44_100, 2))
    soundfile.write(file := io.BytesIO(), noise, 44_100, format=format)
    return file.getvalue()


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux resets a process's peak")
def test_a_claim_covers_the_peak_and_is_not_far_over_it():
    picture, turned = pattern().resize((2000, 2000)), Image.Exif()
    turned[0x0112] = 6
    clear = picture.convert("RGBA")
    clear.putalpha(200)
    png = {"exif": turned, "compress_level": 1}
    files = {
        "progressive JPEG": saved(picture, progressive=True, subsampling=0),
        "CMYK JPEG": saved(picture.convert("CMYK"), progressive=True),
        "PNG": saved(picture, "PNG", **png),
        "PNG with alpha": saved(clear, "PNG", **png),
        "PNG with a key": saved(picture, "PNG", transparency=(1, 2, 3), **png),
        "16-bit PNG": saved(picture.convert("L").convert("I;16"), "PNG", transparency=5, **png),
        "GIF": saved(picture.convert("L"), "GIF", transparency=3),
        "BMP": saved(picture, "BMP", exif=turned),
        "TIFF": saved(clear, "TIFF", compression="tiff_adobe_deflate", strip_size=1 << 30),
        "WebP": plain_webp(2000),
        "AVIF": saved(clear, "AVIF", speed=10, subsampling="4:4:4"),
    }
    jobs = {name: (decoder_for(COLOUR).decode, file) for name, file in files.items()}
    jobs["a search for faces"] = decoder_for(ImageInput(faces=True)).decode, saved(picture)
    jobs["FLAC"] = decoder_for(SpeechInput()).decode, sound("FLAC")
    output = subprocess.check_output([sys.executable, "-c", MEASURE], input=pickle.dumps(jobs))
    for name, (peak, claimed) in pickle.loads(output).items():
        assert claimed / 4 < peak < claimed + SLACK, name


def outcome(data, spec=COLOUR):
    return run_within(CHEAP, lambda: decoder_for(spec).decode(data))


def test_a_phones_jpeg_is_cheap_unless_it_is_progressive():
    photo = pattern().resize((4032, 3024))
    assert outcome(saved(photo)).usable
    assert outcome(saved(photo, progressive=True)).size > CHEAP.size


def test_a_long_clip_is_not_cheap_however_small_its_file():
    soundfile.write(file := io.BytesIO(), np.zeros((60 * 48_000, 8), "i2"), 48_000, format="FLAC")
    assert len(file.getvalue()) < 100_000
    assert outcome(file.getvalue(), SpeechInput()).size > 60 * 48_000 * 8 * 4


@pytest.mark.parametrize("format", ["GIF", "TIFF", "AVIF", "HEIC", "a JPEG of many segments"])
def test_what_a_header_does_not_bound_is_never_decoded_in_a_worker(format):
    if format == "HEIC":
        file = heic(pattern())
    elif "JPEG" in format:
        file = b"\xff\xd8" + b"\xff\xfe\0\2" * 100_000 + saved(pattern())[2:]
    else:
        file = saved(pattern(), format)
    assert outcome(file) == Allowance(CHEAP.size, isolated=True)


def test_a_picture_that_costs_nothing_to_send_does_not_share_the_photos_queue():
    assert outcome(plain_webp(500)) == Allowance(CHEAP.size, isolated=True)
