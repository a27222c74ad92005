"""Claims the memory that Pillow will take for a picture, from its header.

The figures are bytes a pixel at the peak. tests/service/inputs/test_memory.py measures them.
"""

import io

from PIL import Image, JpegImagePlugin

from evenhand.service.inputs.allowance import claim, require_isolation

_BOUNDED_BY_HEADER = b"\xff\xd8", b"\x89PNG", b"RIFF", b"BM"
"""Not so the others. A GIF allocates as it is opened, a TIFF's tiles may be larger than the
picture, and the video frame in an AVIF or HEIC file has a size of its own."""
_MAX_UNWATCHED_READS = 10_000
_MAX_PIXELS_PER_BYTE = 200
"""No photo packs so well. Such files cost nothing to send, so photos must not queue behind them."""
_CODEC_BYTES = {"WEBP": (16, 16), "AVIF": (12, 21), "HEIF": (9, 22), "TIFF": (10, 16)}
"""For formats that pass through whole copies: usually, and with alpha or unreduced chroma."""
_PNG_TEXT_BYTES = 2**20
"""What Pillow lets one compressed chunk of metadata unpack to."""


class PictureFile(io.BytesIO):
    """A picture's bytes. Making one claims what reading its header takes."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._data = data
        self._reads = 0
        self._overhead = 2 * len(data)
        claim(self._overhead)
        if data.startswith(b"\x89PNG"):
            chunks = sum(map(data.count, (b"zTXt", b"iTXt", b"iCCP")))
            self._overhead += (
                min(chunks, 64) * 5 * _PNG_TEXT_BYTES
            )  # and as a str, 4 bytes a letter
            claim(self._overhead)
        elif not data.startswith(_BOUNDED_BY_HEADER) and _may_be_picture(data):
            require_isolation()

    def read(self, size: int | None = -1, /) -> bytes:
        # Pillow keeps an object for each segment of a file, however many and short they are.
        self._reads += 1
        if self._reads == _MAX_UNWATCHED_READS:
            require_isolation()
        return super().read(size)

    def claim_pixels(self, image: Image.Image, full_size: tuple[int, int], mode: str) -> None:
        """Call it once the image is opened and drafted, to be converted to `mode` and turned."""
        pixels, stored, result = image.width * image.height, depth(image.mode), depth(mode)
        is_composed = image.mode.startswith(("I;16", "LAB")) or image.has_transparency_data
        each = stored + result * (1 + (image.mode != mode))
        if is_composed:
            each = stored + (8 if image.mode != "RGBA" else 4) + result
        is_rich = is_composed or image.info.get("chroma", 420) != 420
        each = max(each, _CODEC_BYTES.get(image.format or "", (0, 0))[is_rich])
        size = self._overhead + pixels * each
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            size += pixels * result // 3  # the coarser drafts that were decoded before
            size += int(full_size[0] * full_size[1] * self._coefficient_bytes(image))
        claim(size)
        if pixels > _MAX_PIXELS_PER_BYTE * len(self._data):
            require_isolation()

    def _coefficient_bytes(self, jpeg: JpegImagePlugin.JpegImageFile) -> float:
        """With several scans, libjpeg holds every coefficient, however small the draft is."""
        components = len(jpeg.layer)
        # Opening stops after the first scan's header, which has two bytes for each component in it.
        has_all = self._data.startswith(b"\xff\xda", self.tell() - 8 - 2 * components)
        if has_all and not jpeg.info.get("progressive"):
            return 0
        samples = [across * down for _, across, down, _ in jpeg.layer]
        return 2 * sum(samples) / max(1, *samples)


def depth(mode: str) -> int:
    """The bytes in which Pillow holds a pixel."""
    return 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4


def _may_be_picture(data: bytes) -> bool:
    return data.startswith((b"GIF8", b"II", b"MM")) or data[4:8] == b"ftyp"
