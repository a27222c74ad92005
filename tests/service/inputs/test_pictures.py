import struct
import zipfile
import zlib

import numpy as np
import png
import pytest
from PIL import ExifTags, Image

from evenhand.core.errors import BadInput, TooLarge, Unreadable
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import ImageInput
from evenhand.service.inputs.pictures import MAX_IMAGE_BYTES, MAX_JPEG_SCANS, Photo, read_picture
from harness.samples import heic, pattern, saved

GREY, COLOUR = ImageInput(), ImageInput(height=32, width=48, channels=3)


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def sixteen_bits(picture, order="<"):
    return Image.fromarray((np.asarray(picture.convert("L"), np.uint16) * 257).astype(f"{order}u2"))


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


FILES = {
    "jpeg": lambda p: saved(p, quality=95),
    "progressive": lambda p: saved(p, quality=95, progressive=True),
    "cmyk": lambda p: saved(p.convert("CMYK"), quality=95),
    "rgb jpeg": lambda p: saved(p, quality=95, keep_rgb=True),
    "mpo": lambda p: saved(p, "MPO", quality=95, save_all=True, append_images=[p.rotate(180)]),
    "palette": lambda p: saved(p.quantize(256), "PNG"),
    "alpha": lambda p: saved(p.convert("RGBA"), "PNG"),
    "webp": lambda p: saved(p, "WEBP", quality=95),
    "bmp": lambda p: saved(p, "BMP"),
    "gif": lambda p: saved(p, "GIF", save_all=True, append_images=[p.rotate(180)]),
    "tiff": lambda p: saved(p, "TIFF", compression="tiff_lzw"),
    "cmyk tiff": lambda p: saved(p.convert("CMYK"), "TIFF"),
    "lab tiff": lambda p: saved(p.convert("LAB"), "TIFF"),
    "heic": heic,
    "avif": lambda p: saved(p, "AVIF", quality=90),
    "large": lambda p: saved(p.resize((2400, 1600)), quality=95),
}


