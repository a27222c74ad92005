import numpy as np
import pytest

from evenhand.core.errors import BadInput, TooLarge, Unreadable, Unusable
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import SpeechInput
from evenhand.service.inputs.speech import MAX_SECONDS, mel_power
from harness.samples import pattern, recorded, saved, voice

SPEC = SpeechInput()
CLEAN = decoder_for(SPEC).decode(recorded(voice(), subtype="FLOAT")).array


def decibels_apart(file):
    """From the clean clip, over the cells within 40 dB of the loudest."""
    array = decoder_for(SPEC).decode(file).array
    assert (array.shape, array.dtype) == (SPEC.shape, SPEC.dtype)
    return np.abs(array.astype(float) - CLEAN)[CLEAN > 128].mean() * 80 / 255


@pytest.mark.parametrize(
    ("format", "subtype", "rate", "channels"),
    [
        ("WAV", "PCM_16", 8_000, 1),
        ("WAV", "PCM_U8", 22_050, 1),
        ("WAV", "PCM_24", 96_000, 6),
        ("WAV", "ULAW", 8_000, 1),
        ("FLAC", "PCM_16", 44_100, 2),
        ("OGG", "VORBIS", 44_100, 2),
        ("OGG", "OPUS", 48_000, 1),
        ("MP3", None, 44_100, 2),
    ],
)
def test_one_sound_gives_one_spectrogram(format, subtype, rate, channels):
    samples = np.tile(voice(rate)[:, None], channels)
    assert decibels_apart(recorded(samples, rate, format, subtype)) < 1.5


@pytest.mark.parametrize(
    "samples",
    [
        voice() / 50,
        voice() + 0.3,
        np.stack([voice(), 0 * voice()], axis=1),
        np.stack([voice(), -voice()], axis=1),
    ],
    ids=["quiet", "offset", "one dead channel", "channels out of phase"],
)
def test_gain_and_wiring_do_not_matter(samples):
    assert decibels_apart(recorded(samples, subtype="FLOAT")) < 0.5


def test_the_speech_in_a_long_clip_is_kept():
    clip = np.random.default_rng(0).normal(0, 2e-3, 40 * 16_000)
    clip[25 * 16_000 : 27 * 16_000] += voice()
    loud = decoder_for(SPEC).decode(recorded(clip)).array.max(axis=(1, 2)) > 170
    assert loud.sum() == pytest.approx(125, abs=4)


def test_pauses_at_the_ends_are_trimmed():
    arrays = [
        decoder_for(SPEC).decode(recorded(np.pad(voice(), pause))).array for pause in (2560, 25_600)
    ]
    assert np.abs(arrays[0].astype(int) - arrays[1]).mean() < 0.5


@pytest.mark.parametrize("hertz", [200, 1000, 6000])
def test_a_tone_lies_in_its_mel_band(hertz):
    tone = np.sin(2 * np.pi * hertz * np.arange(4000) / 16_000).astype(np.float32)
    low, mel, high = 2595 * np.log10(1 + np.array([50, hertz, 7600]) / 700)
    band = mel_power(tone, bands=64).mean(axis=0).argmax()
    assert band == round(65 * (mel - low) / (high - low) - 1)


@pytest.mark.parametrize(
    ("file", "error", "cause"),
    [
        (recorded(np.zeros(16_000)), Unusable, "silent"),
        (recorded(np.full(16_000, 0.5)), Unusable, "silent"),
        (recorded(np.full(44_100, 0.5), 44_100), Unusable, "silent"),
        (recorded(np.random.default_rng(0).normal(0, 5e-5, 16_000)), Unusable, "silent"),
        (recorded(voice(seconds=0.05)), Unusable, "shorter"),
        (recorded(np.zeros(0)), Unusable, "shorter"),
        (recorded(np.zeros(8000 * (MAX_SECONDS + 1)), 8000, "FLAC"), TooLarge, "60 seconds"),
        (recorded(np.ones(100), rate=1), TooLarge, "60 seconds"),
        (recorded(np.full(16_000, np.nan), subtype="FLOAT"), Unreadable, "not numbers"),
        (recorded(voice() * 1e30, subtype="FLOAT"), Unreadable, "out of range"),
        (saved(pattern()), Unreadable, "not WAV"),
        (b"", BadInput, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_no_speech_is_refused_with_the_cause(file, error, cause):
    with pytest.raises(error, match=cause):
        decoder_for(SPEC).decode(file)


def test_a_streamed_wav_that_does_not_state_its_length_is_read():
    file = bytearray(recorded(voice()))
    file[4:8] = file[40:44] = b"\xff" * 4
    assert decibels_apart(bytes(file)) < 0.5


def test_a_streamed_flac_that_does_not_state_its_length_is_not_called_too_long():
    file = bytearray(recorded(voice(), format="FLAC"))
    file[22:26] = bytes(4)
    with pytest.raises(Unreadable, match="does not state its length"):
        decoder_for(SPEC).decode(bytes(file))


def test_only_a_short_plain_wav_is_quick():
    assert decoder_for(SPEC).is_quick(recorded(voice()))
    assert decoder_for(SPEC).is_quick(recorded(voice(44_100), 44_100))
    assert not decoder_for(SPEC).is_quick(recorded(voice(seconds=20)))
    assert not decoder_for(SPEC).is_quick(
        recorded(voice()[:6000], rate=100)
    )  # A minute, once resampled.
    assert not decoder_for(SPEC).is_quick(recorded(voice(), subtype="IMA_ADPCM"))
    assert not decoder_for(SPEC).is_quick(recorded(voice(), format="FLAC"))
    assert not decoder_for(SPEC).is_quick(recorded(voice())[:30])
