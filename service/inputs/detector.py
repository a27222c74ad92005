"""The face detector: an MTCNN cascade that proposes windows at every scale, then filters them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from evenhand.service.inputs import mtcnn
from evenhand.service.inputs.mtcnn import Floats

Boxes = NDArray[np.float64]
"""One row a box: left, top, right, bottom."""

MAX_FACES = 200

_WINDOW = 12
_SCALE_STEP = 0.709
_PROPOSE_LOGIT, _REFINE_LOGIT, _CONFIRM_LOGIT = 0.0, -0.5, 1.25
"""The logit that a window needs at each stage; at the last, as the mean of two networks'."""
_BATCH = 16
_BYTES_PER_PIXEL = 250
_TARGET_BRIGHTNESS, _MAX_GAIN = 105, 8


def detect(grey: Image.Image, *, smallest: float, margin: float = 0) -> Boxes:
    """The faces of about `smallest` pixels and more in a picture of mode `L`.

    `margin` is added to the logit that a face needs, for searches of very many windows.
    """
    if (excess := int(smallest // 40)) > 1:
        return detect(grey.reduce(excess), smallest=smallest / excess, margin=margin) * excess
    boxes, logits = _proposals(grey, smallest)
    boxes = boxes[
        _non_max_suppression(
            boxes, logits, min_logit=_PROPOSE_LOGIT, max_iou=0.6, limit=5 * MAX_FACES
        )
    ]
    boxes, logits = _rescore(grey, boxes, side=24)
    kept = _non_max_suppression(
        boxes, logits, min_logit=_REFINE_LOGIT, max_iou=0.6, limit=2 * MAX_FACES
    )
    boxes, finer = _rescore(grey, boxes[kept], side=48)
    logits = (logits[kept] + finer) / 2
    return boxes[
        _non_max_suppression(
            boxes, logits, min_logit=_CONFIRM_LOGIT + margin, max_iou=0.25, limit=MAX_FACES
        )
    ]


def memory_needed(size: tuple[int, int], *, smallest: float) -> int:
    """The bytes that `detect` takes at its peak: the first network's pass at the finest scale."""
    return int(_BYTES_PER_PIXEL * size[0] * size[1] * (_WINDOW / smallest) ** 2)


def as_one_face(grey: Image.Image) -> tuple[float, float]:
    """The logit that the whole picture is a face, and the share of its height that this fills."""
    small = grey.resize((48, 48), reducing_gap=3)
    coarse, _ = mtcnn.refine(_brightened_crops([small.reduce(2)]))
    fine, offsets = mtcnn.confirm(_brightened_crops([small]))
    return float(coarse[0] + fine[0]) / 2, float(1 + offsets[0, 3] - offsets[0, 1])


def _proposals(grey: Image.Image, smallest: float) -> tuple[Boxes, Floats]:
    boxes, scores = [np.zeros((0, 4))], [np.zeros(0, np.float32)]
    level, scale = grey, _WINDOW / smallest
    while min(size := (round(grey.width * scale), round(grey.height * scale))) >= _WINDOW:
        level = level.resize(size, Image.Resampling.HAMMING)
        around = level.filter(ImageFilter.BoxBlur(_WINDOW // 2))
        logits, offsets = mtcnn.propose(
            _brightened(np.asarray(level), np.asarray(around, np.float32))
        )
        rows, columns = np.nonzero(logits > _PROPOSE_LOGIT)
        corners = 2.0 * np.stack([columns, rows], axis=1)
        windows = _with_offsets(
            np.hstack([corners, corners + _WINDOW]), offsets[:, rows, columns].T
        )
        boxes.append(windows * np.tile(np.divide(grey.size, size), 2))
        scores.append(logits[rows, columns])
        scale *= _SCALE_STEP
    return np.concatenate(boxes), np.concatenate(scores)


def _rescore(grey: Image.Image, boxes: Boxes, *, side: int) -> tuple[Boxes, Floats]:
    """Each box as corrected by the network for crops of this side, with its logit."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    halves = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True, initial=2) / 2
    squares = np.rint(np.hstack([centres - halves, centres + halves]))
    network = mtcnn.refine if side == 24 else mtcnn.confirm
    logits, offsets = np.empty(len(boxes), np.float32), np.empty(boxes.shape, np.float32)
    for start in range(0, len(boxes), _BATCH):
        batch = slice(start, start + _BATCH)
        crops = [
            grey.crop(square).resize((side, side), Image.Resampling.HAMMING, reducing_gap=2)
            for square in squares[batch].tolist()
        ]
        logits[batch], offsets[batch] = network(_brightened_crops(crops))
    return _with_offsets(squares, offsets), logits


def _brightened_crops(crops: list[Image.Image]) -> Floats:
    pixels = np.array(crops)
    return _brightened(pixels, pixels.mean(axis=(1, 2), dtype=np.float32, keepdims=True))


def _brightened(pixels: NDArray[np.uint8], means: Floats) -> Floats:
    """Brighten dark regions. Without it the networks miss a quarter of dim or backlit faces."""
    brightened: Floats = np.minimum(
        pixels * np.clip(_TARGET_BRIGHTNESS / (means + 1), 1, _MAX_GAIN), 255
    )
    return brightened


def _with_offsets(boxes: Boxes, offsets: Floats) -> Boxes:
    return np.asarray(boxes + offsets * np.tile(boxes[:, 2:] - boxes[:, :2], 2))


def _non_max_suppression(
    boxes: Boxes, logits: Floats, *, min_logit: float, max_iou: float, limit: int
) -> list[int]:
    """The best boxes, less any whose intersection over union with a better one is too large."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    rest = np.argsort(-logits, kind="stable")[: np.count_nonzero(logits > min_logit)]
    kept: list[int] = []
    while len(rest) and len(kept) < limit:
        best, rest = rest[0], rest[1:]
        kept.append(best)
        near = np.maximum(boxes[rest, :2], boxes[best, :2])
        far = np.minimum(boxes[rest, 2:], boxes[best, 2:])
        intersection = np.maximum(far - near, 0).prod(axis=1)
        rest = rest[intersection <= max_iou * (areas[rest] + areas[best] - intersection)]
    return kept