@pytest.mark.parametrize("spec", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("name", FILES)
def test_one_picture_gives_one_array_in_every_format(name, spec):
    array = decoder_for(spec).decode(FILES[name](pattern())).array
    assert (array.shape, array.dtype) == (spec.shape, spec.dtype)
    assert distance(array, decoder_for(spec).decode(saved(pattern(), "PNG")).array) < 3


@pytest.mark.parametrize(("format", "order"), [("PNG", "<"), ("TIFF", "<"), ("TIFF", ">")])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(format, order):
    picture = read_picture(saved(sixteen_bits(pattern(), order), format), mode="L")
    assert distance(picture, pattern().convert("L")) == 0


def test_what_is_transparent_is_white_whatever_it_hides():
    hidden = pattern().convert("RGBA")
    hidden.putalpha(0)
    assert (decoder_for(GREY).decode(saved(hidden, "PNG")).array == 255).all()


STORED_AS = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_gives_the_upright_picture(orientation, format):
    for upright in (pattern(), pattern(48, 48)):
        stored = Image.fromarray(STORED_AS[orientation](np.asarray(upright)))
        file = saved(stored, format, exif=oriented(orientation))
        assert Photo.read(file, mode="L", side=16).size == upright.size
        assert (
            distance(
                decoder_for(GREY).decode(file).array,
                decoder_for(GREY).decode(saved(upright, "PNG")).array,
            )
            < 3
        )


@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_metadata_does_not_cost_the_picture(exif, format):
    assert distance(read_picture(saved(pattern(), format, exif=exif), mode="RGB"), pattern()) < 3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_quick_path_gives_the_same_pixels_as_the_general_one(mode, channels):
    spec, picture = ImageInput(channels=channels), pattern(48, 48).convert(mode)
    quick, general = saved(picture), saved(picture, exif=oriented(1))
    assert decoder_for(spec).is_quick(quick) and not decoder_for(spec).is_quick(general)
    np.testing.assert_array_equal(
        decoder_for(spec).decode(quick).array, decoder_for(spec).decode(general).array
    )


def test_only_a_small_file_of_the_models_size_is_quick():
    assert decoder_for(GREY).is_quick(saved(pattern(48, 48), "PNG"))
    assert not decoder_for(GREY).is_quick(saved(pattern(48, 48), "PNG", icc_profile=bytes(500_000)))
    for format in ("PNG", "JPEG"):
        assert not decoder_for(GREY).is_quick(saved(Image.new("L", (1000, 1000)), format))


def test_pngsuite_matches_an_independent_decoder(data):
    with zipfile.ZipFile(data / "image_formats.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name.endswith(".png")}
    assert len(files) == 161
    for name, file in files.items():
        reader = png.Reader(bytes=file)
        reader.preamble()
        reader.sbit = None
        width, height, rows, info = reader.asRGBA()
        levels = np.array(list(rows)).reshape(height, width, 4) / (2 ** info["bitdepth"] - 1)
        on_white = 255 * (levels[..., :3] * levels[..., 3:] + 1 - levels[..., 3:])
        assert np.abs(np.asarray(read_picture(file, mode="RGB")) - on_white).max() <= 2, name


@pytest.mark.parametrize("shape", ["Landscape", "Portrait"])
def test_public_orientation_samples_come_out_upright(data, shape):
    with zipfile.ZipFile(data / "image_formats.zip") as archive:
        arrays = [
            decoder_for(GREY).decode(archive.read(f"exif/{shape}_{n}.jpg")).array for n in range(9)
        ]
    assert max(distance(array, arrays[1]) for array in arrays) < 2  # Each shows its own number.
    assert distance(arrays[1][:, ::-1], arrays[1]) > 10


@pytest.mark.parametrize(("gain", "lighting"), [(0.3, "dark"), (1, "normal"), (2.5, "bright")])
@pytest.mark.parametrize("equalise", [False, True])
def test_lighting_is_measured_before_equalisation(gain, lighting, equalise):
    file = saved(pattern().point(lambda level: min(255, level * gain)), "PNG")
    decoded = decoder_for(ImageInput(equalise=equalise)).decode(file)
    assert decoded.groups == (("lighting", lighting),)
    assert decoded.usable
    if equalise:
        assert decoded.array.mean() == pytest.approx(127.5, abs=1)


@pytest.mark.parametrize("size", [(48, 48), (640, 480)])
@pytest.mark.parametrize("level", [3, 128, 252])
@pytest.mark.parametrize("spec", [GREY, COLOUR, ImageInput(faces=True, equalise=True)])
def test_a_dead_camera_is_classified_but_marked_unusable(spec, level, size):
    noise = np.random.default_rng(0).integers(-2, 3, size[::-1])
    decoded = decoder_for(spec).decode(saved(Image.fromarray((level + noise).astype(np.uint8))))
    assert not decoded.usable
    assert decoded.array.mean() == pytest.approx(level, abs=2)


def test_a_heic_with_a_garbled_item_type_does_not_crash_the_process():
    garbled = heic(pattern()).replace(b"Exif", b"Ex\xbff", 1)
    assert distance(read_picture(garbled, mode="RGB"), pattern()) < 3


def png_header(width, height):
    file = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (30_001, 1), (2**30, 2**30)])
def test_too_many_pixels_are_refused_from_the_header(size):
    with pytest.raises(TooLarge, match="pixels"):
        decoder_for(GREY).decode(png_header(*size))


def test_a_fifty_megapixel_photo_is_within_the_limits():
    assert decoder_for(GREY).decode(saved(Image.new("L", (8160, 6144), 200))).array.mean() == 200


def test_too_many_bytes_or_scans_are_refused():
    file = saved(pattern(), progressive=True)
    with pytest.raises(TooLarge, match="MiB"):
        decoder_for(GREY).decode(file + bytes(MAX_IMAGE_BYTES))
    last_scan = file[file.rindex(b"\xff\xda") : -2]
    with pytest.raises(TooLarge, match="scans"):
        decoder_for(GREY).decode(file[:-2] + last_scan * MAX_JPEG_SCANS + file[-2:])


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"hello", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        (saved(pattern(), "PPM"), "not a JPEG"),
        (saved(pattern(48, 48))[:-150], "cut short"),
        (saved(pattern(), "PNG")[:-500], "cut short"),
        (saved(pattern().convert("F"), "TIFF"), "unknown range"),
    ],
    ids=["text", "postscript", "ppm", "short jpeg", "short png", "float"],
)
def test_other_files_are_refused_with_the_cause(file, cause):
    with pytest.raises(Unreadable, match=cause):
        decoder_for(GREY).decode(file)


def test_an_empty_file_is_called_empty():
    with pytest.raises(BadInput, match="empty"):
        decoder_for(GREY).decode(b"")
