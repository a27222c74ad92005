"""The outputs of several models, healthy and with faults.

The monitor's features were chosen on `samples` before the others were made, so those are held out.
"""

import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from evenhand.core.log_reader import read_log
from evenhand.core.prediction_log import PredictionLog
from harness import streams
from harness.streams import Synthetic, from_logits

TOTAL_FAULTS = ("rescaled_twice", "skewed", "dark", "blur", "noise", "sideways", "glare", "dim")
PARTIAL_FAULTS = {"rescaled_twice": 0.1, "skewed": 0.3, "dark": 0.3, "blur": 0.3}


@dataclass(frozen=True)
class FaultSuite:
    """One model's reference, its healthy outputs, and its outputs under each fault."""

    name: str
    reference: PredictionLog
    healthy: PredictionLog
    faults: list[tuple[str, PredictionLog, float]]
    """Each with the share of the rows that it takes."""


def read_samples(data: Path) -> dict[str, PredictionLog]:
    return {path.stem: read_log(path) for path in (data / "scores").glob("*.csv")}


def samples(logs: dict[str, PredictionLog]) -> FaultSuite:
    shares = [*((name, 1.0) for name in TOTAL_FAULTS), *PARTIAL_FAULTS.items()]
    faults = [(name, logs[name], share) for name, share in shares]
    return FaultSuite("sample outputs", logs["reference"], logs["healthy"], faults)


def miswired(logs: dict[str, PredictionLog]) -> FaultSuite:
    """The same model, with mistakes after its last layer."""
    healthy = logs["healthy"]
    logits, one = np.log(healthy.scores + 1e-7), np.eye(len(healthy.classes))
    changed = {
        "softmax twice": (healthy.scores, 1.0),
        "temperature 1.5": (logits / 1.5, 1.0),
        "temperature 0.7": (logits / 0.7, 1.0),
        "two classes swapped": (logits[:, [2, 1, 0, 3, 4, 5, 6]], 1.0),
        "a class lost": (logits - 30 * one[5], 1.0),
        "a bias of 1.5": (logits + 1.5 * one[4], 1.0),
        "noisy logits": (logits + np.random.default_rng(0).standard_normal(logits.shape), 1.0),
        "a stuck replica": (np.tile(logits[:1], (len(logits), 1)), 0.25),
    }
    faults = [
        (name, from_logits(healthy.classes, values, healthy.label), share)
        for name, (values, share) in changed.items()
    ]
    return FaultSuite("sample outputs, miswired", logs["reference"], healthy, faults)


def faces(data: Path) -> FaultSuite:
    """The bundled model on FER2013's test images, corrupted in ways that the samples are not."""
    from evenhand.service.model import store
    from evenhand.service.model.engine import Engine

    engine = Engine(store.find(store.BUNDLED))
    with zipfile.ZipFile(data / "fer2013.zip") as archive:
        names = [n for n in archive.namelist() if n.endswith(".jpg") and not n.startswith("train")]
        pixels = np.stack([Image.open(io.BytesIO(archive.read(n))).convert("L") for n in names])
    label = np.array([engine.classes.index(name.split("/")[1]) for name in names])
    test = np.array([name.startswith("test") for name in names])

    def outputs(images, labels) -> PredictionLog:
        scores, predicted = engine.predict(np.clip(images, 0, 255).astype(np.uint8)[..., None])
        return PredictionLog(engine.classes, predicted, scores, labels.astype(np.int32))

    clean, rows = pixels[test].astype(np.float32), np.arange(48)[:, None]
    zoom = np.linspace(9, 38, 48).round().astype(int)
    corrupted = {
        "upside down": clean[:, ::-1],
        "negative": 255 - clean,
        "low contrast": 128 + (clean - 128) * 0.2,
        "mouth covered": np.where(rows > 30, 200, clean),
        "eyes covered": np.where((rows > 13) & (rows < 23), 0, clean),
        "pixelated": clean[:, 1::3, 1::3].repeat(3, axis=1).repeat(3, axis=2),
        "cropped too tight": clean[:, zoom][:, :, zoom],
        "off centre": np.roll(clean, 12, axis=2),
        "scan lines": clean * (1 - 0.3 * (rows % 2)),
    }
    faults = [(name, outputs(images, label[test]), 1.0) for name, images in corrupted.items()]
    faults += [(name, log, 0.3) for name, log, _ in faults[:3]]
    reference = outputs(pixels[~test], label[~test])
    return FaultSuite("bundled face model", reference, outputs(clean, label[test]), faults)


def comments(data: Path) -> FaultSuite:
    """Logistic regression on GoEmotions: 28 classes, the largest 300 times the smallest."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    with (data / "goemotions.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    classes = tuple(sorted({row["label"] for row in rows}))
    texts, labels = {}, {}
    for split in ("train", "val", "test"):
        texts[split] = [row["text"] for row in rows if row["split"] == split]
        labels[split] = np.array([classes.index(r["label"]) for r in rows if r["split"] == split])
    words = TfidfVectorizer(min_df=5)
    fitted = LogisticRegression(alpha=1 / 3, class_weight="balanced", tol=1e-3)
    fitted.fit(words.fit_transform(texts["train"]), labels["train"])

    def outputs(split: str, corrupt=lambda text: text) -> PredictionLog:
        logits = fitted.decision_function(words.transform(map(corrupt, texts[split])))
        return from_logits(classes, logits, labels[split])

    corruptions = {
        "cut to 25 letters": lambda text: text[:25],
        "every other word lost": lambda text: " ".join(text.split()[::2]),
        "a signature added": lambda text: f"{text} Thanks, sent from my phone",
        "a stuck key": lambda text: text.replace("e", "ee"),
    }
    faults = [(name, outputs("test", corrupt), 1.0) for name, corrupt in corruptions.items()]
    faults.append(("empty text", outputs("test", lambda _: ""), 0.2))
    return FaultSuite("text model, 28 classes", outputs("val"), outputs("test"), faults)


def synthetic() -> Iterator[FaultSuite]:
    corruptions = [streams.fainter, streams.noisier, streams.shifted, streams.half_lost]
    for classes, lopsided, rows in [(2, False, 2000), (10, True, 3000), (100, False, 5000)]:
        model, random = Synthetic(classes, lopsided), np.random.default_rng(classes)
        faults = [(f.__name__, model.sample(20_000, random, fault=f), 1.0) for f in corruptions]
        name = f"synthetic, {classes} classes{', lopsided' * lopsided}"
        yield FaultSuite(name, model.sample(rows, random), model.sample(20_000, random), faults)


def with_weaker_references(model: FaultSuite) -> Iterator[FaultSuite]:
    """The same faults, against a reference of 200 rows and against one without labels."""
    few = model.reference[np.random.default_rng(0).permutation(len(model.reference))[:200]]
    yield replace(model, name=f"{model.name}, reference of 200", reference=few)
    bare = streams.unlabelled(model.reference)
    yield replace(model, name=f"{model.name}, reference without labels", reference=bare)


def further(logs: dict[str, PredictionLog], data: Path) -> Iterator[FaultSuite]:
    yield miswired(logs)
    yield faces(data)
    yield comments(data)
    yield from synthetic()
    yield from with_weaker_references(samples(logs))
